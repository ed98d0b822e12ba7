// Drawing a shot's faults and coins. `add` receives the number of each effect.
#pragma once
#include "draws.cuh"

// How many of these ascending cuts the draw is not below. Mostly that is all, so the last comes first.
__device__ __forceinline__ int bisect(const u64* cuts, int count, Draws& draws, u32 number) {
    const u32 top = draws.top(number);
    int low = 0;
    for (int middle = count - 1; low < count; middle = (low + count) >> 1) {
        if (draws.is_below(cuts[middle], top, number)) count = middle;
        else low = middle + 1;
    }
    return low;
}

template <int WORDS>
__device__ __forceinline__ u64 mixed(const u64* words) {
    u64 result = 0;
#pragma unroll 16
    for (int word = 0; word < WORDS; ++word)
        result = (result ^ result >> 29 ^ words[word]) * 0x9E3779B97F4A7C15ull;
    return result;
}

__device__ __forceinline__ u32 draw_pick(const u64* cuts, u32 bucket_shift, Draws& draws, u32 fault) {
    const u32 top = draws.top(fault), bucket = top >> bucket_shift;
    return 2 * bucket + !draws.is_below(cuts[bucket], top, fault);
}

// Whether an earlier fault of the shot has taken the site of this one. Their picks are drawn again.
__device__ __forceinline__ bool is_site_taken(const NoiseTables& noise, Draws draws, u32 fault, u32 pick) {
    const int site = noise.event_sites[noise.pick_events[pick]];
    for (u32 earlier = 1; site && earlier < fault; ++earlier)
        if (noise.event_sites[noise.pick_events[draw_pick(noise.cuts, noise.bucket_shift, draws, earlier)]] ==
            site)
            return true;
    return false;
}

__device__ __forceinline__ int member_of(const NoiseTables& noise, Draws& members, int effect, u32 fault) {
    if (!noise.has_members) return effect;
    int member = noise.member_starts[effect];
    while (!members.is_below(noise.member_cuts[member], members.top(fault), fault)) ++member;
    return noise.member_effects[member];
}

// False if the closing fault (tables/closing.py) leaves the filter flipped. `events` may be null.
template <bool FOR_ROW, class Add, class FilterHash>
__device__ __forceinline__ bool draw_poisson_faults(
    const NoiseTables& noise, const Batch& batch, u32 row, Add add, FilterHash filter_hash, int* events) {
    Draws draws(batch, row, FAULTS), members(batch, row, MEMBERS);
    const auto add_member = [&](int effect, u32 fault) {
        add(FOR_ROW ? member_of(noise, members, effect, fault) : effect);
    };
    const u32 count_draw = draws.top(0), closing_draw = draws.top(1);
    for (u32 fault = noise.closing_shift ? 2 : 1; draws.is_below(noise.survival[fault - 1], count_draw, 0);
         ++fault) {
        const u32 pick = draw_pick(noise.cuts, noise.bucket_shift, draws, fault);
        if (events) events[fault - 1] = noise.pick_events[pick];
        if (!noise.has_sites || !is_site_taken(noise, draws, fault, pick))
            add_member(noise.picks[pick], fault);
    }
    if (!noise.closing_shift) return true;
    const bool has_loud = draws.is_below(noise.survival[0], count_draw, 0);
    if (has_loud) {
        const int* starts = noise.closing_starts + (filter_hash() >> noise.closing_shift);
        int entry = starts[0];
        const int end = starts[1];
        while (entry < end && !draws.is_below(noise.closing_cuts[entry], closing_draw, 1)) ++entry;
        if (entry == end) return false;
        if (events) events[0] = noise.closing_events[entry];
        add_member(noise.closing_effects[entry], 1);
    }
    if (!noise.silent_shift) return true;
    const u32 silent_draw = draws.top(SILENT);
    const u64* survival = noise.silent_survival + has_loud;
    for (u32 fault = SILENT + 1; draws.is_below(*survival, silent_draw, SILENT); ++fault, survival += 2)
        add_member(noise.silent_picks[draw_pick(noise.silent_cuts, noise.silent_shift, draws, fault)], fault);
    return true;
}

template <class Add>
__device__ __forceinline__ void draw_exclusive_faults(
    const NoiseTables& noise, int num_groups, const Batch& batch, u32 row, Add add) {
    Draws draws(batch, row, GAPS);
    u32 number = 0;
    for (int index = 0; index < num_groups; ++index) {
        const Group group = noise.groups[index];
        for (int site = 0; site < group.sites; ++site, number += 2) {
            site += bisect(noise.gaps + group.first_gap, group.sites - site, draws, number);
            if (site >= group.sites) continue;
            const int which = bisect(noise.case_cuts + group.first_cut, group.cases, draws, number + 1);
            add(noise.case_effects[group.first_effect + site * group.cases + which]);
        }
    }
}

// And the batch's injected faults, which are coins that were tossed elsewhere.
template <class Add>
__device__ __forceinline__ void draw_coins(
    const CoreTables& core, int num_coins, const Batch& batch, u32 row, Add add, int lane = 0,
    int lanes = 1) {
    Draws draws(batch, row, COINS);
    for (int first = 32 * lane; first < num_coins; first += 32 * lanes) {
        u32 coins = draws.top(first / 32) & WHOLE_WARP >> max(0, first + 32 - num_coins);
        for (; coins; coins &= coins - 1) add(int(core.num_readings) + first + __ffs(coins));
    }
    for (int word = lane; word < int(batch.injected_words); word += lanes)
        for (u64 bits = batch.injected[row * batch.injected_words + word]; bits; bits &= bits - 1)
            add(batch.injected_effects[64 * word + __ffsll(bits) - 1]);
}

template <bool FOR_ROW, class Add, class FilterHash>
__device__ __forceinline__ bool draw_noise(
    const CoreTables& core, const NoiseTables& noise, const Batch& batch, QueuedShot queued, Add add,
    FilterHash filter_hash, int* events = nullptr) {
    const u32 row = queued.row();
    add(0);
    draw_exclusive_faults(noise, FOR_ROW ? noise.num_groups : noise.num_deciding_groups, batch, row, add);
    draw_coins(core, FOR_ROW ? noise.num_coins : noise.num_deciding_coins, batch, row, add);
    return !queued.is_faulty() || draw_poisson_faults<FOR_ROW>(noise, batch, row, add, filter_hash, events);
}

// Only this thread writes the row. The XORs are atomic so that it need not wait for them.
__device__ __forceinline__ void add_to_record(
    const CoreTables& core, const Batch& batch, u32 row, int effect) {
    u64* words = batch.rows + row * batch.row_words;
    const int end = core.record_starts[effect + 1];
    for (int entry = core.record_starts[effect]; entry < end; ++entry)
        atomicXor(words + core.record_words[entry], core.record_masks[entry]);
}

// Drawing a shot's faults and coins. `add` receives the number of each effect.
#pragma once
#include "draws.cuh"

// How many of these ascending cuts the value is not below.
__device__ __forceinline__ int bisect(const u64* cuts, int count, u64 value) {
    int low = 0;
    while (low < count) {
        const int middle = (low + count) >> 1;
        if (cuts[middle] <= value) low = middle + 1;
        else count = middle;
    }
    return low;
}

template <bool FOR_ROW, class Add>
__device__ __forceinline__ void draw_poisson_faults(const NoiseTables& noise, const Batch& batch, u32 row, Add add) {
    Draws draws(batch, row, FAULTS), members(batch, row, MEMBERS);
    const u32 count_draw = draws.top(0);
    for (u32 fault = 1; draws.is_below(noise.survival[fault - 1], count_draw, 0); ++fault) {
        const u32 top = draws.top(fault), bucket = top >> noise.bucket_shift;
        int effect = noise.picks[2 * bucket + !draws.is_below(noise.cuts[bucket], top, fault)];
        if (FOR_ROW && noise.has_members) {
            int member = noise.member_starts[effect];
            while (!members.is_below(noise.member_cuts[member], members.top(fault), fault)) ++member;
            effect = noise.member_effects[member];
        }
        add(effect);
    }
}

template <class Add>
__device__ __forceinline__ void draw_exclusive_faults(
    const NoiseTables& noise, int num_groups, const Batch& batch, u32 row, Add add) {
    Draws draws(batch, row, GAPS);
    u32 number = 0;
    for (int index = 0; index < num_groups; ++index) {
        const Group group = noise.groups[index];
        for (int site = 0; site < group.sites; ++site, number += 2) {
            site += bisect(noise.gaps + group.first_gap, group.sites - site, draws.whole(number));
            if (site >= group.sites) continue;
            const int which = bisect(noise.case_cuts + group.first_cut, group.cases, draws.whole(number + 1));
            add(noise.case_effects[group.first_effect + site * group.cases + which]);
        }
    }
}

template <bool FOR_ROW, class Add>
__device__ __forceinline__ void draw_noise(
    const CoreTables& core, const NoiseTables& noise, const Batch& batch, u32 row, Add add) {
    add(0);
    draw_poisson_faults<FOR_ROW>(noise, batch, row, add);
    draw_exclusive_faults(noise, FOR_ROW ? noise.num_groups : noise.num_deciding_groups, batch, row, add);
    Draws draws(batch, row, COINS);
    const int num_coins = FOR_ROW ? noise.num_coins : noise.num_deciding_coins;
    for (int first = 0; first < num_coins; first += 32) {
        u32 coins = draws.top(first / 32) & WHOLE_WARP >> max(0, first + 32 - num_coins);
        for (; coins; coins &= coins - 1) add(int(core.num_levels) + first + __ffs(coins));
    }
}

// Only this thread writes the row. The XORs are atomic so that it need not wait for them.
__device__ __forceinline__ void add_tail(const CoreTables& core, const Batch& batch, u32 row, int effect) {
    u64* words = batch.rows + row * batch.row_words;
    const int end = core.tail_starts[effect + 1];
    for (int entry = core.tail_starts[effect]; entry < end; ++entry)
        atomicXor(words + core.tail_words[entry], core.tail_masks[entry]);
}

// Writes the records of shots with many faults. A team of lanes shares out a shot's draws, and gathers its
// row in shared memory, so that global memory is written once and in order.
#include "noise.cuh"

struct Team {
    u32 lane = threadIdx.x % TEAM, mask = WHOLE_WARP >> (32 - TEAM) << (threadIdx.x % 32 / TEAM * TEAM);

    __device__ __forceinline__ int running_sum(int value) const {
#pragma unroll
        for (int offset = 1; offset < TEAM; offset *= 2) {
            const int earlier = __shfl_up_sync(mask, value, offset, TEAM);
            if (lane >= offset) value += earlier;
        }
        return value;
    }
};

// A gap does not depend on the site where it starts, so a lane draws each.
template <class Add>
__device__ __forceinline__ void share_exclusive_faults(
    const NoiseTables& noise, const Batch& batch, u32 row, Team team, Add add) {
    Draws draws(batch, row, GAPS);
    u32 drawn = 0;
    for (int index = 0; index < noise.num_groups; ++index) {
        const Group group = noise.groups[index];
        for (int start = 0; start < group.sites;) {
            const u32 number = 2 * (drawn + team.lane);
            const int gap = bisect(noise.gaps + group.first_gap, group.sites, draws, number);
            const int site = start + team.running_sum(gap + 1) - 1;
            if (site < group.sites) {
                const int which = bisect(noise.case_cuts + group.first_cut, group.cases, draws, number + 1);
                add(noise.case_effects[group.first_effect + site * group.cases + which]);
            }
            drawn += __popc(__ballot_sync(team.mask, site - gap < group.sites) & team.mask);
            start = __shfl_sync(team.mask, site + 1, TEAM - 1, TEAM);
        }
    }
}

// A lane takes the four faults of a Philox block, and has all their loads in flight at once.
template <class Add>
__device__ __forceinline__ void share_poisson_faults(
    const NoiseTables& noise, int most_faults, const Batch& batch, u32 row, Team team, Add add) {
    Draws draws(batch, row, FAULTS), members(batch, row, MEMBERS);
    const u32 count_draw = draws.top(0);
    int count = 0;
    for (int end = most_faults; count < end;) {
        const int middle = (count + end) >> 1;
        if (draws.is_below(noise.survival[middle], count_draw, 0)) count = middle + 1;
        else end = middle;
    }
    for (u32 first = 4 * team.lane; first <= count; first += 4 * TEAM) {
        int effects[4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
            effects[i] = noise.picks[draw_pick(noise.cuts, noise.bucket_shift, draws, first + i)];
#pragma unroll
        for (int i = 0; i < 4; ++i)
            if (first + i - 1 < u32(count)) add(member_of(noise, members, effects[i], first + i));
    }
}

// Not for noise with a closing fault or with sites. Without IS_STAGED, a row is too long for shared memory.
extern "C" __global__ void __launch_bounds__(256) write_long_rows(
    CoreTables core, NoiseTables noise, Batch batch, Queue queue, int most_faults, int keeps_all) {
    extern __shared__ u64 staged[];
    const u32 index = blockIdx.x * (blockDim.x / TEAM) + threadIdx.x / TEAM;
    if (index >= queue.size()) return;
    const QueuedShot queued = queue.shots[index];
    const u32 row = queued.row();
    if (keeps_all) batch.kept[row] = 1;
    else if (!batch.kept[row]) return;

    const Team team;
    const int row_words = batch.row_words;
    u64* const written = batch.rows + row * batch.row_words;
    u64* const words = IS_STAGED ? staged + threadIdx.x / TEAM * row_words : written;
    for (int word = team.lane; IS_STAGED && word < row_words; word += TEAM)
        words[word] = keeps_all ? 0 : written[word];
    __syncwarp(team.mask);

    const auto add_entry = [&](int entry) {
        const u64 mask = __ldg(core.record_masks + entry);
        u64* const word = words + __ldg(core.record_words + entry);
        if (!IS_STAGED) atomicXor(word, mask);
        // Shared memory has no 64-bit XOR of its own.
        if (IS_STAGED && u32(mask)) atomicXor(reinterpret_cast<u32*>(word), u32(mask));
        if (IS_STAGED && mask >> 32) atomicXor(reinterpret_cast<u32*>(word) + 1, u32(mask >> 32));
    };
    const auto add = [&](int effect) {
        const int end = __ldg(core.record_starts + effect + 1);
        for (int entry = __ldg(core.record_starts + effect); entry < end; ++entry) add_entry(entry);
    };
    for (int entry = team.lane; entry < core.record_starts[1]; entry += TEAM) add_entry(entry);
    share_exclusive_faults(noise, batch, row, team, add);
    draw_coins(core, noise.num_coins, batch, row, add, team.lane, TEAM);
    if (queued.is_faulty()) share_poisson_faults(noise, most_faults, batch, row, team, add);

    __syncwarp(team.mask);
    for (int word = team.lane; IS_STAGED && word < row_words; word += TEAM) written[word] = words[word];
}

// Takes pending shots through the filter and down the branch cache.
//
// The first shot to reach an unexplored link claims it and becomes a job. Others that reach it stay pending, and
// walk again once the jobs have run. Nodes are only written between launches of this kernel.
#include "head.cuh"

constexpr u32 CLAIMED = ~0u;
constexpr int MAX_PROBES = 16;
constexpr int PATIENCE = 8;  // a thread that has had to leave this many shots pending stops for the round

struct Round {
    u64* pending;
    Job* jobs;
    u32* progress;  // the number of jobs asked for, and whether any shot is still pending
    i64 num_words;
    i64 shots_per_word;
    i64 max_jobs;
};

// The link to the root for these signs, or to a slot with no root yet; 0 if there is neither.
__device__ __forceinline__ u32 root_link(const Tree& tree, const u64* head, u32& node) {
    u64 mixed = 0;
#pragma unroll 16
    for (int word = 0; word < SIGN_WORDS; ++word) mixed = (mixed ^ mixed >> 29 ^ head[word]) * 0x9E3779B97F4A7C15ull;
    for (int probe = 0; probe < MAX_PROBES; ++probe) {
        const i64 slot = (mixed >> 36) + probe & tree.slot_mask;
        node = tree.links[4 * tree.capacity + slot];
        if (node == CLAIMED) node = 0;
        bool matches = true;
        if (node) {
#pragma unroll 16
            for (int word = 0; word < SIGN_WORDS; ++word) matches &= tree.keys[slot * SIGN_WORDS + word] == head[word];
        }
        if (matches) return 4 * tree.capacity + slot;
    }
    return node = 0;
}

// Whether the shot has become a job.
__device__ __forceinline__ bool enlist(const Tree& tree, const Round& round, Job job, const u64* head) {
    if (*tree.used >= tree.capacity) job.link = 0;
    u32* link = tree.links + job.link;
    if (job.link && (__ldcg(link) || atomicCAS(link, 0, CLAIMED))) return false;
    const u32 index = atomicAdd(round.progress, 1);
    if (index >= round.max_jobs) {
        if (job.link) atomicExch(link, 0);
        return false;
    }
    if (job.link && job.level == 0) {
#pragma unroll 16
        for (int word = 0; word < SIGN_WORDS; ++word)
            tree.keys[(job.link - 4 * tree.capacity) * SIGN_WORDS + word] = head[word];
    }
    round.jobs[index] = job;
    return true;
}

// Whether the shot is no longer pending.
__device__ __forceinline__ bool walk_shot(
    const CoreTables& core, const NoiseTables& noise, const Tree& tree, const Batch& batch, const Round& round,
    u32 row, u32* tallies) {
    u64 head[HEAD_WORDS];
    draw_head(core, noise, batch, row, head);
    bool discarded = false;
#pragma unroll
    for (int word = SIGN_WORDS; word < FIRST_RESULT_WORD; ++word) discarded |= head[word] != 0;

    if (core.num_levels && !discarded) {
        Draws draws(batch, row, BORN);
        u32 number, link = root_link(tree, head, number);
        for (u32 index = 0; index < u32(core.num_levels) && !discarded; ++index) {
            if (number == 0 || number == CLAIMED) return enlist(tree, round, Job{row, index, link}, head);
            const Node node = tree.nodes[number];
            const Level level = core.levels[index];
            bool outcome = false;
            if (level.exp_val >= 0) output_exp_val(batch, row, level, head, __longlong_as_double(node.value));
            else if (node.value) outcome = node.value == ~0ull || draws.is_below(node.value, draws.top(index), index);
            if (outcome) add_head<FIRST_RESULT_WORD>(core, 1 + index, head);
            discarded = result_bit(head, level.check);
            link = 4 * number + 2 + outcome;
            number = outcome ? node.children[1] : node.children[0];
        }
    }
    if (discarded) atomicAdd(tallies + DISCARDS, 1);
    else keep(core, batch, row, head, tallies);
    return true;
}

extern "C" __global__ void __launch_bounds__(256, 3)
walk(CoreTables core, NoiseTables noise, Tree tree, Batch batch, Round round) {
    extern __shared__ u32 tallies[];
    const int num_tallies = FIRST_OBSERVABLE + core.num_observables;
    for (int index = threadIdx.x; index < num_tallies; index += blockDim.x) tallies[index] = 0;
    __syncthreads();

    // One flat loop, so that each lane has a shot in every turn however sparse they are.
    u32 next = blockIdx.x * blockDim.x + threadIdx.x, word = 0;
    u64 untried = 0, left = 0;
    int patience = PATIENCE;
    while (true) {
        for (; !untried && next < round.num_words && patience > 0; next += gridDim.x * blockDim.x)
            untried = left = round.pending[word = next];
        if (!__any_sync(WHOLE_WARP, untried != 0)) break;
        if (untried) {
            const int bit = __ffsll(untried) - 1;
            const u32 row = word * u32(round.shots_per_word) + bit;
            untried &= untried - 1;
            if (row >= batch.shots || walk_shot(core, noise, tree, batch, round, row, tallies)) left ^= 1ull << bit;
            else if (--patience == 0) untried = 0;
            if (!untried) round.pending[word] = left;
        }
    }
    if (patience < PATIENCE) atomicOr(round.progress + 1, 1);

    __syncthreads();
    for (int index = threadIdx.x; index < num_tallies; index += blockDim.x)
        if (tallies[index]) atomicAdd(batch.tallies + index, tallies[index]);
}

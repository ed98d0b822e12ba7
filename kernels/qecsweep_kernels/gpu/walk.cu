// Takes queued shots through the filter and down the branch cache.
//
// The first shot to reach an unexplored link claims it and becomes a job. Others that reach it wait, and
// walk again once the jobs have run. Nodes are only written between launches of this kernel.
#include "head.cuh"

constexpr u32 CLAIMED = ~0u;
constexpr int MAX_PROBES = 16;

// Both outputs have room for every shot of the input.
struct Round {
    Ticket* waiting;
    Job* jobs;
    u32* num_waiting;
    u32* num_jobs;
};

// The link to the root for these signs, or to a slot with no root yet; 0 if there is neither.
__device__ __forceinline__ u32 root_link(const Tree& tree, const u64* head, u32& node) {
    const i64 first_slot = mixed<SIGN_WORDS>(head) >> 36;
    for (int probe = 0; probe < MAX_PROBES; ++probe) {
        const i64 slot = first_slot + probe & tree.slot_mask;
        node = tree.links[4 * tree.capacity + slot];
        if (node == CLAIMED) node = 0;
        bool matches = true;
        if (node) {
#pragma unroll 16
            for (int word = 0; word < SIGN_WORDS; ++word)
                matches &= tree.keys[slot * SIGN_WORDS + word] == head[word];
        }
        if (matches) return 4 * tree.capacity + slot;
    }
    return node = 0;
}

__device__ __forceinline__ void enlist(const Tree& tree, const Round& round, Job job, const u64* head) {
    if (*tree.used >= tree.capacity) job.link = 0;
    u32* link = tree.links + job.link;
    if (job.link && (__ldcg(link) || atomicCAS(link, 0, CLAIMED))) {
        round.waiting[atomicAdd(round.num_waiting, 1)] = job.ticket;
        return;
    }
    if (job.link && job.level == 0) {
#pragma unroll 16
        for (int word = 0; word < SIGN_WORDS; ++word)
            tree.keys[(job.link - 4 * tree.capacity) * SIGN_WORDS + word] = head[word];
    }
    round.jobs[atomicAdd(round.num_jobs, 1)] = job;
}

__device__ __forceinline__ void walk_shot(
    const CoreTables& core, const NoiseTables& noise, const Tree& tree, const Batch& batch,
    const Round& round, Ticket ticket, u32* tallies) {
    const u32 row = ticket.row();
    u64 head[HEAD_WORDS];
    bool discarded = !draw_head(core, noise, batch, ticket, head);
    if (core.num_levels && !discarded) {
        Draws draws(batch, row, BORN);
        u32 number, link = root_link(tree, head, number);
        for (u32 index = 0; index < u32(core.num_levels) && !discarded; ++index) {
            if (number == 0 || number == CLAIMED) return enlist(tree, round, Job{ticket, index, link}, head);
            const Node node = tree.nodes[number];
            const Level level = core.levels[index];
            bool outcome = false;
            if (level.exp_val >= 0) output_exp_val(batch, row, level, head, __longlong_as_double(node.value));
            else if (node.value)
                outcome = node.value == ~0ull || draws.is_below(node.value, draws.top(index), index);
            if (outcome) add_head<FIRST_RESULT_WORD>(core, 1 + index, head);
            discarded = result_bit(head, level.check);
            link = 4 * number + 2 + outcome;
            number = outcome ? node.children[1] : node.children[0];
        }
    }
    if (discarded) atomicAdd(tallies + DISCARDS, 1);
    else keep(core, batch, row, head, tallies);
}

extern "C" __global__ void __launch_bounds__(256, 4)
    walk(CoreTables core, NoiseTables noise, Tree tree, Batch batch, Queue queue, Round round) {
    extern __shared__ u32 tallies[];
    const int num_tallies = FIRST_OBSERVABLE + core.num_observables;
    for (int index = threadIdx.x; index < num_tallies; index += blockDim.x) tallies[index] = 0;
    __syncthreads();

    const u32 size = queue.size();
    for (u32 first = blockIdx.x * blockDim.x; first < size; first += gridDim.x * blockDim.x) {
        if (first + threadIdx.x < size)
            walk_shot(core, noise, tree, batch, round, queue.tickets[first + threadIdx.x], tallies);
        __syncwarp();
    }

    __syncthreads();
    for (int index = threadIdx.x; index < num_tallies; index += blockDim.x)
        if (tallies[index]) atomicAdd(batch.tallies + index, tallies[index]);
}

// Takes queued shots through the filter and down the branch cache.
//
// The first shot to reach an unexplored link claims it and becomes a job. Others that reach it wait, and
// walk again once the jobs have run. Nodes are only written between launches of this kernel.
#include "signature.cuh"

constexpr u32 CLAIMED = ~0u;
constexpr int MAX_PROBES = 16;

// Both outputs can hold every shot of the input.
struct Round {
    QueuedShot* waiting;
    Job* jobs;
    u32* num_waiting;
    u32* num_jobs;
};

// The link to the root for these signs, or to a slot with no root yet; 0 if there is neither.
__device__ __forceinline__ u32 root_link(const Tree& tree, const u64* signature, u32& node) {
    const i64 first_slot = mixed<SIGN_WORDS>(signature) >> 36;
    for (int probe = 0; probe < MAX_PROBES; ++probe) {
        const i64 slot = first_slot + probe & tree.slot_mask;
        node = tree.links[4 * tree.capacity + slot];
        if (node == CLAIMED) node = 0;
        bool matches = true;
        if (node) {
#pragma unroll 16
            for (int word = 0; word < SIGN_WORDS; ++word)
                matches &= tree.keys[slot * SIGN_WORDS + word] == signature[word];
        }
        if (matches) return 4 * tree.capacity + slot;
    }
    return node = 0;
}

__device__ __forceinline__ void enlist(const Tree& tree, const Round& round, Job job, const u64* signature) {
    if (*tree.used >= tree.capacity) job.link = 0;
    u32* link = tree.links + job.link;
    if (job.link && (__ldcg(link) || atomicCAS(link, 0, CLAIMED))) {
        round.waiting[atomicAdd(round.num_waiting, 1)] = job.queued;
        return;
    }
    if (job.link && job.reading == 0) {
#pragma unroll 16
        for (int word = 0; word < SIGN_WORDS; ++word)
            tree.keys[(job.link - 4 * tree.capacity) * SIGN_WORDS + word] = signature[word];
    }
    round.jobs[atomicAdd(round.num_jobs, 1)] = job;
}

__device__ __forceinline__ void walk_shot(
    const CoreTables& core, const NoiseTables& noise, const Tree& tree, const Batch& batch,
    const Round& round, QueuedShot queued, u32* tallies) {
    const u32 row = queued.row();
    u64 signature[SIGNATURE_WORDS];
    bool discarded = !draw_signature(core, noise, batch, queued, signature);
    if (core.num_readings && !discarded) {
        Draws draws(batch, row, BORN);
        u32 number, link = root_link(tree, signature, number);
        for (u32 index = 0; index < u32(core.num_readings) && !discarded; ++index) {
            if (number == 0 || number == CLAIMED)
                return enlist(tree, round, Job{queued, index, link}, signature);
            const Node node = tree.nodes[number];
            const Reading reading = core.readings[index];
            bool outcome = false;
            if (reading.exp_val >= 0)
                output_exp_val(batch, row, reading, signature, __longlong_as_double(node.value));
            else if (node.value)
                outcome = node.value == ~0ull || draws.is_below(node.value, draws.top(index), index);
            if (outcome) add_signature<FIRST_RESULT_WORD>(core, 1 + index, signature);
            discarded = result_bit(signature, reading.check);
            link = 4 * number + 2 + outcome;
            number = outcome ? node.children[1] : node.children[0];
        }
    }
    if (discarded) atomicAdd(tallies + DISCARDS, 1);
    else keep(core, batch, row, signature, tallies);
}

// A walk waits for memory, so it takes as many warps as leave its signature in registers.
extern "C" __global__ void __launch_bounds__(256, SIGNATURE_WORDS <= 6 ? 6 : 4)
    walk(CoreTables core, NoiseTables noise, Tree tree, Batch batch, Queue queue, Round round) {
    extern __shared__ u32 tallies[];
    const int num_tallies = FIRST_OBSERVABLE + core.num_observables;
    for (int index = threadIdx.x; index < num_tallies; index += blockDim.x) tallies[index] = 0;
    __syncthreads();

    const u32 size = queue.size();
    for (u32 first = blockIdx.x * blockDim.x; first < size; first += gridDim.x * blockDim.x) {
        if (first + threadIdx.x < size)
            walk_shot(core, noise, tree, batch, round, queue.shots[first + threadIdx.x], tallies);
        __syncwarp();
    }

    __syncthreads();
    for (int index = threadIdx.x; index < num_tallies; index += blockDim.x)
        if (tallies[index]) atomicAdd(batch.tallies + index, tallies[index]);
}

// Simulating a shot that has left the branch cache, and adding its path there.
#pragma once
#include "amplitudes.cuh"
#include "signature.cuh"

constexpr u64 JUST_BELOW_HALF = (1ull << 63) - ~0ull / 1000000000;
constexpr u64 JUST_ABOVE_HALF = (1ull << 63) + ~0ull / 1000000000;
constexpr u32 NODES_AT_ONCE = 8;  // of a path, side by side, so that a walk finds them in one cache line

struct Branch {
    u64 value;  // as a node holds it
    bool outcome;
    Real scale;  // that makes the collapsed state a unit vector
};

__device__ __forceinline__ Branch
choose_branch(const CoreTables& core, u32 index, double2 sums, const u64* signature, Draws& draws) {
    const Reading reading = core.readings[index];
    if (reading.exp_val >= 0) return {u64(__double_as_longlong(sums.x)), false, 1};
    // From the rarer branch, so that a chance of 1e-18 survives on either side.
    const double rarer = min(sums.x, sums.y) / (sums.x + sums.y);
    u64 threshold = rarer >= core.lightest_branch ? u64(rarer * 0x1p64) : 0;
    if (sums.y > sums.x) threshold = ~threshold;
    const bool outcome = reading.tie >= 0 ? (result_bit(signature, reading.tie) ? JUST_BELOW_HALF
                                                                                : JUST_ABOVE_HALF) < threshold
                                          : draws.is_below(threshold, draws.top(index), index);
    return {threshold, outcome, Real(rsqrt(outcome ? sums.y : sums.x))};
}

// By one thread per job.
__device__ __forceinline__ void conclude_reading(
    const CoreTables& core, const Tree& tree, const Batch& batch, Job& job, u32 index, Branch branch,
    u64* signature) {
    if (job.link && index >= job.reading) {
        u32 number = (index - job.reading) % NODES_AT_ONCE
                         ? job.link / 4 + 1
                         : atomicAdd(tree.used, min(NODES_AT_ONCE, u32(core.num_readings) - index));
        if (number >= tree.capacity) number = 0;
        else tree.nodes[number].value = branch.value;
        tree.links[job.link] = number;
        job.link = number ? 4 * number + 2 + branch.outcome : 0;
    }
    const Reading reading = core.readings[index];
    if (reading.exp_val >= 0)
        output_exp_val(batch, job.queued.row(), reading, signature, __longlong_as_double(branch.value));
    if (branch.outcome) add_signature(core, 1 + index, signature);
}

// Where a job runs from start to end in one launch. The job's threads all call this.
template <class State>
__device__ __forceinline__ void run_job(
    const CoreTables& core, const NoiseTables& noise, const Tree& tree, const Batch& batch,
    const PassTables& schedule, Job job, State& state, u64* signature) {
    state.sync();
    state.start();
    if (state.leads()) draw_signature(core, noise, batch, job.queued, signature);
    state.sync();
    Draws draws(batch, job.queued.row(), BORN);
    u32 reading = 0;
    for (int index = 0; index < schedule.num_passes; ++index) {
        const Pass pass = schedule.passes[index];
        if (pass.kind == ROTATE) {
            state.rotate(core, schedule.turns, pass, signature);
            state.sync();
            continue;
        }
        const Branch branch = choose_branch(core, reading, state.sum(pass), signature, draws);
        state.sync();
        if (state.leads()) conclude_reading(core, tree, batch, job, reading, branch, signature);
        if (pass.kind == MEASURE) state.collapse(pass, branch.outcome, branch.scale);
        state.sync();
        if (result_bit(signature, core.readings[reading++].check)) {
            if (state.leads()) atomicAdd(batch.tallies + DISCARDS, 1);
            return;
        }
    }
    if (state.leads()) keep(core, batch, job.queued.row(), signature, batch.tallies);
}

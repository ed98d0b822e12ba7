// Simulating a shot that has left the branch cache, and adding its path there.
#pragma once
#include "amplitudes.cuh"
#include "head.cuh"

constexpr u64 JUST_BELOW_HALF = (1ull << 63) - ~0ull / 1000000000;
constexpr u64 JUST_ABOVE_HALF = (1ull << 63) + ~0ull / 1000000000;

struct Reading {
    u64 value;  // as a node holds it
    bool outcome;
    Real scale;  // that makes the collapsed state a unit vector
};

__device__ __forceinline__ Reading
read_level(const CoreTables& core, u32 index, double2 sums, const u64* head, Draws& draws) {
    const Level level = core.levels[index];
    if (level.exp_val >= 0) return {u64(__double_as_longlong(sums.x)), false, 1};
    // From the rarer branch, so that a chance of 1e-18 survives on either side.
    const double rarer = min(sums.x, sums.y) / (sums.x + sums.y);
    u64 threshold = rarer >= core.lightest_branch ? u64(rarer * 0x1p64) : 0;
    if (sums.y > sums.x) threshold = ~threshold;
    const bool outcome = level.tie >= 0
                             ? (result_bit(head, level.tie) ? JUST_BELOW_HALF : JUST_ABOVE_HALF) < threshold
                             : draws.is_below(threshold, draws.top(index), index);
    return {threshold, outcome, Real(rsqrt(outcome ? sums.y : sums.x))};
}

// By one thread per job.
__device__ __forceinline__ void conclude_level(
    const CoreTables& core, const Tree& tree, const Batch& batch, Job& job, u32 index, Reading reading,
    u64* head) {
    if (job.link && index >= job.level) {
        u32 number = atomicAdd(tree.used, 1);
        if (number >= tree.capacity) number = 0;
        else tree.nodes[number].value = reading.value;
        tree.links[job.link] = number;
        job.link = number ? 4 * number + 2 + reading.outcome : 0;
    }
    const Level level = core.levels[index];
    if (level.exp_val >= 0)
        output_exp_val(batch, job.ticket.row(), level, head, __longlong_as_double(reading.value));
    if (reading.outcome) add_head(core, 1 + index, head);
}

// For the homes in which a job runs from start to end in one launch. The job's threads all call this.
template <class Home>
__device__ __forceinline__ void run_job(
    const CoreTables& core, const NoiseTables& noise, const Tree& tree, const Batch& batch,
    const PassTables& plan, Job job, Home& home, u64* head) {
    home.sync();
    home.start();
    if (home.leads()) draw_head(core, noise, batch, job.ticket, head);
    home.sync();
    Draws draws(batch, job.ticket.row(), BORN);
    u32 level = 0;
    for (int index = 0; index < plan.num_passes; ++index) {
        const Pass pass = plan.passes[index];
        if (pass.kind == ROTATE) {
            home.rotate(core, plan.turns, pass, head);
            home.sync();
            continue;
        }
        const Reading reading = read_level(core, level, home.sum(pass), head, draws);
        home.sync();
        if (home.leads()) conclude_level(core, tree, batch, job, level, reading, head);
        if (pass.kind == MEASURE) home.collapse(pass, reading.outcome, reading.scale);
        home.sync();
        if (result_bit(head, core.levels[level++].check)) {
            if (home.leads()) atomicAdd(batch.tallies + DISCARDS, 1);
            return;
        }
    }
    if (home.leads()) keep(core, batch, job.ticket.row(), head, batch.tallies);
}

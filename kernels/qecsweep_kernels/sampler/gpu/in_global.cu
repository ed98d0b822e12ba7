// States too wide for one block: a launch per pass, over many jobs. blockIdx.y is the job.
#include "job.cuh"

constexpr int THREADS = 128;

// What a job carries from launch to launch. All zeros is a running job with no sign flipped.
struct Progress {
    u64 signature[SIGNATURE_WORDS];
    double scale;
    Job job;
    bool outcome, ended;
};
static_assert(sizeof(Progress) == 8 * (SIGNATURE_WORDS + 3));

struct States {
    Complex* amplitudes;
    Progress* progress;
    double2* partial_sums;
    i64 stride;
};

extern "C" __global__ void start(
    CoreTables core, NoiseTables noise, Batch batch, States states, const Job* jobs) {
    Progress& progress = states.progress[blockIdx.y];
    progress.job = jobs[blockIdx.y];
    progress.ended = false;
    draw_signature(core, noise, batch, progress.job.queued, progress.signature);
    states.amplitudes[blockIdx.y * states.stride] = {1, 0};
}

extern "C" __global__ void __launch_bounds__(THREADS, 4)
    rotate_pass(CoreTables core, PassTables schedule, States states, int index) {
    const Progress& progress = states.progress[blockIdx.y];
    const Pass pass = schedule.passes[index];
    const u32 tile = blockIdx.x * THREADS + threadIdx.x;
    if (progress.ended || tile >= 1u << (pass.width - 4)) return;
    rotate_in_memory(
        core, schedule.turns, pass, progress.signature, states.amplitudes + blockIdx.y * states.stride, tile);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_pass(PassTables schedule, States states, int index) {
    if (states.progress[blockIdx.y].ended) return;
    const Complex* state = states.amplitudes + blockIdx.y * states.stride;
    const Pass pass = schedule.passes[index];
    const double2 sums = sum_over_block<THREADS>(
        sum_in_memory(pass, state, blockIdx.x * THREADS + threadIdx.x, gridDim.x * THREADS));
    if (threadIdx.x == 0) states.partial_sums[blockIdx.y * gridDim.x + blockIdx.x] = sums;
}

// A warp per job.
extern "C" __global__ void settle_reading(
    CoreTables core, Tree tree, Batch batch, States states, int reading, int num_parts) {
    Progress& progress = states.progress[blockIdx.y];
    if (progress.ended) return;
    double2 sums = {0, 0};
    for (int part = threadIdx.x; part < num_parts; part += 32) {
        const double2 partial = states.partial_sums[blockIdx.y * num_parts + part];
        sums = {sums.x + partial.x, sums.y + partial.y};
    }
    sums = sum_over_lanes<32>(sums, WHOLE_WARP);
    if (threadIdx.x) return;
    Draws draws(batch, progress.job.queued.row(), BORN);
    const Branch branch = choose_branch(core, reading, sums, progress.signature, draws);
    conclude_reading(core, tree, batch, progress.job, reading, branch, progress.signature);
    progress.outcome = branch.outcome;
    progress.scale = branch.scale;
    const bool discarded = result_bit(progress.signature, core.readings[reading].check);
    progress.ended = discarded || reading + 1 == core.num_readings;
    if (discarded) atomicAdd(batch.tallies + DISCARDS, 1);
    else if (progress.ended) keep(core, batch, progress.job.queued.row(), progress.signature, batch.tallies);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    collapse_pass(PassTables schedule, States states, int index) {
    const Progress& progress = states.progress[blockIdx.y];
    if (progress.ended) return;
    const Pass pass = schedule.passes[index];
    collapse_in_memory(
        pass, states.amplitudes + blockIdx.y * states.stride, blockIdx.x * THREADS + threadIdx.x,
        gridDim.x * THREADS, progress.outcome, progress.scale);
}

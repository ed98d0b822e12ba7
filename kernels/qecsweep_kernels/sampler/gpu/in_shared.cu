// A team of threads per job, one for each tile of the widest state. A team is a part of a warp, or the block.
#include "job.cuh"

constexpr int TEAMS = THREADS / TEAM;
// The padding keeps small teams on different banks.
constexpr int STATE_STRIDE = TILE * TEAM + TEAM % 8;

struct SharedState {
    Complex* amplitudes;
    u32 member, mask;  // this thread's place in its team, and the team's lanes

    __device__ __forceinline__ bool leads() const { return member == 0; }

    __device__ __forceinline__ void sync() const {
        if constexpr (TEAM > 32) __syncthreads();
        else __syncwarp(mask);
    }

    __device__ __forceinline__ void start() {
        if (leads()) amplitudes[0] = {1, 0};
    }

    __device__ __forceinline__ void rotate(
        const CoreTables& core, const Turn* turns, const Pass& pass, const u64* signature) {
        if (TILE * member < 1u << pass.width)
            rotate_in_memory(core, turns, pass, signature, amplitudes, member);
    }

    __device__ __forceinline__ double2 sum(const Pass& pass) const {
        const double2 sums = sum_in_memory(pass, amplitudes, member, TEAM);
        if constexpr (TEAM > 32) return sum_over_block<THREADS>(sums);
        else return sum_over_lanes<TEAM>(sums, mask);
    }

    __device__ __forceinline__ void collapse(const Pass& pass, bool outcome, Real scale) {
        collapse_in_memory(pass, amplitudes, member, TEAM, outcome, scale);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 512 / THREADS) simulate(
    CoreTables core, NoiseTables noise, Tree tree, Batch batch, PassTables schedule, const Job* jobs,
    u32 num_jobs) {
    extern __shared__ Complex states[];
    const u32 team = threadIdx.x / TEAM, index = blockIdx.x * TEAMS + team;
    if (index >= num_jobs) return;
    constexpr int LANES = TEAM < 32 ? TEAM : 32;
    SharedState state{
        states + team * STATE_STRIDE, threadIdx.x % TEAM,
        WHOLE_WARP >> (32 - LANES) << (threadIdx.x % 32 / LANES * LANES)};
    u64* signature = reinterpret_cast<u64*>(states + TEAMS * STATE_STRIDE) + team * SIGNATURE_WORDS;
    run_job(core, noise, tree, batch, schedule, jobs[index], state, signature);
}

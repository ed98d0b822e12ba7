// A thread per job, for states of one tile. Amplitudes of inactive qubits are zeros.
#include "job.cuh"

struct RegisterState {
    Complex tile[TILE];

    __device__ __forceinline__ bool leads() const { return true; }
    __device__ __forceinline__ void sync() const {}

    __device__ __forceinline__ void start() {
#pragma unroll
        for (int i = 0; i < TILE; ++i) tile[i] = {Real(i == 0), 0};
    }

    __device__ __forceinline__ void rotate(
        const CoreTables& core, const Turn* turns, const Pass& pass, const u64* signature) {
        run_turns(core, turns, pass, signature, 0, tile);
    }

    __device__ __forceinline__ double2 sum(const Pass& pass) const {
        double2 sums = {0, 0};
        if (pass.kind == MEASURE) {
#pragma unroll
            for (int i = 0; i < TILE; ++i) add_weight(sums, pass, i, tile[i]);
            return sums;
        }
        with_constant<0, TILE>(pass.x, [&](auto x) {
#pragma unroll
            for (int i = 0; i < TILE; ++i) add_overlap(sums, pass, i, tile[i], tile[i ^ decltype(x)::value]);
        });
        return sums;
    }

    __device__ __forceinline__ void collapse(const Pass& pass, bool outcome, Real scale) {
        with_constant<1, TILE>(pass.x, [&](auto partner) {
            constexpr int X = decltype(partner)::value, HALF = X >= 8 ? 8 : X >= 4 ? 4 : X >= 2 ? 2 : 1;
#pragma unroll
            for (int i = 0; i < HALF; ++i) {
                const bool stays = parity(i & pass.z) == outcome;
                const Complex a = tile[i], b = tile[i ^ X];
                tile[i] = {scale * (stays ? a.re : b.re), scale * (stays ? a.im : b.im)};
                tile[i ^ X] = {0, 0};
            }
        });
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) simulate(
    CoreTables core, NoiseTables noise, Tree tree, Batch batch, PassTables schedule, const Job* jobs,
    u32 num_jobs) {
    const u32 index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= num_jobs) return;
    RegisterState state;
    u64 signature[SIGNATURE_WORDS];
    run_job(core, noise, tree, batch, schedule, jobs[index], state, signature);
}

// Settles most shots from the top halves of their draws and a 16-bit print of their filter.
//
// A print that is not 0 proves a discard. Anything short of proof is left pending, so the sieve decides nothing
// that the walk would not. A thread takes 64 shots. It gives each EAGER_BLOCKS Philox blocks, in step with its
// warp, and then goes back to the few that have more faults.
#include "draws.cuh"

constexpr int EAGER_DRAWS = 4 * EAGER_BLOCKS;

struct Mark {
    u32 count_draw;
    u32 print;
    bool tie;

    __device__ __forceinline__ void add_fault(u32 top, u32 exists, const uint2* table, u32 shift) {
        tie |= count_draw == exists;
        if (count_draw < exists) {
            const uint2 entry = table[top >> shift];
            tie |= top == entry.x;
            print ^= top < entry.x ? entry.y : entry.y >> 16;
        }
    }

    __device__ __forceinline__ bool passes() const { return tie || !(print & 0xffff); }
};

// `exists(n)` is the top half of the chance of more than n faults.
template <class Exists>
__device__ __forceinline__ void add_block(
    Mark& mark, const Batch& batch, u32 row, u32 block, Exists exists, const uint2* table, u32 shift) {
    const uint4 draws = philox(batch.key, u32(batch.first_shot) + row, u32(batch.first_shot >> 32), FAULTS, block);
    if (block == 0) mark.count_draw = draws.x;
    else mark.add_fault(draws.x, exists(4 * block - 1), table, shift);
    mark.add_fault(draws.y, exists(4 * block), table, shift);
    mark.add_fault(draws.z, exists(4 * block + 1), table, shift);
    mark.add_fault(draws.w, exists(4 * block + 2), table, shift);
}

extern "C" __global__ void __launch_bounds__(1024, 1) sieve(NoiseTables noise, Batch batch, u64* pending) {
    const u32 shift = noise.bucket_shift;
#if TABLE_IN_SHARED
    extern __shared__ uint2 table[];
    for (u32 bucket = threadIdx.x; bucket <= WHOLE_WARP >> shift; bucket += blockDim.x)
        table[bucket] = noise.sieve[bucket];
    __syncthreads();
#else
    const uint2* __restrict__ table = noise.sieve;
#endif
    const auto exists = [&](u32 faults) { return u32(noise.survival[faults] >> 32); };
    u32 eager[EAGER_DRAWS];
#pragma unroll
    for (int faults = 0; faults < EAGER_DRAWS; ++faults) eager[faults] = exists(faults);
    const u32 clean_above = batch.skips_clean ? eager[0] : WHOLE_WARP;

    u32 num_clean = 0, num_discards = 0;
    for (u32 word = blockIdx.x * blockDim.x + threadIdx.x; 64ll * word < batch.shots; word += gridDim.x * blockDim.x) {
        u64 passed = 0, clean = 0, unfinished = 0;
#pragma unroll 1
        for (u32 first = 0; first < 64; first += 8) {
            u32 flags = 0;  // a byte each of the three masks, as 64-bit shifts are slow
#pragma unroll
            for (u32 bit = 0; bit < 8; ++bit) {
                Mark mark{0, u32(noise.first_print), false};
#pragma unroll
                for (u32 block = 0; block < EAGER_BLOCKS; ++block)
                    add_block(mark, batch, 64 * word + first + bit, block, [&](u32 n) { return eager[n]; }, table, shift);
                if (mark.passes()) flags |= 1u << bit;
                if (mark.count_draw > clean_above) flags |= 0x100u << bit;
                if (mark.count_draw <= eager[EAGER_DRAWS - 1]) flags |= 0x10000u << bit;
            }
            passed |= u64(flags & 0xff) << first;
            clean |= u64(flags >> 8 & 0xff) << first;
            unfinished |= u64(flags >> 16) << first;
        }
        passed &= ~(clean | unfinished);
        for (; unfinished; unfinished &= unfinished - 1) {
            const u32 bit = __ffsll(unfinished) - 1;
            Mark mark{0, u32(noise.first_print), false};
            add_block(mark, batch, 64 * word + bit, 0, exists, table, shift);
            u32 block = 1;
            for (; mark.count_draw < exists(4 * block - 1); ++block)
                add_block(mark, batch, 64 * word + bit, block, exists, table, shift);
            if (mark.passes() || mark.count_draw == exists(4 * block - 1)) passed |= 1ull << bit;
        }
        const u64 in_batch = ~0ull >> max(0ll, 64ll * word + 64 - batch.shots);
        pending[word] = passed & in_batch;
        num_clean += __popcll(clean & in_batch);
        num_discards += __popcll(~(passed | clean) & in_batch);
    }
    for (int offset = 16; offset; offset /= 2) {
        num_clean += __shfl_xor_sync(WHOLE_WARP, num_clean, offset);
        num_discards += __shfl_xor_sync(WHOLE_WARP, num_discards, offset);
    }
    if (threadIdx.x % 32 == 0) {
        atomicAdd(batch.tallies + CLEAN, num_clean);
        atomicAdd(batch.tallies + DISCARDS, num_discards);
    }
}

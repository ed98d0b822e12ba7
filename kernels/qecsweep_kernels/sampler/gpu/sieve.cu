// Sorts shots, by one draw each, into those with no Poisson fault, sure discards and candidates, and queues
// the ones that need more work. A thread takes the 128 shots of a group, a bit of their draws at a time.
#include "draws.cuh"

// A warp's 4,096 shots nearly always need more bits than this, so nothing asks whether they do.
constexpr int SURE_BLOCKS = 11;

struct Comparison {
    u64 below[2] = {0, 0}, open[2] = {~0ull, ~0ull};

    __device__ __forceinline__ bool add_bit(uint4 drawn, u64 threshold, int block) {
        const u64 threshold_bit = i64(threshold << block) >> 63;
        const u64 halves[2] = {drawn.x | u64(drawn.y) << 32, drawn.z | u64(drawn.w) << 32};
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            below[half] |= open[half] & ~halves[half] & threshold_bit;
            open[half] &= ~(halves[half] ^ threshold_bit);
        }
        return open[0] | open[1];
    }
};

// The first of `count` places in the queue, with one atomic for the warp.
__device__ __forceinline__ u32 reserve(const Queue& queue, u32 count) {
    u32 end = count;
    for (int offset = 1; offset < 32; offset *= 2) {
        const u32 earlier = __shfl_up_sync(WHOLE_WARP, end, offset);
        if (threadIdx.x % 32 >= offset) end += earlier;
    }
    const u32 first = threadIdx.x % 32 == 31 && end ? atomicAdd(queue.length, end) : 0;
    return __shfl_sync(WHOLE_WARP, first, 31) + end - count;
}

// Of a group, with a bit for each shot.
struct Half {
    u32 first_row;
    u64 pending, faulty;

    __device__ __forceinline__ QueuedShot shot(int bit) const {
        return {2 * (first_row + bit) + u32(faulty >> bit & 1)};
    }
};

__device__ __forceinline__ void queue_alone(const Queue& queue, u32 place, Half shots) {
    for (u64 bits = shots.pending; bits && place < queue.capacity; bits &= bits - 1)
        queue.shots[place++] = shots.shot(__ffsll(bits) - 1);
}

// The warp writes each lane's shots in turn, so that its stores lie side by side.
__device__ __forceinline__ void queue_together(const Queue& queue, u32 own_place, Half own) {
#pragma unroll 1
    for (int lane = 0; lane < 32; ++lane) {
        const auto theirs = [&](auto value) { return __shfl_sync(WHOLE_WARP, value, lane); };
        const Half shots{theirs(own.first_row), theirs(own.pending), theirs(own.faulty)};
        const u32 first = theirs(own_place);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int bit = 32 * half + threadIdx.x % 32;
            const u32 place = first + __popcll(shots.pending & (1ull << bit) - 1);
            if (shots.pending >> bit & 1 && place < queue.capacity) queue.shots[place] = shots.shot(bit);
        }
    }
}

extern "C" __global__ void __launch_bounds__(256) sieve(NoiseTables noise, Batch batch, Queue queue) {
    const i64 skipped = batch.first_shot % 128;
    u32 num_clean = 0, num_discards = 0;
    for (i64 index = blockIdx.x * blockDim.x + threadIdx.x; (index & ~31) * 128 < skipped + batch.shots;
         index += gridDim.x * blockDim.x) {
        const u64 group = batch.first_shot / 128 + index;
        Comparison faulty, candidate;
        const auto leaves_open = [&](int block) {
            const uint4 drawn = philox(batch.key, u32(group), u32(group >> 32), SIEVE, block);
            return faulty.add_bit(drawn, noise.faulty, block) |
                   candidate.add_bit(drawn, noise.candidate, block);
        };
#pragma unroll
        for (int block = 0; block < SURE_BLOCKS; ++block) leaves_open(block);
        for (int block = SURE_BLOCKS; block < 64 && leaves_open(block); ++block) {
        }
        u64 pending[2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const i64 first_row = 128 * index + 64 * half - skipped;
            const bool outside = first_row <= -64 || first_row >= batch.shots;
            const u64 in_batch =
                outside ? 0 : ~0ull << max(0ll, -first_row) & ~0ull >> max(0ll, first_row + 64 - batch.shots);
            const u64 clean = ~faulty.below[half] & in_batch;
            pending[half] = candidate.below[half] & in_batch | (batch.skips_clean ? 0 : clean);
            num_clean += __popcll(clean & ~pending[half]);
            num_discards += __popcll(in_batch & ~clean & ~pending[half]);
        }
        const u32 count = __popcll(pending[0]) + __popcll(pending[1]);
        const bool is_dense = __any_sync(WHOLE_WARP, count > 32);
        u32 place = reserve(queue, count);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const Half shots{u32(128 * index + 64 * half - skipped), pending[half], faulty.below[half]};
            if (is_dense) queue_together(queue, place, shots);
            else queue_alone(queue, place, shots);
            place += __popcll(pending[half]);
        }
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

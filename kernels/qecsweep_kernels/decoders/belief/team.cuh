// The blocks that decode one pair of shots. A graph that is too large for one block's shared memory is dealt
// among TEAM of them, which write each other letters through global memory.
//
// Invariant: the launch is cooperative, so all blocks run at once, and none waits for one that cannot start.
// A letter holds its stamp and its value in one word, so it needs no fence.
#pragma once

using Word = unsigned long long;

constexpr int PIECES = 32 * BUNDLES;

struct Either {
    __device__ unsigned operator()(unsigned a, unsigned b) const { return a | b; }
};

struct Team {
    const int index = blockIdx.x / TEAM, rank = blockIdx.x % TEAM;
    unsigned turn = 0;
    // A box for each piece of a check of each block. Then two for each block, which it uses in turn.
    volatile Word* boxes;

    __device__ explicit Team(Word* all_boxes) : boxes(all_boxes + size_t(index) * TEAM * (PIECES + 2)) {}

    __device__ void send(int box, unsigned stamp, unsigned value) const { boxes[box] = Word(stamp) << 32 | value; }

    __device__ unsigned receive(int box, unsigned stamp) const {
        Word letter;
        while ((letter = boxes[box]) >> 32 != stamp) {
#ifndef __CUDA_ARCH__
            wait_for_other_blocks();
#endif
        }
        return unsigned(letter);
    }

    // Of one value from each block, to which 0 is neutral. A __syncthreads() must lie between two calls.
    template <typename Combine>
    __device__ unsigned over_blocks(unsigned value, Combine combine) {
        if (TEAM == 1) return value;
        const int first = TEAM * (PIECES + ++turn % 2);
        if (threadIdx.x == 0) send(first + rank, turn, value);
        value = 0;
        for (int other = threadIdx.x % 32; other < TEAM; other += 32) value = combine(value, receive(first + other, turn));
        return over_lanes(value, combine);
    }

    // Of one value from each thread.
    template <typename Combine>
    __device__ unsigned over_threads(unsigned value, Combine combine) {
        __shared__ unsigned of_warps[THREADS / 32];
        value = over_lanes(value, combine);
        __syncthreads();
        if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
        __syncthreads();
        return over_blocks(over_lanes(threadIdx.x % 32 < THREADS / 32 ? of_warps[threadIdx.x % 32] : 0, combine), combine);
    }

    __device__ unsigned sum(unsigned value) {
        return over_threads(value, [](unsigned a, unsigned b) { return a + b; });
    }

    __device__ unsigned any_bits(unsigned value) { return over_threads(value, Either{}); }

    // After it, each thread sees what all have written.
    __device__ void meet() {
        __syncthreads();
        if (TEAM == 1) return;
        if (threadIdx.x == 0) __threadfence();
        over_blocks(0, Either{});
        if (threadIdx.x < 32) __threadfence();
        __syncthreads();
    }

    template <typename Combine>
    __device__ static unsigned over_lanes(unsigned value, Combine combine) {
        for (int step = 16; step; step /= 2) value = combine(value, __shfl_xor_sync(~0u, value, step));
        return value;
    }
};

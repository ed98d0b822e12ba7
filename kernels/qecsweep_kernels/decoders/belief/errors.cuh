// The errors' half of an iteration. Thread t has the errors t, t + THREADS, ..., in registers if they fit.
//
// Errors are in order of falling degree, so those with a k-th edge come first, and the slots of those edges
// are adjacent: no index is loaded, and no two threads meet in a bank.
#pragma once
#include "pairs.cuh"

constexpr int ROWS = (ERRORS + THREADS - 1) / THREADS, ROW_WORDS = (ROWS + 31) / 32;
constexpr int UNROLLED_ROWS = ROWS <= MAX_REGISTER_ROWS ? ROWS : 1,
              UNROLLED_EDGES = DEGREE <= 16 ? DEGREE : 1;
__device__ constexpr int ERRORS_WITH[DEGREE] = {ERRORS_WITH_EDGE}, FIRST_SLOT[DEGREE] = {FIRST_SLOT_OF_EDGE};

// Written so that the compiler settles it for all but one row.
__device__ inline bool among_first(int count, int row) {
    return (row + 1) * THREADS <= count ||
           (row * THREADS < count && int(threadIdx.x) < count - row * THREADS);
}

// A bit for each of a thread's errors.
struct Decisions {
    unsigned words[ROW_WORDS];

    __device__ bool has(int error) const { return words[error / THREADS / 32] >> error / THREADS % 32 & 1; }

    __device__ void flip(int error) { words[error / THREADS / 32] ^= 1u << error / THREADS % 32; }

    template <typename Visit>
    __device__ void for_each(Visit visit) const {
        for (int word = 0; word < ROW_WORDS; ++word)
            for (unsigned left = words[word]; left; left &= left - 1)
                visit((32 * word + __ffs(left) - 1) * THREADS + threadIdx.x);
    }
};

struct Beliefs {
    Pair priors[ROWS], marginals[ROWS], memories[ROWS];

    template <typename Visit>
    __device__ static void for_each(Visit visit) {
#pragma unroll UNROLLED_ROWS
        for (int row = 0; row < ROWS; ++row) visit(row, row * THREADS + threadIdx.x);
    }

    // A shot outside the mask `running` starts a leg: it keeps its marginals, and sends its priors.
    __device__ void update(Pair* slots, Pair running) {
        const Pair taken_back = MINUS_ONES & running;
        for_each([&](int row, int error) {
            const Pair prior = priors[row];
            // Not fused: that could round to -0, whose sign bit would be taken for a decision.
            Pair heard[DEGREE], sum = add(multiply(subtract(marginals[row], prior), memories[row]), prior);
#pragma unroll UNROLLED_EDGES
            for (int edge = 0; edge < DEGREE; ++edge) {
                if (!among_first(ERRORS_WITH[edge], row)) break;
                if (edge && edge % 3 == 0) sum = least(sum, both(MAX_MARGINAL));
                heard[edge] = slots[FIRST_SLOT[edge] + error];
                sum = add(sum, heard[edge]);
            }
            sum = least(sum, both(MAX_MARGINAL));
            marginals[row] = choose(running, sum, marginals[row]);
            sum = choose(running, sum, prior);
#pragma unroll UNROLLED_EDGES
            for (int edge = 0; edge < DEGREE; ++edge) {
                if (!among_first(ERRORS_WITH[edge], row)) break;
                const Pair message = multiply_add(heard[edge], taken_back, sum);
                slots[FIRST_SLOT[edge] + error] = choose(LOW_BITS, sum >> 15, message);
            }
        });
    }

    __device__ Decisions decisions(int half) const {
        Decisions found = {};
        for_each([&](int row, int) {
            found.words[row / 32] |= (marginals[row] >> (16 * half + 15) & 1) << row % 32;
        });
        return found;
    }
};

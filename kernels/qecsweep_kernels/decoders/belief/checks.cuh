// The checks' half of an iteration. Each edge has one slot, which holds the message that was sent last.
//
// A warp takes a bundle of checks. A check's edges are dealt among `parts` neighbouring threads. The lowest
// bit of a message to a check is its error's hard decision, so the same loads tell whether the check is
// satisfied.
#pragma once
#include "pairs.cuh"

// Bundles of one shape lie side by side, and have code of their own: no load precedes that of their slots.
struct Shape {
    int first_bundle, end_bundle;
    int first_word;  // of their slot numbers
    int width;       // edges to a thread; even
    int parts;
};

constexpr Shape SHAPES[] = {SHAPE_FIELDS};

// Of bundle b, thread t has the spare slot SPARES + 32 b + t, which stands for missing edges, and the slot
// SEEDS + 32 b + t, which holds its detector's bit as the sign of the largest message.
constexpr int SPARES = EDGE_SLOTS, SEEDS = SPARES + 32 * BUNDLES, SLOTS = SEEDS + 32 * BUNDLES;
constexpr Pair NO_EDGE = both(MAX_MESSAGE + 1);

__device__ inline Pair* slot_of(Pair* slots, const unsigned* words, int edge) {
#if !IN_SHARED
    return slots + words[32 * edge];
#elif __CUDA_ARCH__ >= 610
    // One instruction picks the half of the word, scales it and adds the base.
    const unsigned base = __cvta_generic_to_shared(slots);
    unsigned address;
    asm("dp2a.lo.u32.u32 %0, %1, %2, %3;" : "=r"(address) : "r"(words[32 * (edge / 2)]), "r"(4u << edge % 2 * 8), "r"(base));
    return static_cast<Pair*>(__cvta_shared_to_generic(address));
#else
    return slots + (words[32 * (edge / 2)] >> edge % 2 * 16 & 0xffff);
#endif
}

__device__ inline Pair scaled(Pair message, Pair scaling) {
    return SCALED ? multiply(message, scaling) : message;
}

// What the check's other threads and its detector say to this thread's edges. Completes `parity` too.
__device__ inline Pair from_others(Pair own, Pair seed, Pair& parity, int parts) {
    // The parities travel in bits that no magnitude has.
    constexpr Pair CARRIED = both(0x4000);
    parity <<= 14;
    for (int step = 1; step < parts; step *= 2) {
        const Pair word = __shfl_xor_sync(~0u, choose(CARRIED, parity, own), step);
        parity ^= word;
        seed = least(seed, word & ~CARRIED);
        own = least(own, word & ~CARRIED);
    }
    parity <<= 1;
    return seed;
}

// Returns, in the sign bits, the parity of the check's hard decisions.
template <int WIDTH>
__device__ inline Pair answer(Pair* slots, const unsigned* words, int parts, Pair seed, Pair scaling) {
    Pair* at[WIDTH];
    Pair heard[WIDTH], before[WIDTH], parity = 0;
#pragma unroll
    for (int edge = 0; edge < WIDTH; ++edge) at[edge] = slot_of(slots, words, edge);
#pragma unroll
    for (int edge = 0; edge < WIDTH; ++edge) {
        heard[edge] = *at[edge];
        parity ^= heard[edge];
        before[edge] = edge ? least(before[edge - 1], heard[edge]) : heard[0];
    }
    __syncwarp();
    Pair after = from_others(before[WIDTH - 1], seed, parity, parts);
#pragma unroll
    for (int edge = WIDTH - 1; edge >= 0; --edge) {
        *at[edge] = scaled(edge ? least(before[edge - 1], after) : after, scaling);
        after = least(after, heard[edge]);
    }
    return parity;
}

// The same for more edges than registers hold.
__device__ inline Pair answer_many(
    Pair* slots, const unsigned* words, int width, int parts, Pair seed, Pair scaling) {
    Pair own = NO_EDGE, second = NO_EDGE, parity = 0;
    for (int edge = 0; edge < width; ++edge) {
        const Pair heard = *slot_of(slots, words, edge), lesser = least(own, heard);
        parity ^= heard;
        second = least(second, (own ^ heard ^ lesser) & ~SIGNS);
        own = lesser;
    }
    __syncwarp();
    const Pair others = from_others(own, seed, parity, parts);
    for (int edge = 0; edge < width; ++edge) {
        Pair& slot = *slot_of(slots, words, edge);
        const Pair differs = ((((slot ^ own) & ~SIGNS) + ~SIGNS) >> 15 & LOW_BITS) * 0xffff;
        slot = scaled(least(others, choose(SIGNS, own ^ slot, choose(differs, own, second))), scaling);
    }
    return parity;
}

// Returns, in the sign bits, whether any of this thread's checks is unsatisfied.
template <int INDEX = 0>
__device__ inline Pair update_checks(
    Pair* slots, const unsigned* __restrict__ words, Pair scaling, unsigned piece) {
    constexpr Shape SHAPE = SHAPES[INDEX];
    constexpr int BUNDLE_WORDS = 32 * SHAPE.width / (IN_SHARED ? 2 : 1);
    Pair unsatisfied = 0;
#pragma unroll 1
    for (; piece < 32 * SHAPE.end_bundle; piece += THREADS) {
        const unsigned* const own =
            words + SHAPE.first_word + (piece / 32 - SHAPE.first_bundle) * BUNDLE_WORDS + piece % 32;
        const Pair seed = slots[SEEDS + piece];
        slots[SPARES + piece] = NO_EDGE;
        __syncwarp();
        if constexpr (SHAPE.width <= MAX_WIDTH)
            unsatisfied |= seed ^ answer<SHAPE.width>(slots, own, SHAPE.parts, seed, scaling);
        else unsatisfied |= seed ^ answer_many(slots, own, SHAPE.width, SHAPE.parts, seed, scaling);
    }
    if constexpr (SHAPE.end_bundle < BUNDLES)
        unsatisfied |= update_checks<INDEX + 1>(slots, words, scaling, piece);
    return unsatisfied;
}

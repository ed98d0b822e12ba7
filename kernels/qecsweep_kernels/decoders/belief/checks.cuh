// The checks' half of an iteration. Each edge has one slot, which holds the message that was sent last.
//
// A warp takes a bundle of checks. A check's edges are dealt among `parts` neighbouring threads. The lowest
// bit of a message to a check is its error's hard decision, so the same loads tell whether the check is
// satisfied. If other blocks have edges of a check too, each sends the rest what its own edges say together.
#pragma once
#include "pairs.cuh"
#include "team.cuh"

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
constexpr int SPARES = EDGE_SLOTS, SEEDS = SPARES + PIECES, SLOTS = SEEDS + PIECES;
constexpr int MAX_UNROLLED = MAX_WIDTH;
constexpr Pair NO_EDGE = both(MAX_MESSAGE + 1);
constexpr Pair CARRIED = both(0x4000);  // parities travel in these bits, which no magnitude has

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

template <int INDEX>
struct ShapeAt {
    static constexpr int width = SHAPES[INDEX].width, parts = SHAPES[INDEX].parts;
};

// Calls `visit` with each of this thread's pieces, its slot numbers, and its `ShapeAt`.
template <int INDEX = 0, typename Visit>
__device__ inline void for_each_piece(const unsigned* __restrict__ words, Visit visit, unsigned piece = threadIdx.x) {
    constexpr Shape SHAPE = SHAPES[INDEX];
    constexpr int BUNDLE_WORDS = 32 * SHAPE.width / (IN_SHARED ? 2 : 1);
#pragma unroll 1
    for (; piece < 32 * SHAPE.end_bundle; piece += THREADS)
        visit(piece, words + SHAPE.first_word + (piece / 32 - SHAPE.first_bundle) * BUNDLE_WORDS + piece % 32, ShapeAt<INDEX>{});
    if constexpr (SHAPE.end_bundle < BUNDLES) for_each_piece<INDEX + 1>(words, visit, piece);
}

// Returns, in the sign bits, whether any of this thread's checks is unsatisfied. `partners` has PARTNERS rows
// of boxes, by piece, that end with -1.
__device__ inline Pair update_checks(
    Pair* slots, const unsigned* __restrict__ words, Pair scaling, const Team& team,
    const int* __restrict__ partners, unsigned pass) {
    if (PARTNERS)
        for_each_piece(words, [&](unsigned piece, const unsigned* own, auto shape) {
            if (!__any_sync(~0u, partners[piece] >= 0)) return;
            slots[SPARES + piece] = NO_EDGE;
            __syncwarp();
            Pair all = NO_EDGE, parity = 0;
#pragma unroll MAX_UNROLLED
            for (int edge = 0; edge < shape.width; ++edge) {
                const Pair heard = *slot_of(slots, own, edge);
                all = least(all, heard), parity ^= heard;
            }
            all = least(all, from_others(all, NO_EDGE, parity, shape.parts));
            team.send(team.rank * PIECES + piece, pass, choose(CARRIED, parity >> 1, all));
            __syncwarp();
        });
    Pair unsatisfied = 0;
    for_each_piece(words, [&](unsigned piece, const unsigned* own, auto shape) {
        using Own = decltype(shape);
        Pair seed = slots[SEEDS + piece], parity = seed;
        for (int row = 0, box; row < PARTNERS && (box = partners[row * PIECES + piece]) >= 0; ++row) {
            const Pair word = team.receive(box, pass);
            seed = least(seed, word & ~CARRIED), parity ^= word << 1;
        }
        slots[SPARES + piece] = NO_EDGE;
        __syncwarp();
        if constexpr (Own::width <= MAX_WIDTH) parity ^= answer<Own::width>(slots, own, Own::parts, seed, scaling);
        else parity ^= answer_many(slots, own, Own::width, Own::parts, seed, scaling);
        unsatisfied |= parity;
    });
    return unsatisfied;
}

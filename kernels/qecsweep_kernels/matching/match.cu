// Matches bit-packed syndromes, a team of LANES threads to a shot of at most CAPACITY defects.
#include "blossom.cuh"

using Word = unsigned long long;
constexpr long long UNSOLVED = -1;

struct Detectors {
    const Word* __restrict__ watched;
    const Word* __restrict__ inverted;
    const int* __restrict__ node_of;
    int words;
};

// Returns the number of defects, or more than CAPACITY if they do not fit.
__device__ int read_defects(const Word* __restrict__ row, Detectors detectors, int* node) {
    int n = 0;
    for (int w = 0; w < detectors.words; ++w) {
        Word bits = (row[w] ^ detectors.inverted[w]) & detectors.watched[w];
        if (n + __popcll(bits) > CAPACITY) return CAPACITY + 1;
        for (; bits; bits &= bits - 1, ++n)
            if (n % LANES == team_lane()) node[n] = 64 * w + __ffsll(bits) - 1;
    }
    for (int v = team_lane(); v < n; v += LANES) node[v] = detectors.node_of[node[v]];
    return n;
}

struct Correction {
    long long weight;
    Word flips;
};

__device__ Correction add_paths(const Blossoms& state, int n, Distances distances, const FLIPS* path_flips) {
    long long weight = 0;
    Word flips = 0;
    bool has_no_path = false;
    for (int v = team_lane(); v < n; v += LANES) {
        const Id u = state.forest.mate[v].outside;
        if (u > v) continue;
        const long long other = u == BOUNDARY ? distances.side - 1 : state.node[u];
        const long long cell = other * distances.side + state.node[v];
        if (distances.cells[cell] >= FAR) has_no_path = true;
        else weight += distances.cells[cell];
        flips ^= path_flips[cell];
    }
    if (team_votes(has_no_path)) return {UNSOLVED, 0};
    return {
        team_reduce(weight, [](long long a, long long b) { return a + b; }) / 2,
        team_reduce(flips, [](Word a, Word b) { return a ^ b; })};
}

// Solves the shots listed in `queue`, or the first `count` if it is not in use.
extern "C" __global__ void __launch_bounds__(TEAMS* LANES) match(
    const Word* __restrict__ rows, long long row_stride, const long long* __restrict__ queue, int use_queue,
    long long count, const Word* __restrict__ watched, const Word* __restrict__ inverted,
    const int* __restrict__ node_of, int words, const Weight* __restrict__ path_lengths,
    const FLIPS* __restrict__ path_flips, int side, Word flip_offset, long long* __restrict__ weights,
    Word* __restrict__ flips) {
    const int team = threadIdx.x / LANES;
#if LANES == 1
    Blossoms state;
#else
    __shared__ Blossoms states[TEAMS];
    Blossoms& state = states[team];
#endif
    const Distances distances = {path_lengths, side};
    for (long long i = (long long)blockIdx.x * TEAMS + team; i < count; i += (long long)gridDim.x * TEAMS) {
        const long long shot = use_queue ? queue[i] : i;
        const int n = read_defects(rows + shot * row_stride, {watched, inverted, node_of, words}, state.node);
        team_sync();
        Correction correction = {UNSOLVED, 0};
        if (n <= CAPACITY) {
            state.solve(n, distances);
            correction = add_paths(state, n, distances, path_flips);
        }
        if (team_lane() == 0) {
            weights[shot] = correction.weight;
            flips[shot] = correction.flips ^ flip_offset;
        }
        team_sync();
    }
}

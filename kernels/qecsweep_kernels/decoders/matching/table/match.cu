// Matches bit-packed syndromes, a team of LANES threads to a shot of at most CAPACITY vertices.
#include "blossom.cuh"

using Word = unsigned long long;
using Flips = FLIPS;
constexpr long long UNSOLVED = -1;
constexpr int MOST_DEFECTS = CAPACITY - GAPS;  // a gap's search has a vertex of its own

struct Detectors {
    const Word* __restrict__ watched;
    const int* __restrict__ node_of;
    int words;
};

// Returns the number of defects, or more than MOST_DEFECTS if they do not fit.
__device__ int read_defects(const Word* __restrict__ row, Detectors detectors, int* node) {
    int n = 0;
    for (int first = 0; first < detectors.words; first += LANES) {
        const int word = first + team_lane();
        Word bits = word < detectors.words ? row[word] & detectors.watched[word] : 0;
        const int end = n + running_sum(__popcll(bits));
        n = from_lane(end, LANES - 1);
        if (n > MOST_DEFECTS) return n;
#pragma unroll 1
        for (int v = end - __popcll(bits); bits; bits &= bits - 1) node[v++] = 64 * word + __ffsll(bits) - 1;
    }
    team_sync();
#pragma unroll 1
    for (int v = team_lane(); v < n; v += LANES) node[v] = detectors.node_of[node[v]];
    return n;
}

struct Correction {
    long long weight;
    Word flips;
};

__device__ Correction add_paths(const Shared& shared, int n, Distances distances, const Flips* path_flips) {
    long long weight = 0;
    Flips flips = 0;
    bool has_no_path = false;
#pragma unroll 1
    for (int v = team_lane(); v < n; v += LANES) {
        const Id u = shared.forest.mate[v].outside;
        if (u > v) continue;
        const unsigned cell =
            (u == BOUNDARY ? distances.side - 1 : shared.node[u]) * distances.side + shared.node[v];
        if (distances.cells[cell] >= FAR) has_no_path = true;
        else weight += distances.cells[cell];
        flips ^= path_flips[cell];
    }
    if (team_votes(has_no_path)) return {UNSOLVED, 0};
    return {team_sum(weight) / 2, Word(team_xor(+flips))};
}

// Solves the shots listed in `queue`, or the first `count` if it is not in use.
extern "C" __global__ void __launch_bounds__(TEAMS* LANES, BLOCKS_PER_PROCESSOR) match(
    const Word* __restrict__ rows, long long row_stride, const long long* __restrict__ queue, int use_queue,
    long long count, const Word* __restrict__ watched, const int* __restrict__ node_of, int words,
    const Weight* __restrict__ path_lengths, const Flips* __restrict__ path_flips, int side, int band,
    const int* __restrict__ shortest_arcs, int forcing, long long gap_limit, Word* __restrict__ flips,
    long long* __restrict__ weights, long long* __restrict__ gaps) {
    const int team = threadIdx.x / LANES;
#if LANES == 1
    Shared shared;
#else
    __shared__ Shared of_teams[TEAMS];
    Shared& shared = of_teams[team];
#endif
    const Distances distances = {path_lengths, side, band, shortest_arcs};
    for (long long i = (long long)blockIdx.x * TEAMS + team; i < count; i += (long long)gridDim.x * TEAMS) {
        const long long shot = use_queue ? queue[i] : i;
        const int n = read_defects(rows + shot * row_stride, {watched, node_of, words}, shared.node);
        team_sync();
        Blossoms blossoms = {shared, distances, n};
        Correction correction = {UNSOLVED, 0};
        if (n <= MOST_DEFECTS) {
            blossoms.solve();
            correction = add_paths(shared, n, distances, path_flips);
        }
        if (team_lane() == 0) {
            weights[shot] = correction.weight;
            flips[shot] = correction.flips;
        }
        if (GAPS && correction.weight != UNSOLVED) {
            const Weight gap = blossoms.gap(forcing, 2 * gap_limit);
            if (team_lane() == 0) gaps[shot] = gap / 2;
        }
        team_sync();
    }
}

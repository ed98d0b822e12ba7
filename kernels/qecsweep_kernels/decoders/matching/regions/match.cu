// Matches bit-packed syndromes on the graph itself, a warp to a shot.
#include "shot.cuh"

constexpr long long UNSOLVED = -1;
constexpr long long OVERFLOWED = -2;

struct alignas(8) Discount {
    int edge;
    int amount;
};

// A cause is an edge of the first matching, or the number of edges plus a herald's detector.
struct Reweighting {
    const int* __restrict__ first_of_cause;
    const Discount* __restrict__ of_causes;
    int* discounts;

    // A herald explains an edge that it has lowered, so that edge says nothing of the others.
    __device__ void drop_heralded(const List& causes, int first, int no_edge) const {
        for (int i = first + team_lane(); i < causes.count; i += LANES)
            if (discounts[causes.items[i]]) causes.items[i] = no_edge;
        team_sync();
    }

    // Of the causes from `first` to `end` in the list. The largest discount of an edge holds.
    template <bool APPLIES>
    __device__ void change(const List& causes, int first, int end) const {
        constexpr int LANES_TO_A_CAUSE = 4, AT_ONCE = 6;
#pragma unroll 1
        for (int i = first + team_lane() / LANES_TO_A_CAUSE; i < end; i += LANES / LANES_TO_A_CAUSE) {
            const int cause = causes.items[i], last = first_of_cause[cause + 1];
#pragma unroll 1
            for (int next = first_of_cause[cause] + team_lane() % LANES_TO_A_CAUSE; next < last;) {
                Discount some[AT_ONCE];
                for (Discount& discount : some) {
                    discount = next < last ? of_causes[next] : Discount{};
                    next += LANES_TO_A_CAUSE;
                }
                for (const Discount& discount : some) {
                    if (!discount.amount) continue;
                    if (APPLIES) atomicMax(discounts + discount.edge, discount.amount);
                    else discounts[discount.edge] = 0;
                }
            }
        }
        team_sync();
    }
};

// Keeps the compiler from working an address out again at each use.
template <class T>
__device__ T* held(T* address) {
#ifdef __CUDA_ARCH__
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
#endif
    return address;
}

// `masks` has a row of `words` for the heralds, and one for the defects of each pass. A warp's part of each
// scratch array follows from `capacity`, the most vertices of a shot, as in regions/scratch.py.
extern "C" __global__ void __launch_bounds__(LANES, BLOCKS_PER_PROCESSOR) match(
    const Word* __restrict__ rows, long long row_stride, int count, const Word* __restrict__ masks, int words,
    const int* __restrict__ node_of, const Arc* __restrict__ arcs, int first_boundary, int last_boundary,
    int first_limit, long long gap_limit, const Word* __restrict__ edge_flips, int num_edges, int flip_words,
    const int* __restrict__ first_of_cause, const Discount* __restrict__ of_causes, int capacity,
    int column_capacity, int shots_at_once, int* taken, Claim* claims, int* discounts, Vertex* vertices,
    Links* links, Id* members, Fork* forks, QueueEntry* far_entries, int* causes, Word* __restrict__ flips,
    long long* __restrict__ weights, long long* __restrict__ gaps) {
    __shared__ QueueEntry near_entries[LANES * SHARED_ENTRIES];
    const long long warp = blockIdx.x;
    const Reweighting reweighting = {first_of_cause, of_causes, held(discounts + warp * num_edges)};
    Shot shot;
    shot.arcs = arcs;
    shot.boundary = {first_boundary, last_boundary};
    shot.discounts = reweighting.discounts;
    shot.claims = held(claims + warp * (last_boundary + 1));
#if SHARED_CAPACITY
    __shared__ Vertex near_vertices[SHARED_CAPACITY + SHARED_CAPACITY / 2 - FORCING];
    __shared__ int near_members[SHARED_CAPACITY], near_causes[CAUSES_PER_DEFECT * SHARED_CAPACITY];
    constexpr int vertex_capacity = SHARED_CAPACITY;
    shot.vertices = near_vertices - FORCING;
    shot.members = near_members;
    causes = near_causes;
#else
    const int vertex_capacity = capacity;
    shot.vertices = held(vertices + warp * IDS_PER_DEFECT * capacity - FORCING);
    shot.members = held(members + warp * capacity);
    causes += warp * CAUSES_PER_DEFECT * capacity;
#endif
    shot.links = held(links + warp * IDS_PER_DEFECT * capacity);
    shot.forks = held(forks + warp * FORKS_PER_DEFECT * capacity);
    shot.fork_capacity = FORKS_PER_DEFECT * capacity;
    shot.forest.place(shot.vertices, shot.links);
    shot.queue = {near_entries, held(far_entries + warp * column_capacity * LANES), column_capacity};
    shot.number = 0;
    shot.place_boundary();

    for (int index = 0, end = 0;; ++index) {
        if (index == end) {
            index = from_lane(team_lane() ? 0 : atomicAdd(taken, shots_at_once), 0);
            end = index + shots_at_once;
        }
        if (index >= count) return;
        const Detectors detectors = {rows + index * row_stride, node_of, words};
        List found = {causes, CAUSES_PER_DEFECT * vertex_capacity, 0};
        if (HERALDS) detectors.list_fired(masks, num_edges, found);
        int applied = 0;
        long long weight = 0;

#pragma unroll 1
        for (int pass = 0; pass < PASSES + GAPS && weight >= 0; ++pass) {
            const bool is_gap = GAPS && pass == PASSES;
            if (is_gap) {
                shot.begin_gap(2 * gap_limit);
            } else {
                List defects = {shot.members, vertex_capacity - 1, 0};
                detectors.list_fired(masks + (1 + pass) * words, 0, defects);
                if (defects.overflowed() || found.overflowed()) {
                    weight = OVERFLOWED;
                    break;
                }
                if (HERALDS && pass) reweighting.drop_heralded(found, applied, num_edges - 1);
                if (REWEIGHTS) reweighting.change<true>(found, applied, found.count);
                applied = found.count;
                shot.match_neighbours(defects.count, detectors, applied > 0, first_limit);
            }
            Progress progress = TOUCHED;
            while (weight >= 0 && (is_gap || shot.begin_next())) {
                progress = shot.run();
                if (progress == OUT_OF_SCRATCH) weight = OVERFLOWED;
                else if (is_gap) break;
                else if (!shot.finish(progress)) weight = UNSOLVED;
            }
            if (is_gap) {
                if (team_lane() == 0) gaps[index] = progress == TOUCHED ? shot.time / 2 : gap_limit;
                shot.claim_boundary(FORCING);
            } else if (weight >= 0) {
                shot.list_edges(found);
                if (found.overflowed()) weight = OVERFLOWED;
                else if (pass == PASSES - 1) weight = team_sum(shot.length_sum) / 2;
            }
        }

#pragma unroll 1
        for (int word = 0; word < flip_words && weight >= 0; ++word) {
            Word flipped = 0;
#pragma unroll 1
            for (int i = applied + team_lane(); i < found.count; i += LANES)
                flipped ^= edge_flips[(long long)found.items[i] * flip_words + word];
            flipped = Word(team_xor(unsigned(flipped >> 32))) << 32 | team_xor(unsigned(flipped));
            if (team_lane() == 0) flips[(long long)index * flip_words + word] = flipped;
        }
        if (team_lane() == 0) weights[index] = weight;
        if (REWEIGHTS) reweighting.change<false>(found, 0, applied);
        team_sync();
    }
}

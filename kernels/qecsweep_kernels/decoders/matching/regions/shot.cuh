// The stages of one shot: reading its defects, matching them, listing the edges, and finding the gap.
#pragma once

#include "search.cuh"

struct Detectors {
    const Word* __restrict__ row;
    const int* __restrict__ node_of;
    int words;

    __device__ bool fired(int detector) const {
        return reinterpret_cast<const unsigned*>(row)[unsigned(detector) / 32] >> (detector & 31) & 1;
    }

    // Appends `offset` plus each detector of `mask` that has fired, in order.
    __device__ void list_fired(const Word* __restrict__ mask, int offset, List& list) const {
#pragma unroll 1
        for (int first = 0; first < words; first += LANES) {
            const int word = first + team_lane();
            Word bits = word < words ? row[word] & mask[word] : 0;
            const int end = list.count + running_sum(__popcll(bits));
#pragma unroll 1
            for (int place = end - __popcll(bits); bits && end <= list.capacity; bits &= bits - 1)
                list.items[place++] = offset + 64 * word + __ffsll(bits) - 1;
            list.count = from_lane(end, LANES - 1);
        }
        team_sync();
    }
};

// Nodes from `first` to `last` make up the FORCING side of the boundary, and `last` is its other side.
struct BoundaryNodes {
    int first;
    int last;
};

constexpr Weight LAST_TIME_LIMIT = 1 << 27;  // four of the longest edges

struct Shot : Search {
    BoundaryNodes boundary;
    int num_defects;
    int next_root;
    Weight time_limit;     // of the searches of this round
    bool has_deferred;     // some root to the next round
    long long length_sum;  // this lane's part of the duals' sum, which ends as the matching's length

    __device__ void place_boundary() {
        const Id side = team_lane() ? BOUNDARY : FORCING;
        if (team_lane() < 2) vertices[side] = {{0, 0, side, FREE}, {side, NONE, EMPTY}, NO_NODE};
        claim_boundary(FORCING);
    }

    // Grows each defect half way to its nearest neighbour, but past no node, and matches those that touch.
    // That alone solves most of a sparse syndrome. The defects' detectors are given in `members`.
    __device__ void match_neighbours(int count, Detectors detectors, bool is_reweighted, Weight first_limit) {
        num_defects = count;
        next_root = 0;
        time_limit = first_limit;
        has_deferred = false;
        length_sum = 0;
        num_forks = 1;
        first_number = ++number;
        forest.first_blossom = count + 1;  // a gap's search has a vertex of its own
        forest.forget_blossoms();
#pragma unroll 1
        for (Id vertex = team_lane(); vertex < count; vertex += LANES) {
            const int node = detectors.node_of[members[vertex]];
            claims[node] = {0, number, vertex, EMPTY};
            // The least of: how far it may grow along an arc, whether that matches nothing, and the slot.
            unsigned least = ~0u;
#pragma unroll
            for (int slot = 0; slot < WIDTH; ++slot) {
                const Arc arc = arcs[node * WIDTH + slot];
                const bool is_defect = arc.detector >= 0 && detectors.fired(arc.detector);
                const unsigned length = arc.length - (REWEIGHTS && is_reweighted ? discounts[arc.edge] : 0);
                const unsigned grown =
                    is_defect ? length << 5 : length << 6 | (arc.head < boundary.first) << 5;
                least = min(least, grown | slot);
            }
            const int radius = least >> 6, arc = node * WIDTH + least % 32;
            vertices[vertex] = {{radius, 0, vertex, FREE}, {vertex, NONE, ~arc}, node};
            members[vertex] = least & 32 ? NO_NODE : arcs[arc].head;
            length_sum += radius;
        }
        team_sync();
#pragma unroll 1
        for (Id vertex = team_lane(); vertex < count; vertex += LANES) {
            const int touched = members[vertex];
            if (touched == NO_NODE) continue;
            const Id other = claims[touched].source;
            if (other < 0 || members[other] == vertices[vertex].node) forest.mate[vertex].outside = other;
        }
        team_sync();
    }

    // Starts a search at the next unmatched defect, if there is one. A lone front that must go far covers
    // far more nodes than two that meet half way, so the searches of early rounds stop early.
    __device__ bool begin_next() {
        for (;;) {
            if (next_root >= num_defects) {
                if (!has_deferred) return false;
                next_root = 0, has_deferred = false;
                time_limit = time_limit < LAST_TIME_LIMIT ? 2 * time_limit : NEVER;
            }
            const Id vertex = next_root + team_lane();
            const Id top = vertex < num_defects ? forest.top[vertex] : NONE;
            const PathEdge mate = top == NONE ? PathEdge{NONE} : forest.mate[top];
            const int lane = first_voter(mate.inside == vertex && mate.outside == NONE);
            next_root += lane < 0 ? LANES : lane + 1;
            if (lane < 0) continue;
            team_sync();
            begin(time_limit);
            plant(from_lane(top, lane));
            return true;
        }
    }

    // Keeps what a search has found. False if its root can never be matched.
    __device__ bool finish(Progress progress) {
        if (progress == EXHAUSTED) {
            if (time_limit == NEVER) return false;
            time = time_limit, has_deferred = true;
        }
        if (team_lane() == 0) length_sum += time;
        if (team_lane() == 0 && progress == TOUCHED) forest.augment(contact);
        team_sync();
        freeze();
        return true;
    }

    // The lightest matching of the other class differs from this one by a path between the boundary's two
    // sides. The root of its search is the FORCING side with all that is matched to it.
    __device__ void begin_gap(Weight limit) {
        const Id root = num_defects;
        begin(limit);
        num_forks = 0;
        if (team_lane() == 0) {
            vertices[root] = {{0, 0, root, OUTER}, {root, NONE, EMPTY}, NO_NODE};
            links[root].parent = NONE;
            links[root].role = OUTER;
            members[0] = root;
        }
        claim_boundary(root);
        for (int node = boundary.first + team_lane(); node < boundary.last; node += LANES)
            queue.push(0, node);
        List tree = {members, num_defects + 1, 1};
        for (Id first = 0; first < num_defects; first += LANES) {
            const Id vertex = first + team_lane();
            const bool is_forced = vertex < num_defects && forest.mate[forest.top[vertex]].outside == FORCING;
            tree.append_if(is_forced, vertex);
            if (!is_forced) continue;
            forest.top[vertex] = root;
            set_role(vertex, OUTER);
        }
        num_members = tree.count;
    }

    __device__ void claim_boundary(Id forcing) {
        for (int node = boundary.first + team_lane(); node <= boundary.last; node += LANES)
            claims[node] = {0, ~0u, node == boundary.last ? BOUNDARY : forcing, EMPTY};
        team_sync();
    }

    // Appends the matching's edges. One may stand twice, if its length is 0.
    __device__ void list_edges(List& edges) {
        if (team_votes(forest.end_id > forest.first_blossom)) {
#pragma unroll 1
            for (Id vertex = team_lane(); vertex < num_defects; vertex += LANES)
                if (const Id blossom = forest.top[vertex]; forest.is_base(vertex, blossom))
                    forest.pair_vertices(blossom);
            team_sync();
        }
        // Each path becomes one of its edges, and adds the rest of itself to the end of the list.
        int done = edges.count;
        for (Id first = 0; first < num_defects; first += LANES) {
            const Id vertex = first + team_lane();
            const PathEdge mate = vertex < num_defects ? forest.mate[vertex] : PathEdge{vertex, vertex};
            edges.append_if(mate.outside < vertex, mate.path);
        }
        for (team_sync(); done < edges.count && !edges.overflowed(); team_sync()) {
            const int place = done + team_lane(), end = min(edges.count, done + LANES);
            Path path = place < end ? edges.items[place] : ~0;
            while (team_votes(path > 0)) {
                const Fork halves = path > 0 ? forks[path / WIDTH] : Fork{};
                edges.append_if(path > 0, halves.first);
                if (path > 0) path = halves.second - path % WIDTH;
            }
            if (place < end) edges.items[place] = arcs[~path].edge;
            done = end;
        }
    }
};

// Minimum-weight matching of one shot's defects to each other or the boundary, by the primal-dual method.
//
// A vertex's radius is its own dual plus those of the blossoms round it. At all times
//   radius(u) + radius(v) <= distance(u, v) across outermost blossoms, and radius(v) <= distance(v,
//   boundary),
// with equality on matched edges, so a complete matching is optimal. Distances are even and one tree grows
// at a time, so radii stay integers. Lane l keeps the vertices v with v % LANES == l in its registers.
#pragma once

#include "records.cuh"

constexpr Weight NO_ARRIVAL = NEVER / 4 * 3;  // later than any event, and a base can still be subtracted

struct Vertex {
    Weight base;     // the radius is base + role * time
    Weight arrival;  // of the first front from another blossom
    Weight limit;    // when it reaches the boundary if it is outer, or its blossom must expand if inner
    int nearest;     // whose front that is
    int node;
    int top;
    int role;
    bool must_scan;
};

struct Event {
    Weight time;
    int vertex;
    int role;
    int other;  // or NONE, at the vertex's own limit
};

struct Blossoms {
    Shared& shared;
    Distances distances;
    int n;
    int boundary;  // its node
    Weight time;
    Vertex own[CAPACITY / LANES];

    // Given shared.node[0..n), leaves each vertex's partner in forest.mate.
    __device__ void solve() {
        auto& forest = shared.forest;
        boundary = distances.side - 1;
        match_mutual_neighbours();
        for (int first = 0; first < n; first += LANES) {
            const int v = first + team_lane();
            while (const unsigned exposed = team_votes(v < n && forest.mate[forest.top[v]].outside == NONE)) {
                const Edge contact = search<false>(first + __ffs(exposed) - 1);
                if (team_lane() == 0) forest.augment(contact);
                for_own([&](Vertex& vertex, int) {
                    vertex.base += vertex.role * time;
                    vertex.role = FREE;
                });
                team_sync();
            }
        }
        if (forest.end_id == CAPACITY) return;
        for (int v = team_lane(); v < n; v += LANES)
            if (forest.is_base(v, forest.top[v])) forest.pair_vertices(forest.top[v]);
        team_sync();
    }

    // After solve: the length by which the lightest matching of the other class is longer. It differs by a
    // path between the boundary's two sides, which are the table's nodes `forcing` and `forcing + 1`. The
    // root of its search is a vertex for the first side, with all that is matched to that side.
    // The search stops at `limit`, which is then the answer.
    __device__ Weight gap(int forcing, Weight limit) {
        auto& forest = shared.forest;
        const Id root = n++;
        boundary = forcing + 1;
        team_sync();
        for_own([&](Vertex& vertex, int v) {
            if (v == root) {
                vertex = {0, 0, 0, NONE, forcing, root, FREE};
                shared.node[v] = forcing;
                shared.floor[v] = 0;
                forest.parent[v] = NONE;
                forest.mate[v] = {root, NONE};
            }
            if (v < n) shared.base[v] = vertex.base;
        });
        team_sync();
        for_own([&](Vertex& vertex, int v) {
            if (v >= n) return;
            const Edge mate = forest.mate[vertex.top];
            const bool is_forced =
                mate.outside == BOUNDARY &&
                distances.between(forcing, shared.node[mate.inside]) == shared.base[mate.inside];
            forest.top[v] = vertex.top = is_forced ? root : vertex.top;
        });
        search<true>(root, limit);
        return min(time, limit);
    }

   private:
    // A warp also visits vertices past n. They belong to no blossom, and no front arrives at them.
    template <class Visit>
    __device__ void for_own(Visit visit) {
#pragma unroll
        for (int i = 0; i < CAPACITY / LANES; ++i)
            if (LANES > 1 || i < n) visit(own[i], i * LANES + team_lane());
    }

    // Grows every vertex half way to its nearest neighbour. That alone solves most sparse syndromes.
    __device__ void match_mutual_neighbours() {
        // The pairs of a crowded shot would take all of the cache's bandwidth. It reads only those that an
        // edge could join, which suffices for regions that cover no other node.
        constexpr bool IS_CROWDED = LANES > 1 && CAPACITY > LANES;
        auto& forest = shared.forest;
        for_own([&](Vertex& vertex, int v) {
            const int node = v < n ? shared.node[v] : 0;
            vertex = {2 * distances.between(boundary, node), 0, 0, BOUNDARY, node, v < n ? v : NONE, FREE};
            if (IS_CROWDED && 2 * Weight(distances.shortest_arcs[node]) < vertex.base)
                vertex.base = 2 * distances.shortest_arcs[node], vertex.nearest = NONE;
        });
#pragma unroll 2
        for (int u = 0; u < n; ++u) {
            const int row = shared.node[u];
            for_own([&](Vertex& vertex, int v) {
                const bool is_near =
                    !IS_CROWDED || unsigned(vertex.node - row + distances.band) <= 2 * distances.band;
                const Weight distance = is_near && u != v ? distances.between(row, vertex.node) : NEVER;
                if (distance < vertex.base) vertex.base = distance, vertex.nearest = u;
            });
        }
        for_own([&](Vertex& vertex, int v) { forest.next[v] = vertex.nearest; });
        team_sync();
        for_own([&](Vertex& vertex, int v) {
            const Id u = vertex.nearest;
            vertex.base >>= 1;
            forest.mate[v] = {Id(v), u < 0 || forest.next[u] == v ? u : Id(NONE)};
            forest.top[v] = v;
            forest.parent[v] = NONE;
            shared.floor[v] = 0;
        });
        if (team_lane() == 0) forest.forget_blossoms();
        team_sync();
    }

    // Grows a tree until it touches the boundary or an available blossom, and returns that edge.
    template <bool IS_GAP>
    __device__ Edge search(Id root, Weight time_limit = NEVER) {
        auto& forest = shared.forest;
        time = 0;
        team_sync();
        if (team_lane() == 0) forest.role[root] = OUTER;
        for_own([&](Vertex& vertex, int v) {
            vertex.arrival = NO_ARRIVAL;
            vertex.limit = NEVER;
            if (vertex.top == root) set_role(vertex, v, OUTER);
        });
        for (;;) {
            team_sync();
            scan<IS_GAP>(forest.top[root]);
            const Event event = next_event();
            const Id v = event.vertex, u = event.other, blossom = forest.top[v];
            const Id mate = forest.mate[blossom].outside;
            time = event.time;
            team_sync();
            if (IS_GAP && time >= time_limit) return {NONE, NONE};
            if (event.role == FREE) {
                if (mate < 0) return {u, v};
                grow({v, u}, blossom, forest.top[mate]);
            } else if (event.role == INNER) {
                expand(blossom);
            } else if (u != NONE) {
                shrink({u, v});
            } else {
                return {v, BOUNDARY};
            }
        }
    }

    __device__ void set_role(Vertex& vertex, int v, int role) {
        vertex.base += (vertex.role - role) * time;
        vertex.role = role;
        vertex.limit = NEVER;
        if (role == OUTER) {
            shared.base[v] = vertex.base;
            vertex.limit = distances.between(boundary, vertex.node) - vertex.base;
            vertex.must_scan = true;
        } else if (role == INNER && vertex.top >= CAPACITY) {
            vertex.limit = vertex.base - shared.floor[v];
        }
    }

    // Of two outer vertices, one must know of the other. One that scans tells all, so it can forget them.
    // In a gap's search the root's blossom swallows nearly all, and each time its vertices would scan again.
    // So they are not told, and the one that scans learns of them.
    template <bool IS_GAP>
    __device__ void scan(int root_blossom) {
        for_own([&](Vertex& vertex, int) {
            if (vertex.must_scan) vertex.arrival = NO_ARRIVAL, vertex.nearest = NONE;
        });
        for_own([&](Vertex& scanning, int first) {
            for (unsigned votes = team_votes(scanning.must_scan); votes; votes &= votes - 1) {
                const int u = first - team_lane() + __ffs(votes) - 1;
                const int row = shared.node[u], top = shared.forest.top[u];
                const Weight base = shared.base[u];
                Weight from_root = NO_ARRIVAL;
                int nearest_of_root = 0;
                for_own([&](Vertex& vertex, int v) {
                    const bool is_apart = vertex.top != top && v < n;
                    const Weight distance = !IS_GAP || is_apart ? distances.between(row, vertex.node) : 0;
                    if (IS_GAP && vertex.top == root_blossom) {
                        if (is_apart && distance - vertex.base < from_root)
                            from_root = distance - vertex.base, nearest_of_root = v;
                    } else if (is_apart && distance - base < vertex.arrival) {
                        vertex.arrival = distance - base, vertex.nearest = u;
                    }
                });
                if (!IS_GAP || top == root_blossom) continue;
                const Weight soonest = team_min(from_root);
                nearest_of_root = team_min(from_root == soonest ? nearest_of_root : CAPACITY);
                if (first == u && soonest < scanning.arrival)
                    scanning.arrival = soonest, scanning.nearest = nearest_of_root;
            }
            scanning.must_scan = false;
        });
    }

    // Ties go to the lowest vertex.
    __device__ Event next_event() {
        Weight soonest = NEVER;
        int code = 0;
        for_own([&](Vertex& vertex, int v) {
            const Weight touch = vertex.role == INNER ? NEVER : (vertex.arrival - vertex.base) >> vertex.role;
            const Weight when = min(touch, vertex.limit);
            if (when < soonest)
                soonest = when,
                code = v << 16 | (when == vertex.limit ? 0 : vertex.nearest + 1) << 2 | vertex.role + 1;
        });
        const Weight time = team_min(soonest);
        code = team_min(soonest == time ? code : CAPACITY << 16);
        return {time, code >> 16, (code & 3) - 1, (code >> 2 & 0x3fff) - 1};
    }

    __device__ void grow(Edge edge, Id inner, Id outer) {
        if (team_lane() == 0) shared.forest.grow(edge, inner, outer);
        for_own([&](Vertex& vertex, int v) {
            if (vertex.top == inner || vertex.top == outer)
                set_role(vertex, v, vertex.top == inner ? INNER : OUTER);
        });
    }

    __device__ void shrink(Edge edge) {
        auto& forest = shared.forest;
        if (team_lane() == 0) forest.shrink(edge);
        team_sync();
        const Id blossom = forest.parent[forest.top[edge.inside]];
        const auto is_inside = [&](int top) { return top != NONE && forest.parent[top] == blossom; };
        for_own([&](Vertex& vertex, int v) {
            if (!is_inside(vertex.top)) return;
            const Weight radius = vertex.base + vertex.role * time;
            shared.dual[vertex.top] = radius - shared.floor[v];
            shared.floor[v] = radius;
            vertex.top = blossom;
            if (vertex.role != OUTER) set_role(vertex, v, OUTER);
            else vertex.must_scan = vertex.nearest != NONE && is_inside(forest.top[vertex.nearest]);
        });
        team_sync();
        for_own([&](Vertex& vertex, int v) {
            if (vertex.top == blossom) forest.top[v] = blossom;
        });
    }

    __device__ void expand(Id blossom) {
        auto& forest = shared.forest;
        for (int v = team_lane(); v < n; v += LANES) {
            if (forest.top[v] != blossom) continue;
            forest.top[v] = forest.child_holding(v, blossom);
            shared.floor[v] -= shared.dual[forest.top[v]];
        }
        team_sync();
        if (team_lane() == 0) forest.expand(blossom);
        team_sync();
        for_own([&](Vertex& vertex, int v) {
            if (vertex.top != blossom) return;
            vertex.top = forest.top[v];
            set_role(vertex, v, forest.role[vertex.top]);
        });
    }
};

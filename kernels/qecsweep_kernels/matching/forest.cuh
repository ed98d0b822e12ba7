// Blossoms, their matching and one alternating tree. One lane at a time may call a method.
//
// Ids below CAPACITY are vertices, which count as trivial blossoms. Only outermost blossoms have a mate, so
// augmenting never looks inside one: its children are paired when it dissolves.
#pragma once

using Id = short;
constexpr Id NONE = -1;
constexpr Id BOUNDARY = -2;
constexpr int IDS = CAPACITY + CAPACITY / 2;

// A role is also the rate at which the blossom's dual changes.
constexpr signed char INNER = -1;
constexpr signed char FREE = 0;
constexpr signed char OUTER = 1;

// An edge as one blossom sees it: a vertex of its own, and one of another blossom (or NONE, or BOUNDARY).
struct alignas(4) Edge {
    Id inside;
    Id outside;

    __device__ Edge reversed() const { return {outside, inside}; }
};

struct Forest {
    Edge mate[IDS];
    Edge entry[IDS];    // of an inner blossom: towards the root
    Edge to_next[IDS];  // of a child: to the next one round its parent's cycle
    Id next[IDS];
    Id parent[IDS];
    Id top[CAPACITY];  // a vertex's outermost blossom; the team updates it
    Id end_id;         // no blossom has had this id or a later one
    signed char role[IDS];

    __device__ bool in_use(Id blossom) const { return mate[blossom].inside != NONE; }

    __device__ Edge towards_root(Id blossom) const {
        return role[blossom] == INNER ? entry[blossom] : mate[blossom];
    }

    // The ancestor of `id` whose parent is `blossom`.
    __device__ Id child_holding(Id id, Id blossom) const {
        while (parent[id] != blossom) id = parent[id];
        return id;
    }

    // Adds a free blossom, which `edge` ties to the tree, and its mate.
    __device__ void grow(Edge edge) {
        const Id blossom = top[edge.inside];
        make_inner(blossom, edge);
        role[top[mate[blossom].outside]] = OUTER;
    }

    // Matches an outer blossom along `edge`, and flips the path from it to the root.
    __device__ void augment(Edge edge) {
        if (edge.outside != BOUNDARY) mate[top[edge.outside]] = edge.reversed();
        for (;;) {
            const Id outer = top[edge.inside];
            const Id former = mate[outer].outside;
            mate[outer] = edge;
            if (former == NONE) return;
            const Id inner = top[former];
            mate[inner] = entry[inner];
            edge = entry[inner].reversed();
        }
    }

    // Makes a blossom of the cycle that `edge` closes between two outer blossoms.
    __device__ Id shrink(Edge edge) {
        const Id blossom = unused_id();
        const Id left = top[edge.inside];
        const Id right = top[edge.outside];
        const Id apex = common_ancestor(left, right, blossom);
        for (Id child = left; child != apex;) {
            const Edge up = towards_root(child);
            const Id above = top[up.outside];
            link(above, up.reversed(), blossom);
            child = above;
        }
        link(left, edge, blossom);
        for (Id child = right; child != apex; child = next[child]) link(child, towards_root(child), blossom);
        mate[blossom] = mate[apex];
        parent[blossom] = NONE;
        role[blossom] = OUTER;
        return blossom;
    }

    // Replaces an inner blossom by the even path through its cycle, and frees its other children.
    __device__ void expand(Id blossom) {
        const Id first = child_holding(entry[blossom].inside, blossom);
        const Id base = dissolve(blossom);
        bool even = true;
        for (Id child = base; child != first; child = next[child]) even = !even;
        make_inner(first, entry[blossom]);
        const Id end = even ? first : base;
        for (Id inner = even ? base : first; inner != end; inner = next[next[inner]]) {
            const Id outer = next[inner];
            role[outer] = OUTER;
            if (even) make_inner(inner, to_next[inner]);
            else make_inner(next[outer], to_next[outer].reversed());
        }
    }

    // Leaves every vertex with a mate of its own.
    __device__ void dissolve_all() {
        for (Id blossom = CAPACITY; blossom < end_id; ++blossom)
            while (in_use(blossom)) dissolve(child_holding(blossom, NONE));
    }

   private:
    __device__ void make_inner(Id blossom, Edge edge) {
        role[blossom] = INNER;
        entry[blossom] = edge;
    }

    __device__ void link(Id child, Edge edge, Id blossom) {
        to_next[child] = edge;
        next[child] = top[edge.outside];
        parent[child] = blossom;
    }

    __device__ Id unused_id() {
        for (Id blossom = CAPACITY; blossom < end_id; ++blossom)
            if (!in_use(blossom)) return blossom;
        return end_id++;
    }

    __device__ void set_parents_up_to_root(Id blossom, Id value) {
        for (;;) {
            parent[blossom] = value;
            const Id above = towards_root(blossom).outside;
            if (above == NONE) return;
            blossom = top[above];
        }
    }

    // Outermost blossoms have no parent, so that field can carry a mark for a moment.
    __device__ Id common_ancestor(Id left, Id right, Id mark) {
        set_parents_up_to_root(left, mark);
        while (parent[right] != mark) right = top[towards_root(right).outside];
        set_parents_up_to_root(left, NONE);
        return right;
    }

    // Hands an outermost blossom's mate to the child that holds its end, pairs the rest, and returns that
    // child.
    __device__ Id dissolve(Id blossom) {
        const Id base = child_holding(mate[blossom].inside, blossom);
        release(base, mate[blossom]);
        for (Id child = next[base]; child != base; child = next[next[child]]) {
            release(child, to_next[child]);
            release(next[child], to_next[child].reversed());
        }
        mate[blossom].inside = NONE;
        return base;
    }

    __device__ void release(Id child, Edge edge) {
        mate[child] = edge;
        parent[child] = NONE;
        role[child] = FREE;
    }
};

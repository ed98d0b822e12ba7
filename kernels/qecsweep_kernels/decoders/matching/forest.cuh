// Blossoms, their matching and one alternating tree. One lane at a time may change a blossom.
//
// Ids below `first_blossom` are vertices, which count as trivial blossoms. Only outermost blossoms keep their
// mates up to date, so augmenting never looks inside one.
#pragma once

using Weight = WEIGHT;
constexpr Weight NEVER = Weight(~0ull >> (65 - 8 * sizeof(Weight)));

// What stands for a vertex where there is none. A gap's search starts from the FORCING side of the boundary.
constexpr int NONE = -1;
constexpr int BOUNDARY = -2;
constexpr int FORCING = -3;

// A role is also the rate at which the blossom's dual changes.
constexpr signed char INNER = -1;
constexpr signed char FREE = 0;
constexpr signed char OUTER = 1;

// An Edge is as one blossom sees it: `inside` is a vertex of its own, and `outside` one of another blossom.
template <class Storage>
struct Forest : Storage {
    using Id = typename Storage::Id;
    using Edge = typename Storage::Edge;
    using Storage::entry;  // of an inner blossom: towards the root
    using Storage::first_blossom;
    using Storage::mate;
    using Storage::next;  // of a child: round its parent's cycle
    using Storage::parent;
    using Storage::role;
    using Storage::to_next;
    using Storage::top;  // a vertex's outermost blossom; the team updates it

    Id end_id;    // no blossom has had this id or a later one
    Id spare_id;  // the first of the expanded blossoms, which `next` links

    __device__ void forget_blossoms() {
        end_id = first_blossom;
        spare_id = NONE;
    }

    // The ancestor of `id` whose parent is `blossom`.
    __device__ Id child_holding(Id id, Id blossom) const {
        while (parent[id] != blossom) id = parent[id];
        return id;
    }

    // The one vertex of an outermost blossom that acts for it.
    __device__ bool is_base(Id vertex, Id blossom) const {
        return blossom >= first_blossom && mate[blossom].inside == vertex;
    }

    // Adds a free blossom, which `edge` ties to the tree, and the one that it is matched to.
    __device__ void grow(Edge edge, Id inner, Id outer) {
        make_inner(inner, edge);
        role[outer] = OUTER;
    }

    // Matches an outer blossom along `edge`, and flips the path from it to the root.
    __device__ void augment(Edge edge) {
        if (edge.outside >= 0) mate[top[edge.outside]] = edge.reversed();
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
        const Id base = pair_children(blossom, [this](Id child) {
            parent[child] = NONE;
            role[child] = FREE;
        });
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
        next[blossom] = spare_id;
        spare_id = blossom;
    }

    // Gives each vertex of an outermost blossom a mate of its own, while there is no tree.
    __device__ void pair_vertices(Id blossom) {
        Id waiting = NONE;  // a stack, linked through the entries
        for (;;) {
            pair_children(blossom, [&](Id child) {
                if (child < first_blossom) return;
                entry[child].inside = waiting;
                waiting = child;
            });
            if (waiting == NONE) return;
            blossom = waiting;
            waiting = entry[blossom].inside;
        }
    }

   private:
    __device__ Edge towards_root(Id blossom) const {
        return role[blossom] == INNER ? entry[blossom] : mate[blossom];
    }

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
        if (spare_id == NONE) return end_id++;
        const Id id = spare_id;
        spare_id = next[id];
        return id;
    }

    // The outer blossom two steps nearer the root.
    __device__ Id grandparent(Id outer) const {
        const Id inner = mate[outer].outside;
        return inner == NONE ? Id(NONE) : top[entry[top[inner]].outside];
    }

    // Climbs from both sides in turn, so that the cost is the cycle's length and not the tree's depth.
    // Outermost blossoms have no parent, so that field can carry a mark for a moment.
    __device__ Id common_ancestor(Id left, Id right, Id mark) {
        Id climbing = left, resting = right;
        while (climbing == NONE || parent[climbing] != mark) {
            if (climbing != NONE) parent[climbing] = mark;
            const Id above = climbing == NONE ? climbing : grandparent(climbing);
            climbing = resting;
            resting = above;
        }
        for (Id outer = grandparent(climbing); outer != NONE && parent[outer] == mark;) {
            parent[outer] = NONE;
            outer = grandparent(outer);
        }
        return climbing;
    }

    // Hands a blossom's mate to the child that holds its end, pairs the rest, and returns that child.
    template <class Visit>
    __device__ Id pair_children(Id blossom, Visit visit) {
        const Id base = child_holding(mate[blossom].inside, blossom);
        mate[base] = mate[blossom];
        visit(base);
        for (Id child = next[base]; child != base; child = next[next[child]]) {
            mate[child] = to_next[child];
            mate[next[child]] = to_next[child].reversed();
            visit(child);
            visit(next[child]);
        }
        return base;
    }
};

// The table of distances, and what a team keeps in memory for its shot.
#pragma once

#include "../forest.cuh"
#include "../team.cuh"

using Id = short;
constexpr int IDS = CAPACITY + CAPACITY / 2;

struct alignas(4) Edge {
    Id inside;
    Id outside;

    __device__ Edge reversed() const { return {outside, inside}; }
};

struct ArrayStorage {
    using Id = ::Id;
    using Edge = ::Edge;
    static constexpr Id first_blossom = CAPACITY;

    Edge mate[IDS];
    Edge entry[IDS];
    Edge to_next[IDS];
    Id next[IDS];
    Id parent[IDS];
    Id top[CAPACITY];
    signed char role[IDS];
};

// What the lanes of a team tell each other.
struct Shared {
    Weight base[CAPACITY];   // of an outer vertex
    Weight floor[CAPACITY];  // the radius at which the dual of its outermost blossom is 0
    Weight dual[IDS];        // of a child
    int node[CAPACITY];
    Forest<ArrayStorage> forest;
};

// A square table over the graph's nodes. The last node is the boundary, which no path passes through.
struct Distances {
    const Weight* __restrict__ cells;
    int side;
    int band;                               // no edge joins nodes whose numbers differ by more
    const int* __restrict__ shortest_arcs;  // by node

    __device__ Weight between(int row, int column) const { return cells[unsigned(row * side + column)]; }
};

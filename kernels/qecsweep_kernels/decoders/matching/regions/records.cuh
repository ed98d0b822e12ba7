// The graph, and what a warp keeps for its shot. regions/scratch.py has the sizes of these records.
#pragma once

#define LANES 32
#include "../forest.cuh"
#include "../team.cuh"

using Word = unsigned long long;
using Id = int;

constexpr int NO_NODE = -1;

// A node has a row of WIDTH arcs. Lengths are twice the weights, so that half of one is whole.
struct alignas(16) Arc {
    int head;  // or NO_NODE, as padding, which is longer than any arc
    int length;
    int edge;
    int detector;  // of the head, or -1
};

// A set of arcs: EMPTY, one arc as the complement of its index, or a Fork as its index times WIDTH.
// Adding a slot to the last moves the fork's second half, an arc, on by that many.
using Path = int;
constexpr Path EMPTY = 0;

struct alignas(8) Fork {
    Path first;
    Path second;
};

// A way from a vertex to a node. The vertex covers the node while its radius exceeds that distance.
struct alignas(16) Claim {
    Weight distance;
    unsigned search;  // that last made or visited it; an earlier shot's claims are void
    Id source;
    Path path;
};

struct PathEdge {
    Id inside;
    Id outside;
    Path path;

    __device__ PathEdge reversed() const { return {outside, inside, path}; }
};

struct alignas(16) Region {
    Weight base;   // the radius is base + role * time
    Weight floor;  // the radius at which the dual of its outermost blossom is 0
    Id top;
    int role;
};

// Of a vertex, except that a blossom has a mate too. Each side of the boundary is a vertex of radius 0.
struct alignas(32) Vertex {
    Region region;
    PathEdge mate;
    int node;
};

// Of a vertex or a blossom, but only once it has been in a tree.
struct alignas(16) Links {
    Weight dual;  // while it is a child
    PathEdge entry;
    Id parent;
    int role;
    Id next;
    Id child;
    PathEdge to_next;
};

static_assert(sizeof(Claim) == 4 * sizeof(Weight) && sizeof(Vertex) == 8 * sizeof(Weight));
static_assert(sizeof(Links) == 48);

// One field of an array of records, as an array.
template <class Record, class Field, Field Record::* FIELD>
struct Column {
    Record* records;

    __device__ Field& operator[](Id id) const { return records[id].*FIELD; }
};

struct Tops {
    Vertex* vertices;

    __device__ Id& operator[](Id id) const { return vertices[id].region.top; }
};

struct RecordStorage {
    using Id = int;
    using Edge = PathEdge;

    Column<Vertex, Edge, &Vertex::mate> mate;
    Tops top;
    Column<Links, Edge, &Links::entry> entry;
    Column<Links, Edge, &Links::to_next> to_next;
    Column<Links, Id, &Links::next> next;
    Column<Links, Id, &Links::parent> parent;
    Column<Links, int, &Links::role> role;
    Id first_blossom;

    __device__ void place(Vertex* vertices, Links* links) {
        mate = {vertices}, top = {vertices};
        entry = {links}, to_next = {links}, next = {links}, parent = {links}, role = {links};
    }
};

// A list in the warp's scratch. Every lane has the same count, which may pass the capacity.
struct List {
    int* items;
    int capacity;
    int count;

    __device__ bool overflowed() const { return count > capacity; }

    // All lanes call it.
    __device__ void append_if(bool wanted, int item) {
        const unsigned votes = team_votes(wanted);
        const int place = count + votes_before_lane(votes);
        if (wanted && place < capacity) items[place] = item;
        count += __popc(votes);
    }
};

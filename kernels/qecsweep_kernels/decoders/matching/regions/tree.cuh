// One alternating tree, and the radii of its vertices as time passes. A whole warp calls each method.
#pragma once

#include "queue.cuh"

struct Tree {
    Vertex* vertices;
    Links* links;
    Id* members;                   // the vertices of the tree
    Forest<RecordStorage> forest;  // its counters are lane 0's
    Queue queue;
    int upcoming;  // a node that is due at once, and so need not wait in the queue
    int num_members;
    Weight time;

    __device__ void clear() {
        num_members = 0;
        time = 0;
        upcoming = NO_NODE;
        queue.clear();
    }

    // For one lane. A vertex that starts to grow must visit its region again.
    __device__ void set_role(Id vertex, int role, bool is_queued = true) {
        Region region = vertices[vertex].region;
        if (region.role == role) return;
        region.base += (region.role - role) * time;
        region.role = role;
        vertices[vertex].region = region;
        if (role == OUTER && is_queued) queue.push(-region.base, vertices[vertex].node);
    }

    __device__ void plant(Id root) {
        if (team_lane() == 0) links[root].role = OUTER;
        join(root, OUTER);
    }

    // Adds a free blossom, which `edge` reaches from the tree, and the one that it is matched to.
    __device__ void grow(PathEdge edge, Id inner, Id outer) {
        if (team_lane() == 0) forest.grow(edge.reversed(), inner, outer);
        join(inner, INNER);
        join(outer, OUTER);
    }

    __device__ void shrink(PathEdge edge) {
        if (team_lane() == 0) links[forest.shrink(edge)].child = forest.top[edge.inside];
        team_sync();
#pragma unroll 1
        for (int i = team_lane(); i < num_members; i += LANES) {
            const Id vertex = members[i];
            Region& region = vertices[vertex].region;
            const Id blossom = links[region.top].parent;
            if (blossom == NONE) continue;
            const Weight radius = region.base + region.role * time;
            links[region.top].dual = radius - region.floor;
            region.floor = radius;
            region.top = blossom;
            set_role(vertex, OUTER);
        }
    }

    __device__ void expand(Id blossom) {
#pragma unroll 1
        for (int i = team_lane(); i < num_members; i += LANES) {
            Region& region = vertices[members[i]].region;
            if (region.top != blossom) continue;
            region.top = forest.child_holding(members[i], blossom);
            region.floor -= links[region.top].dual;
        }
        team_sync();
        if (team_lane() == 0) forest.expand(blossom);
        team_sync();
        List staying = {members, num_members, 0};
        for (int first = 0; first < num_members; first += LANES) {
            const int i = first + team_lane();
            const Id vertex = i < num_members ? members[i] : NONE;
            const int role = vertex == NONE ? FREE : links[forest.top[vertex]].role;
            if (vertex != NONE) set_role(vertex, role);
            team_sync();
            staying.append_if(role != FREE, vertex);
        }
        num_members = staying.count;
    }

    // Ends the search: every radius stays as it is now.
    __device__ void freeze() {
#pragma unroll 1
        for (int i = team_lane(); i < num_members; i += LANES) set_role(members[i], FREE);
        team_sync();
    }

   private:
    __device__ void join(Id blossom, int role) {
        if (blossom < forest.first_blossom) {
            if (role == OUTER) upcoming = vertices[blossom].node;
            if (team_lane() == 0) {
                links[blossom].parent = NONE;
                members[num_members] = blossom;
                set_role(blossom, role, false);
            }
            ++num_members;
            return;
        }
        // Every lane walks the blossom's vertices, and keeps every 32nd.
        const int first = num_members;
        for (Id id = blossom;; id = links[id].next) {
            while (id >= forest.first_blossom) id = links[id].child;
            if ((num_members - first) % LANES == team_lane()) members[num_members] = id;
            ++num_members;
            while (id != blossom && links[id].next == links[links[id].parent].child) id = links[id].parent;
            if (id == blossom) break;
        }
#pragma unroll 1
        for (int i = first + team_lane(); i < num_members; i += LANES) set_role(members[i], role);
    }
};

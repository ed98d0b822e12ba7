// Growing a tree on the graph until its root is matched: Dijkstra's algorithm and the primal-dual blossom
// algorithm on one clock. A warp looks at one node at a time, a lane to each of its arcs.
//
// Invariant: the regions of different outermost blossoms never overlap, and a covered node's claim is that of
// the vertex that covers it most. So two regions touch first across an arc, and looking at arcs finds every
// event. A region that shrinks does nothing, as its claims lapse by themselves. Lengths are even and all
// radii in a tree have one parity, so times stay whole.
#pragma once

#include "tree.cuh"

enum Progress { GROWING, TOUCHED, EXHAUSTED, OUT_OF_SCRATCH };

// What a front finds at the end of one arc.
struct Sighting {
    Weight visit;  // when to look at the arc's head, which is NEVER while another region holds it
    Weight event;  // when the tree changes there
    Weight wake;   // when to look along the arc again, after that event or without one
    bool takes;    // the head's claim
    bool ends;     // the event is known to end the search
};

struct Search : Tree {
    const Arc* __restrict__ arcs;
    const int* discounts;  // by edge, off its length in this shot
    Claim* claims;
    Fork* forks;
    int fork_capacity;
    int num_forks;          // 0 if no paths are wanted
    unsigned number;        // of this search, among all of the warp's
    unsigned first_number;  // of this matching's
    int turn;               // which lanes take the arcs; it moves on, so that the queue's columns fill evenly
    Weight deadline;        // by which the search is known to end
    PathEdge contact;       // with the boundary or an available blossom, once it has TOUCHED one

    __device__ void begin(Weight time_limit) {
        clear();
        ++number;
        turn = 0;
        deadline = time_limit;
    }

    __device__ Progress run() {
        for (;;) {
            team_sync();
            if (const Progress progress = step(); progress != GROWING) return progress;
        }
    }

   private:
    __device__ Progress step() {
        int node = upcoming;
        Weight due = time;
        bool must_arrive = false;
        upcoming = NO_NODE;
        if (node == NO_NODE) {
            due = team_min(queue.soonest);
            if (due == QUEUE_FULL) return OUT_OF_SCRATCH;
            if (due > deadline || due == NEVER) return EXHAUSTED;
            node = queue.pop(due);
            must_arrive = node < 0;
            node ^= node >> 31;
        }
        const int slot = (team_lane() + turn) & (LANES - 1), first_arc = node * WIDTH;
        Arc arc = {NO_NODE};
        if (slot < WIDTH) arc = arcs[first_arc + slot];
        const Claim own = claims[node];
        Claim theirs = {};
        if (arc.head != NO_NODE) theirs = claims[arc.head];
        if (REWEIGHTS && arc.head != NO_NODE) arc.length -= discounts[arc.edge];
        const Region region = vertices[own.source].region;
        const Weight arrival = own.distance - region.base;
        if (must_arrive && arrival != due) return GROWING;
        if (num_forks + 3 > fork_capacity) return OUT_OF_SCRATCH;
        time = max(time, due);
        turn += WIDTH + 1;

        Region other = {};
        Id others_mate = NONE;
        const bool is_claimed = theirs.search >= first_number;
        if (is_claimed)
            other = vertices[theirs.source].region, others_mate = forest.mate[theirs.source].outside;
        Sighting seen = sight(arrival + arc.length, theirs, is_claimed, other, others_mate, region.top);
        if (arc.head == NO_NODE) seen.visit = NEVER;
        deadline = min(deadline, team_min(seen.ends ? seen.event : NEVER));
        if (seen.visit >= deadline) seen.visit = NEVER;

        // An event that comes before all else happens now. Otherwise the node waits for it in the queue.
        const Weight soonest = team_min(min(min(seen.event, seen.wake), min(seen.visit, queue.soonest)));
        const Weight next = max(time, soonest);
        const bool is_due = seen.event == next && next <= deadline && next != NEVER;
        const unsigned ending = team_votes(is_due && seen.ends);
        const int winner = ending ? __ffs(ending) - 1 : first_voter(is_due);
        const Weight again = team_min(team_lane() == winner ? seen.wake : min(seen.event, seen.wake));
        team_sync();

        const Path path = own.path == EMPTY ? ~(first_arc + slot) : fork(own.path, ~first_arc) + slot;
        if (seen.visit != NEVER) {
            if (seen.takes) theirs = {own.distance + arc.length, 0, own.source, path};
            theirs.search = number;
            claims[arc.head] = theirs;
        }
        const bool returns = slot == WIDTH && again <= deadline;
        if (const Weight when = returns ? again : seen.visit; when != NEVER && !ending)
            queue.push(when, returns ? node : ~arc.head);
        if (winner < 0) return GROWING;

        time = next;
        const Path there = from_lane(path, winner), beyond = from_lane(theirs.path, winner);
        contact = {
            own.source, from_lane(theirs.source, winner), beyond == EMPTY ? there : fork(there, beyond)};
        team_sync();
        return ending ? TOUCHED : meet(from_lane(other.top, winner), from_lane(other.role, winner));
    }

    // `reach` is when the front gets to the arc's head.
    __device__ Sighting sight(
        Weight reach, const Claim& claim, bool is_claimed, const Region& other, Id others_mate,
        Id own_top) const {
        const Weight margin = other.base - claim.distance;
        const bool is_defect = claim.path == EMPTY, is_outer = other.role == OUTER;
        const bool is_covered = is_defect || margin + other.role * time > 0;
        Sighting seen = {NEVER, NEVER, NEVER};
        seen.takes = !is_claimed || (is_outer ? reach < -margin : !is_covered);
        if (seen.takes) {
            seen.visit = reach;
        } else if (is_outer) {
            if (claim.search != number && !is_defect) seen.visit = -margin;
            if (other.top != own_top) seen.event = (reach - margin) >> 1;
        } else {
            // The other is inner from `since` on, until its dual is spent or it has let go of the node.
            const Weight since = other.role == FREE ? reach - margin : 0;
            const Weight spent = since + other.base - other.floor;
            seen.wake = is_defect ? spent : min(spent, reach);
            seen.event = other.role == FREE ? since : seen.wake == spent ? spent : NEVER;
            seen.ends = other.role == FREE && other.top == claim.source && others_mate < 0;
        }
        return seen;
    }

    __device__ Path fork(Path first, Path second) {
        if (GAPS && !num_forks) return WIDTH;
        if (team_lane() == 0) forks[num_forks] = {first, second};
        return num_forks++ * WIDTH;
    }

    __device__ Progress meet(Id blossom, int role) {
        if (role == FREE) {
            const Id mate = forest.mate[blossom].outside;
            team_sync();
            if (mate < 0) return TOUCHED;
            grow(contact, blossom, forest.top[mate]);
        } else if (role == INNER && blossom >= forest.first_blossom) {
            expand(blossom);
        } else {
            // Where an inner vertex has no radius left, its two neighbours in the tree touch.
            if (role == INNER) {
                const PathEdge up = forest.entry[blossom], down = forest.mate[blossom];
                contact = {up.outside, down.outside, fork(up.path, down.path)};
                team_sync();
            }
            shrink(contact);
        }
        return GROWING;
    }
};

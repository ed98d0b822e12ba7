// The nodes that wait for a look, by time.
//
// Each lane appends to a column of its own and knows its soonest entry, so all can push at once. The whole
// warp reads the column that holds the soonest of all.
#pragma once

#include "records.cuh"

constexpr Weight QUEUE_FULL = -NEVER;  // as a time it comes first, so the next pop sees it

struct alignas(2 * sizeof(Weight)) QueueEntry {
    Weight time;
    int node;  // its complement, if the entry is void unless `time` is when the front arrives there
};

// The first SHARED_ENTRIES entries of a column are in shared memory. Most searches need no more.
struct Queue {
    QueueEntry* near;
    QueueEntry* far;
    int capacity;  // of a column
    int size;
    Weight soonest;

    __device__ void clear() {
        size = 0;
        soonest = NEVER;
    }

    __device__ void push(Weight time, int node) {
        if (size < capacity) set(team_lane(), size, {time, node});
        else time = QUEUE_FULL;
        ++size;
        soonest = min(soonest, time);
    }

    // `due` is the warp's soonest time.
    __device__ int pop(Weight due) {
        const int column = first_voter(soonest == due), count = from_lane(size, column);
        return count <= SHARED_ENTRIES ? take<true>(due, column, count) : take<false>(due, column, count);
    }

   private:
    template <bool IS_NEAR>
    __device__ int take(Weight due, int column, int count) {
        int place = team_lane();
        QueueEntry first = place < count ? get<IS_NEAR>(column, place) : QueueEntry{NEVER};
        Weight second = NEVER;
#pragma unroll 1
        for (int other = place + LANES; !IS_NEAR && other < count; other += LANES) {
            const QueueEntry entry = far[column * capacity + other];
            second = min(second, max(first.time, entry.time));
            if (entry.time < first.time) first = entry, place = other;
        }
        const QueueEntry last = get<IS_NEAR>(column, count - 1);
        const int holder = first_voter(first.time == due);
        const Weight rest = team_min(team_lane() == holder ? second : first.time);
        team_sync();
        if (team_lane() == holder) set<IS_NEAR>(column, place, last);
        if (team_lane() == column) --size, soonest = rest;
        return from_lane(first.node, holder);
    }

    template <bool IS_NEAR>
    __device__ QueueEntry get(int column, int place) const {
        if (IS_NEAR || place < SHARED_ENTRIES) return near[column * SHARED_ENTRIES + place];
        return far[column * capacity + place];
    }

    template <bool IS_NEAR = false>
    __device__ void set(int column, int place, QueueEntry entry) {
        if (IS_NEAR || place < SHARED_ENTRIES) near[column * SHARED_ENTRIES + place] = entry;
        else far[column * capacity + place] = entry;
    }
};

// Joining two sets of errors, patch by patch. joining.py has the method and the twin.
#pragma once
#include "errors.cuh"
#include "team.cuh"

constexpr unsigned UNSOLVED = 1, DISPUTED = 2;
constexpr unsigned OLD = 1, NEW = 2;  // the sets that hold an error, or that leave a check unsatisfied

// By check. A patch's sums are kept at its root.
struct Patches {
    int parents[CHECKS], excess[CHECKS], sizes[CHECKS];
    unsigned kinds[CHECKS];  // the two lowest bits are the sets that leave the check unsatisfied
};

// Volatile, as atomics and other blocks write past this block's cache.
template <typename T>
__device__ inline T fresh(const T& value) {
    return const_cast<const volatile T&>(value);
}

__device__ inline int root_of(const Patches& patches, int check) {
    for (int parent; (parent = fresh(patches.parents[check])) != check;) check = parent;
    return check;
}

__device__ inline void unite(Patches& patches, int one, int other) {
    while ((one = root_of(patches, one)) != (other = root_of(patches, other)))
        if (atomicCAS(&patches.parents[max(one, other)], max(one, other), min(one, other)) == max(one, other)) return;
}

// Changes `old`, of which `before` is what was known. `checks` has DEGREE for each error, padded with -1.
template <typename IsLit, typename Weight>
__device__ inline unsigned join(
    Team& team, Patches& patches, Decisions& old, const Decisions& other, unsigned before, int joins,
    int shortest_rival, const int* __restrict__ checks, const unsigned* __restrict__ classes, IsLit is_lit, Weight weight_of) {
    Decisions differing, either;
    unsigned any = 0;
    for (int word = 0; word < ROW_WORDS; ++word) {
        any |= differing.words[word] = old.words[word] ^ other.words[word];
        either.words[word] = old.words[word] | other.words[word];
    }
    if (!team.any_bits(any)) return before;
    const auto for_each_check = [&](auto visit) {
#pragma unroll 1
        for (int check = team.rank * THREADS + threadIdx.x; check < CHECKS; check += TEAM * THREADS) visit(check);
    };
    const auto root_at = [&](int error) { return root_of(patches, checks[error * DEGREE]); };

    for_each_check([&](int check) {
        patches.parents[check] = check * joins, patches.excess[check] = patches.sizes[check] = 0;
        patches.kinds[check] = is_lit(check) ? OLD | NEW : 0;
    });
    team.meet();
    either.for_each([&](int error) {
        const unsigned holders = OLD * old.has(error) | NEW * other.has(error);
#pragma unroll 1
        for (int edge = 0, check; edge < DEGREE && (check = checks[error * DEGREE + edge]) >= 0; ++edge) {
            atomicXor(&patches.kinds[check], holders);
            if (edge && holders != (OLD | NEW)) unite(patches, check, checks[error * DEGREE]);
        }
    });
    team.meet();
    differing.for_each([&](int error) {
        const int root = root_at(error), weight = weight_of(error);
        atomicAdd(&patches.excess[root], other.has(error) ? weight : -weight);
        atomicAdd(&patches.sizes[root], 1);
        atomicXor(&patches.kinds[root], classes[error] << 2);
    });
    for_each_check([&](int check) {
        const unsigned holders = fresh(patches.kinds[check]) & (OLD | NEW);
        if (holders == OLD || holders == NEW)
            atomicAdd(&patches.excess[root_of(patches, check)], holders == NEW ? UNSATISFIED_WEIGHT : -UNSATISFIED_WEIGHT);
    });
    team.meet();
    differing.for_each([&](int error) {
        if (fresh(patches.excess[root_at(error)]) < 0) old.flip(error);
    });
    unsigned outcome = 0;
    for_each_check([&](int check) {
        const unsigned kind = fresh(patches.kinds[check]);
        if (kind & (OLD | NEW) && kind & (fresh(patches.excess[root_of(patches, check)]) < 0 ? NEW : OLD)) outcome |= UNSOLVED;
        if (kind >> 2 && fresh(patches.sizes[check]) >= shortest_rival) outcome |= DISPUTED;
    });
    return team.any_bits(outcome);
}

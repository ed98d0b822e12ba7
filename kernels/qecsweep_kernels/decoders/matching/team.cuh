// The LANES threads that share one shot: a lone thread, or a warp.
// What another lane wrote is read only after team_sync().
#pragma once

static_assert(LANES == 1 || LANES == 32, "a team is a thread or a warp");
constexpr unsigned WHOLE_WARP = 0xffffffffu;

__device__ inline int team_lane() { return threadIdx.x & (LANES - 1); }

__device__ inline void team_sync() {
    if (LANES > 1) __syncwarp();
}

// Bit l is lane l's vote.
__device__ inline unsigned team_votes(bool vote) {
    return LANES > 1 ? __ballot_sync(WHOLE_WARP, vote) : vote;
}

// The first lane that votes for it, or -1.
__device__ inline int first_voter(bool vote) { return __ffs(team_votes(vote)) - 1; }

__device__ inline int votes_before_lane(unsigned votes) { return __popc(votes & ((1u << team_lane()) - 1)); }

template <typename T>
__device__ inline T from_lane(T value, int lane) {
    return LANES > 1 ? __shfl_sync(WHOLE_WARP, value, lane) : value;
}

template <typename T, typename Combine>
__device__ inline T team_reduce(T value, Combine combine) {
    for (int step = LANES / 2; step > 0; step /= 2)
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, step));
    return value;
}

template <typename T>
__device__ inline T team_sum(T value) {
#if __CUDA_ARCH__ >= 800
    // Sums stay below 2^58, so each half's fits 32 bits.
    if constexpr (LANES == 32)
        return (T(__reduce_add_sync(WHOLE_WARP, unsigned(value >> 26))) << 26) +
               __reduce_add_sync(WHOLE_WARP, unsigned(value) & (1u << 26) - 1);
    else
#endif
        return team_reduce(value, [](T a, T b) { return a + b; });
}

template <typename T>
__device__ inline T team_xor(T value) {
#if __CUDA_ARCH__ >= 800
    if constexpr (LANES == 32 && sizeof(T) == 4) return __reduce_xor_sync(WHOLE_WARP, value);
    else
#endif
        return team_reduce(value, [](T a, T b) { return a ^ b; });
}

template <typename T>
__device__ inline T team_min(T value) {
#if __CUDA_ARCH__ >= 800
    if constexpr (LANES == 32 && sizeof(T) == 4) return __reduce_min_sync(WHOLE_WARP, value);
    else
#endif
        return team_reduce(value, [](T a, T b) { return a < b ? a : b; });
}

// Over this lane and those before it.
__device__ inline int running_sum(int value) {
    for (int step = 1; step < LANES; step *= 2) {
        const int earlier = __shfl_up_sync(WHOLE_WARP, value, step);
        if (team_lane() >= step) value += earlier;
    }
    return value;
}

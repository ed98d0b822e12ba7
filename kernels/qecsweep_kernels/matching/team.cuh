// The LANES threads that share one shot: a lone thread, or a warp.
// Lane l owns the vertices v with v % LANES == l. What another lane wrote is read only after team_sync().
#pragma once

static_assert(LANES == 1 || LANES == 32, "a team is a thread or a warp");
constexpr unsigned WHOLE_WARP = 0xffffffffu;

__device__ inline int team_lane() { return threadIdx.x % LANES; }

__device__ inline void team_sync() {
    if (LANES > 1) __syncwarp();
}

// Bit l is lane l's vote.
__device__ inline unsigned team_votes(bool vote) {
    return LANES > 1 ? __ballot_sync(WHOLE_WARP, vote) : vote;
}

template <typename T, typename Combine>
__device__ inline T team_reduce(T value, Combine combine) {
    for (int step = LANES / 2; step > 0; step /= 2)
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, step));
    return value;
}

template <typename T>
__device__ inline T team_min(T value) {
#if __CUDA_ARCH__ >= 800
    if constexpr (LANES > 1 && sizeof(T) == 4) return __reduce_min_sync(WHOLE_WARP, value);
    else
#endif
        return team_reduce(value, [](T a, T b) { return a < b ? a : b; });
}

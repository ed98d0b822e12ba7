// The greedy first stage, a warp to a shot. greedy.py has the method, the tables and the twin.
//
// Invariant: no result depends on the order in which the lit detectors are listed.

using Word = unsigned long long;

constexpr unsigned ALL = ~0u, NONE = ~0u;

struct Scratch {
    unsigned lit[WORDS];
    unsigned entries[MAX_LIT];  // a lit detector, then its vote
    int taken[MAX_LIT + 1];     // each leaves fewer detectors lit, but for the first, which is NO_ERROR
    int count, taken_count;
};

__device__ inline unsigned warp_least(unsigned value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(ALL, value);
#else
    for (int step = 16; step; step /= 2) value = min(value, __shfl_xor_sync(ALL, value, step));
    return value;
#endif
}

__device__ inline int list_lit(Scratch& scratch, int lane) {
    if (lane == 0) scratch.count = 0;
    __syncwarp();
    for (int word = lane; word < WORDS; word += 32) {
        unsigned bits = scratch.lit[word];
        for (int at = bits ? atomicAdd(&scratch.count, __popc(bits)) : 0; bits && at < MAX_LIT; bits &= bits - 1)
            scratch.entries[at++] = 32 * word + __ffs(bits) - 1;
    }
    __syncwarp();
    const int count = scratch.count;
    __syncwarp();
    return count;
}

extern "C" __global__ void __launch_bounds__(32 * WARPS) greedy(
    const unsigned* __restrict__ syndromes, long long stride, int shots, const unsigned* __restrict__ watched,
    const unsigned short* __restrict__ neighbours,
    const unsigned* __restrict__ masks, const unsigned char* __restrict__ priors,
    const int* __restrict__ errors, const int* __restrict__ symptoms, const Word* __restrict__ flips,
    const unsigned char* __restrict__ error_priors, const unsigned* __restrict__ error_keys,
    const unsigned* __restrict__ detector_keys, const int* __restrict__ by_key, int slack, Word* predictions,
    int* bounds, bool* left) {
    __shared__ Scratch scratches[WARPS];
    __shared__ unsigned parts[16];
    if (threadIdx.x < 16) parts[threadIdx.x] = threadIdx.x ? SHARES / threadIdx.x : 0;
    __syncthreads();
    const int lane = threadIdx.x % 32;
    Scratch& scratch = scratches[threadIdx.x / 32];

    // Gives the cost, the place of the choice and its lit detectors, in 18, 10 and 4 bits.
    const auto vote = [&](unsigned detector, unsigned& least_share) {
        unsigned near[NEIGHBOUR_WORDS], best = NONE;
#pragma unroll
        for (int word = 0; word < NEIGHBOUR_WORDS; ++word) {
            const unsigned other = neighbours[(detector * NEIGHBOUR_WORDS + word) * 32 + lane];
            near[word] = __ballot_sync(ALL, scratch.lit[other / 32] >> other % 32 & 1);
        }
#pragma unroll 4
        for (int first = 0; first < CHOICES; first += 32) {
            // Spare lanes repeat the last choice.
            const unsigned place = min(first + lane, CHOICES - 1), prior = priors[detector * CHOICES + place];
            unsigned on = 0, off = 0;
#pragma unroll
            for (int word = 0; word < NEIGHBOUR_WORDS; ++word) {
                const unsigned mask = masks[(detector * NEIGHBOUR_WORDS + word) * CHOICES + place];
                on += __popc(mask & near[word]), off += __popc(mask & ~near[word]);
            }
            const unsigned part = parts[on],
                           cost = min((prior + FIXED_COST + UNLIT_COST * off) * part, MAX_COST);
            if (prior) least_share = min(least_share, prior * part);
            if (on > off) best = min(best, cost << 14 | place << 4 | on);
        }
        return warp_least(best);
    };

    const auto flip = [&](unsigned error, Word* prediction) {
#pragma unroll
        for (int edge = 0; edge < DEGREE; ++edge)
            if (const int flipped = symptoms[error * DEGREE + edge]; flipped >= 0)
                atomicXor(&scratch.lit[flipped / 32], 1u << flipped % 32);
        for (int word = 0; word < FLIP_WORDS; ++word)
            if (const Word flipped = flips[size_t(error) * FLIP_WORDS + word])
                atomicXor(&prediction[word], flipped);
    };

    // Gives the weight that it adds, in one lane.
    const auto repair = [&](int count, Word* prediction) {
        unsigned key = 0, detector = NONE;
        for (int entry = 0; entry < count; ++entry)
            key ^= detector_keys[scratch.entries[entry]], detector = min(detector, scratch.entries[entry]);
        // The added weight plus 256, and the dropped error, in 10 and 21 bits.
        unsigned best = NONE, best_first = NONE, best_second = 0;
        for (int trial = lane; trial < scratch.taken_count * CHOICES; trial += 32) {
            const unsigned at = detector * CHOICES + trial % CHOICES, dropped = scratch.taken[trial / CHOICES];
            const unsigned first = errors[at], wanted = key ^ error_keys[dropped] ^ error_keys[first];
            const unsigned second = by_key[wanted % KEY_PLACES];
            if (error_keys[second] != wanted || !priors[at]) continue;
            const unsigned rank =
                unsigned(256 + priors[at] + error_priors[second] - error_priors[dropped]) << 21 | dropped;
            if (rank < best || (rank == best && first < best_first))
                best = rank, best_first = first, best_second = second;
        }
        const unsigned least = warp_least(best), least_first = warp_least(best == least ? best_first : NONE);
        // An error that was taken twice gives two lanes the same exchange.
        const unsigned winners = __ballot_sync(ALL, best == least && best_first == least_first);
        if (least == NONE || lane != __ffs(winners) - 1) return 0;
        flip(best % (1 << 21), prediction), flip(best_first, prediction), flip(best_second, prediction);
        return int(best >> 21) - 256;
    };

    const auto cover = [&](Word* prediction, int& bound) {
        if (lane == 0) scratch.taken[0] = NO_ERROR, scratch.taken_count = 1;
        int weight = 0, count = list_lit(scratch, lane);
        if (count > MAX_LIT) return false;
#pragma unroll
        for (int round = 0; round < ROUNDS && count; ++round) {
            for (int first = 0; first < count; first += 32) {
                const unsigned own = first + lane < count ? scratch.entries[first + lane] : 0;
                unsigned own_vote = NONE;
                for (int voter = 0; voter < min(32, count - first); ++voter) {
                    unsigned share = MAX_COST;
                    const unsigned best = vote(__shfl_sync(ALL, own, voter), share);
                    if (round == 0) bound += warp_least(share);
                    if (lane == voter) own_vote = best;
                }
                // The vote becomes the error and, in 4 bits, its lit detectors.
                if (first + lane < count)
                    scratch.entries[first + lane] =
                        own_vote == NONE
                            ? 0
                            : errors[own * CHOICES + (own_vote >> 4 & 1023)] << 4 | (own_vote & 15);
            }
            __syncwarp();
            for (int voter = lane; voter < count; voter += 32) {
                const unsigned own = scratch.entries[voter], error = own >> 4;
                int later = 0;
                for (int other = voter; other < count; ++other) later += scratch.entries[other] == own;
                if (later != (own & 15)) continue;
                weight += error_priors[error];
                scratch.taken[atomicAdd(&scratch.taken_count, 1)] = error;
                flip(error, prediction);
            }
            count = list_lit(scratch, lane);
        }
        if (count && count <= 3 * DEGREE) {
            weight += repair(count, prediction);
            count = list_lit(scratch, lane);
        }
        for (int step = 16; step; step /= 2) weight += __shfl_xor_sync(ALL, weight, step);
        return !count && weight * SHARES - bound <= min(weight * SLACK_SHARES, slack * SHARES / WEIGHT_PARTS);
    };

    for (long long shot = blockIdx.x * WARPS + threadIdx.x / 32; shot < shots; shot += gridDim.x * WARPS) {
        for (int word = lane; word < WORDS; word += 32)
            scratch.lit[word] = syndromes[shot * stride + word] & watched[word];
        int bound = 0;
        const bool kept = cover(predictions + shot * FLIP_WORDS, bound);
        if (lane == 0) left[shot] = !kept, bounds[shot] = bound * WEIGHT_PARTS / SHARES;
        __syncwarp();
    }
}

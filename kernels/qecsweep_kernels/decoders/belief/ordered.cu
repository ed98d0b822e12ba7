// Ordered statistics, a block to a shot. ordered.py has the method and the twin.
//
// A warp handles one column of bits at a time, a word to a lane.

using Word = unsigned long long;

constexpr unsigned ALL = ~0u, NONE = ~0u;
constexpr int WARPS = THREADS / 32;
// A key is a marginal, an error and whether that is a pivot, in 11, 20 and 1 bits.
constexpr unsigned IS_PIVOT = 1;

struct Workspace {
    unsigned columns[CHECKS + 2][WORDS];  // the row operations, the reduced syndrome, and zeros
    unsigned free[WORDS], reduced[WORDS], keys[KEYS];
    // By row: its pivot, and what flipping that adds to the weight. Then the first errors that are no pivots.
    int lists[2 * CHECKS + ORDER];
};

__device__ inline int error_of(unsigned key) { return key >> 1 & 0xfffff; }

__device__ inline void sort(unsigned* keys) {
    for (int run = 2; run <= KEYS; run *= 2)
        for (int step = run / 2; step; step /= 2) {
            __syncthreads();
            for (int pair = threadIdx.x; pair < KEYS / 2; pair += THREADS) {
                const int low = 2 * pair - (pair & (step - 1));
                const unsigned a = keys[low], b = keys[low + step];
                if ((a > b) == !(low & run)) keys[low] = b, keys[low + step] = a;
            }
        }
    __syncthreads();
}

// An error of -1 is none.
__device__ inline unsigned reduced_word(
    const Workspace& work, const int* __restrict__ checks, int error, int word) {
    unsigned bits = 0;
    if (error >= 0)
#pragma unroll 8
        for (int edge = 0; edge < DEGREE; ++edge)
            bits ^= work.columns[checks[size_t(error) * DEGREE + edge]][word];
    return bits;
}

// Each warp tries one of the next errors, and the first that is independent becomes a pivot.
__device__ inline void eliminate(Workspace& work, const int* __restrict__ checks) {
    __shared__ unsigned winners[3];  // used in turn, so that one is cleared while another is read
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    if (threadIdx.x == 0) winners[0] = NONE;
    __syncthreads();
    for (int next = 0, turn = 0; next < ERRORS; turn = (turn + 1) % 3) {
        const int error = next + warp < ERRORS ? error_of(work.keys[next + warp]) : -1;
        for (int word = lane; word < WORDS; word += 32)
            if (const unsigned bits = reduced_word(work, checks, error, word) & work.free[word])
                atomicMin(&winners[turn], unsigned(warp << 26 | (32 * word + __ffs(bits) - 1)));
        if (threadIdx.x == 0) winners[(turn + 1) % 3] = NONE;
        __syncthreads();
        const unsigned winner = winners[turn];
        if (winner == NONE) {
            next += WARPS;
            continue;
        }
        const unsigned row = winner & ((1 << 26) - 1), bit = 1u << row % 32;
        if (warp == winner >> 26) {
            for (int word = lane; word < WORDS; word += 32)
                work.reduced[word] = reduced_word(work, checks, error, word) ^ (word == row / 32 ? bit : 0);
            if (lane == 0)
                work.free[row / 32] ^= bit, work.lists[row] = error, work.keys[next + warp] |= IS_PIVOT;
        }
        __syncthreads();
        for (int first = 32 * warp; first <= CHECKS; first += THREADS) {
            const bool has_bit = first + lane <= CHECKS && work.columns[first + lane][row / 32] & bit;
            for (unsigned left = __ballot_sync(ALL, has_bit); left; left &= left - 1)
                for (int word = lane; word < WORDS; word += 32)
                    work.columns[first + __ffs(left) - 1][word] ^= work.reduced[word];
        }
        __syncthreads();
        next += (winner >> 26) + 1;
    }
}

// The errors that candidate `index` adds: the error at that place in the order, or after those a pair.
__device__ inline int2 candidate(const Workspace& work, int index) {
    if (index < 0) return make_int2(-1, -1);
    if (index < ERRORS) return make_int2(work.keys[index] & IS_PIVOT ? -1 : error_of(work.keys[index]), -1);
    const int first = (index - ERRORS) / (ORDER + !ORDER), second = (index - ERRORS) % (ORDER + !ORDER);
    const int* const others = work.lists + 2 * CHECKS;
    return first < second && others[second] >= 0 ? make_int2(others[first], others[second])
                                                 : make_int2(-1, -1);
}

// The first candidate that lowers the weight most, or -1.
__device__ inline int sweep(Workspace& work, const int* __restrict__ checks, const short* __restrict__ weights) {
    __shared__ Word best;
    const auto rank = [](int change, int index) {
        return Word(unsigned(change) ^ 1u << 31) << 32 | (index + 1);
    };
    int* const changes = work.lists + CHECKS;
    for (int row = threadIdx.x; row < CHECKS; row += THREADS)
        if (!(work.free[row / 32] >> row % 32 & 1))
            changes[row] =
                weights[work.lists[row]] * (work.columns[CHECKS][row / 32] >> row % 32 & 1 ? -1 : 1);
    if (threadIdx.x == 0) {
        best = rank(0, -1);
        for (int found = 0, place = 0; found < ORDER; ++found, ++place) {
            while (place < ERRORS && work.keys[place] & IS_PIVOT) ++place;
            changes[CHECKS + found] = place < ERRORS ? error_of(work.keys[place]) : -1;
        }
    }
    __syncthreads();
    for (int index = threadIdx.x / 32; ORDER && index < ERRORS + ORDER * ORDER; index += WARPS) {
        const int2 added = candidate(work, index);
        if (added.x < 0) continue;
        int change = 0;
        for (int word = threadIdx.x % 32; word < WORDS; word += 32) {
            unsigned bits =
                reduced_word(work, checks, added.x, word) ^ reduced_word(work, checks, added.y, word);
            for (; bits; bits &= bits - 1) change += changes[32 * word + __ffs(bits) - 1];
        }
        for (int step = 16; step; step /= 2) change += __shfl_xor_sync(ALL, change, step);
        change += weights[added.x] + (added.y < 0 ? 0 : weights[added.y]);
        if (change < 0 && threadIdx.x % 32 == 0) atomicMin(&best, rank(change, index));
    }
    __syncthreads();
    return int(unsigned(best)) - 1;
}

extern "C" __global__ void __launch_bounds__(THREADS) ordered(
    const Word* __restrict__ syndromes, long long stride, const short* __restrict__ marginals,
    const short* __restrict__ weights, long long weight_stride, int shots, const int* __restrict__ checks,
    const int* __restrict__ detectors,
    const Word* __restrict__ flips, unsigned* scratch, Word* predictions, bool* unsolved) {
    static_assert(sizeof(Workspace) <= 4 * size_t(WORKSPACE));
#if IN_SHARED
    extern __shared__ unsigned shared[];
    Workspace& work = *reinterpret_cast<Workspace*>(shared);
#else
    Workspace& work = *reinterpret_cast<Workspace*>(scratch + size_t(blockIdx.x) * WORKSPACE);
#endif
    unsigned* const solution = work.columns[CHECKS];
    for (size_t shot = blockIdx.x; shot < shots; shot += gridDim.x) {
        __syncthreads();
        for (int column = threadIdx.x / 32; column < CHECKS + 2; column += WARPS)
            for (int word = threadIdx.x % 32; word < WORDS; word += 32)
                work.columns[column][word] = column < CHECKS && word == column / 32 ? 1u << column % 32 : 0;
        for (int word = threadIdx.x; word < WORDS; word += THREADS) work.free[word] = ALL;
        for (int error = threadIdx.x; error < KEYS; error += THREADS)
            work.keys[error] =
                error < ERRORS ? unsigned(marginals[shot * ERRORS + error] + MAX_MARGINAL) << 21 | error << 1
                               : NONE;
        __syncthreads();
        for (int check = threadIdx.x; check < CHECKS; check += THREADS)
            if (syndromes[shot * stride + detectors[check] / 64] >> detectors[check] % 64 & 1)
                atomicXor(&solution[check / 32], 1u << check % 32);
        sort(work.keys);
        eliminate(work, checks);

        unsigned unexplained = 0;
        for (int word = threadIdx.x; word < WORDS; word += THREADS)
            unexplained |= solution[word] & work.free[word];
        if (__syncthreads_or(unexplained != 0)) {
            unsolved[shot] = true;
            continue;
        }
        const auto predict = [&](int error) {
            for (int word = 0; error >= 0 && word < FLIP_WORDS; ++word)
                atomicXor(&predictions[shot * FLIP_WORDS + word], flips[size_t(error) * FLIP_WORDS + word]);
        };
        const int2 added = candidate(work, sweep(work, checks, weights + shot * weight_stride));
        if (threadIdx.x < 2) predict(threadIdx.x ? added.y : added.x);
        for (int word = threadIdx.x; word < WORDS; word += THREADS) {
            unsigned bits =
                reduced_word(work, checks, added.x, word) ^ reduced_word(work, checks, added.y, word);
            for (bits ^= solution[word]; bits; bits &= bits - 1)
                predict(work.lists[32 * word + __ffs(bits) - 1]);
        }
    }
}

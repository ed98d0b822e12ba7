// The beam search, a block to a shot. search.py has the method and the twin.
//
// Invariant: states and candidates lie in whatever order the threads wrote them, and no result depends on it.
#include "codes.cuh"

using Word = unsigned long long;

constexpr unsigned ALL = ~0u;
constexpr int SLOTS = 32 * SLOT_WORDS, WORDS = SLOT_WORDS + FLIP_WORDS, PLACES = 2 * WIDTH;
constexpr int NEAR_CANDIDATES = 3 * WIDTH, NOTHING = -(1 << 30), IN_RUN = NOTHING, STAYS = RUN, EDGES_AT_ONCE = 2;

struct alignas(8) Candidate {
    int score;
    unsigned tie : TIE_BITS, error : 7, parent : 32 - 7 - TIE_BITS;  // `error` counts from the start of the run
};

struct States {
    Word keys[WIDTH];
    int chances[WIDTH];  // as logarithms
    unsigned bits[WORDS][WIDTH + 1];  // the words of one state lie in different banks
};

struct Beam {
    States states[2];
    // A hash table of the next states. A key is odd, and 0 marks a free place.
    Word keys[PLACES];
    int greatest[PLACES];
    unsigned sums[PLACES];
    Candidate candidates[NEAR_CANDIDATES];
    int scores[WIDTH];
    unsigned short movers[WIDTH], places[WIDTH];
    unsigned terms[SLOTS];  // of the errors that are still to come
    int costs[SLOTS];       // of having flipped the slot's detector
    int bound_costs[SLOTS];  // the same for a bound on a state's moves: the opposite where the run can flip it back
};

// Two sets are used in turn, so that one is cleared while the other is read.
struct Tally {
    int best_stay, best, least_loss, gains, movers, candidates, states;
};

__device__ inline int logarithm(const int* __restrict__ logs, unsigned value) {
    const int zeros = __clz(value);
    return (logs[value << zeros << 1 >> (32 - LOG_BITS)] + (31 - zeros) * LOG_OF_2 + LOG_FINER / 2) / LOG_FINER;
}

__device__ inline unsigned exponential(const int* __restrict__ powers, int below) {
    return powers[min(below >> POWER_SHIFT, POWERS - 1)];
}

// For all lanes of a warp at once. Gives each that wants one its own index.
__device__ inline int allotted(int& count, bool wants) {
    const unsigned wanting = __ballot_sync(ALL, wants), lane = threadIdx.x % 32;
    const int first = lane == 0 && wanting ? atomicAdd(&count, __popc(wanting)) : 0;
    return __shfl_sync(ALL, first, 0) + __popc(wanting & ((1u << lane) - 1));
}

// What the guide wrote is read once and in order, and most of it has left the cache.
__device__ inline void prefetch(const void* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

__device__ inline void raise_to(int& most, int value) {
#if __CUDA_ARCH__ >= 800
    value = __reduce_max_sync(ALL, value);
#else
    for (int step = 16; step; step /= 2) value = max(value, __shfl_xor_sync(ALL, value, step));
#endif
    if (threadIdx.x % 32 == 0) atomicMax(&most, value);
}

extern "C" __global__ void __launch_bounds__(THREADS) search(
    const Word* __restrict__ syndromes, long long stride, int shots, const int* __restrict__ all_priors,
    long long prior_stride, const unsigned short* __restrict__ all_codes, const bool* __restrict__ all_hot,
    const unsigned* __restrict__ all_totals, const int* __restrict__ detectors,
    const int* __restrict__ first_edges, const int* __restrict__ first_errors,
    const int* __restrict__ closed_slots, const int* __restrict__ successors,
    const int* __restrict__ first_occupants, const int* __restrict__ edge_slots,
    const Word* __restrict__ error_keys, const unsigned* __restrict__ flips, const int* __restrict__ logs,
    const int* __restrict__ powers, const unsigned* __restrict__ scored, int steps, int scale, int most_depth,
    int growth, int* taken, Word* scratch, Candidate* all_far_candidates, unsigned* __restrict__ predictions,
    int* __restrict__ outcomes) {
    static_assert(sizeof(Beam) <= BEAM_BYTES);
#if IN_SHARED
    extern __shared__ Word shared[];
    Beam& beam = *reinterpret_cast<Beam*>(shared);
#else
    Beam& beam = *reinterpret_cast<Beam*>(scratch + size_t(blockIdx.x) * (BEAM_BYTES / 8));
#endif
    __shared__ Tally tallies[2];
    __shared__ int bins[3][32], next_shot, run_edges[RUN + 1], run_weights[RUN + 1];
    __shared__ Word run_keys[RUN + 1];
    Candidate* const far_candidates = all_far_candidates + size_t(blockIdx.x) * WIDTH * (RUN + 1);
    const auto candidate = [&](int index) -> Candidate& {
        return index < NEAR_CANDIDATES ? beam.candidates[index] : far_candidates[index];
    };
    const int lane = threadIdx.x % 32, errors = first_errors[steps];
    for (int place = threadIdx.x; place < PLACES; place += THREADS)
        beam.keys[place] = 0, beam.greatest[place] = NOTHING, beam.sums[place] = 0;
    for (int bin = threadIdx.x; bin < 3 * 32; bin += THREADS) bins[bin / 32][bin % 32] = 0;
    if (threadIdx.x == 0) run_keys[STAYS] = run_weights[STAYS] = 0;

    for (int turn = 0, bin_turn = 0;;) {
        __syncthreads();
        if (threadIdx.x == 0) {
            next_shot = atomicAdd(taken, 1);
            tallies[turn] = {NOTHING, NOTHING, NOTHING};
            beam.states[turn].keys[0] = 1, beam.states[turn].chances[0] = 0;
            for (int word = 0; word < WORDS; ++word) beam.states[turn].bits[word][0] = 0;
        }
        __syncthreads();
        const long long shot = next_shot;
        if (shot >= shots) return;
        const unsigned short* const codes = all_codes + shot * first_edges[errors];
        const bool* const hot = all_hot + shot * errors;
        const unsigned* const totals = all_totals + shot * steps;
        for (int slot = threadIdx.x; slot < SLOTS; slot += THREADS)
            beam.terms[slot] = first_occupants[slot] < 0 ? 0 : totals[first_occupants[slot]], beam.bound_costs[slot] = 0;
        __syncthreads();

        int count = 1, depth = most_depth, least_depth = most_depth;
        for (int step = 0, first = 0; step < steps && count; turn ^= 1) {
            const States& now = beam.states[turn];
            States& next = beam.states[turn ^ 1];
            Tally& tally = tallies[turn];
            const int last = first_errors[step + 1], own_slot = closed_slots[step], detector = detectors[step];
            const unsigned is_lit = syndromes[shot * stride + detector / 64] >> detector % 64 & 1;
            int end = min(last, first + RUN);
            for (int from = first; from < end; from += 32)
                if (const unsigned found = __ballot_sync(ALL, from + lane < end && hot[from + lane]))
                    end = from + __ffs(found);
            const bool closes = end == last;
            const int length = end - first;

            if (threadIdx.x < 16) prefetch(codes + min(first_edges[end] + 64 * lane, first_edges[errors]));
            else if (threadIdx.x < 18) prefetch(hot + min(end + 128 * (lane - 15), errors));
            else if (threadIdx.x == 18 && step + 1 < steps) prefetch(totals + max(successors[step + 1], 0));

            // The run's errors leave the future.
            for (int error = threadIdx.x; error <= length; error += THREADS) {
                run_edges[error] = first_edges[first + error];
                if (error == length) break;
                run_weights[error] = all_priors[shot * prior_stride + first + error];
                run_keys[error] = error_keys[first + error] & ~1ull;
            }
            for (int edge = first_edges[first] + threadIdx.x; edge < first_edges[end]; edge += THREADS) {
                atomicSub(&beam.terms[edge_slots[edge]], term_in(codes[edge]));
                beam.bound_costs[edge_slots[edge]] = IN_RUN;
            }
            __syncthreads();
            for (int slot = threadIdx.x; slot < SLOTS; slot += THREADS) {
                const unsigned terms = beam.terms[slot], odds = min(max(terms >> 1, 1u), unsigned(ODDS_ONE));
                const int cost = (LOG_OF_ODDS_ONE - logarithm(logs, odds)) * scale >> SCALE_SHIFT;
                const bool is_closed = closes && slot == own_slot;
                const int own = beam.costs[slot] = is_closed ? 0 : terms & 1 ? -cost : cost;
                const bool is_in_run = beam.bound_costs[slot] == IN_RUN;
                beam.bound_costs[slot] = is_in_run ? -own : own;
                const int gain = now.bits[slot / 32][0] >> slot % 32 & 1 ? own : -own;
                if (is_in_run && gain > 0) atomicAdd(&tally.gains, 2 * gain);
                if (is_closed) beam.terms[slot] = successors[step] < 0 ? 0 : totals[successors[step]];
            }
            if (threadIdx.x == 0) tallies[turn ^ 1] = {NOTHING, NOTHING, NOTHING};
            __syncthreads();

            // No error gains more than if it flipped just the slots where that pays, at the least price of any.
            // The last warps find that price, as they seldom have states.
            for (int from = THREADS - 32 - (threadIdx.x - lane); from < length; from += THREADS) {
                const int error = min(from + lane, length - 1);
                int price = run_weights[error];
                for (int edge = run_edges[error]; edge < run_edges[error + 1]; ++edge) price += abs(beam.costs[edge_slots[edge]]);
                raise_to(tally.least_loss, -price);
            }
            // Scores count from the first state's costs, with which the others share most of their bits.
            for (int from = threadIdx.x - lane; from < count; from += THREADS) {
                const int state = min(from + lane, count - 1);
                int score = now.chances[state], bound = score;
#pragma unroll 4
                for (int word = 0; word < SLOT_WORDS; ++word) {
                    const unsigned bits = now.bits[word][state];
                    for (unsigned left = bits ^ now.bits[word][0]; left; left &= left - 1) {
                        const int bit = __ffs(left) - 1, cost = beam.costs[32 * word + bit];
                        score += bits >> bit & 1 ? -cost : cost;
                        bound += beam.bound_costs[32 * word + bit] * (bits >> bit & 1 ? -1 : 1);
                    }
                }
                const bool is_right = (now.bits[own_slot / 32][state] >> own_slot % 32 & 1) == is_lit;
                const bool is_real = from + lane < count;
                const bool stays = is_real && (is_right || !closes), moves = is_real && !(is_right && closes);
                const int index = allotted(tally.candidates, stays);
                if (is_real) beam.scores[state] = score, next.chances[state] = moves ? bound : NOTHING;  // free till the merge
                if (stays) beam.candidates[index] = {score, unsigned(now.keys[state] >> (64 - TIE_BITS)), STAYS, unsigned(state)};
                raise_to(tally.best_stay, stays ? score : NOTHING);
            }
            __syncthreads();
            int own_best = tally.best_stay;
            for (int from = threadIdx.x - lane; from < count; from += THREADS) {
                const int bound = from + lane < count ? next.chances[from + lane] : NOTHING;
                const bool moves = length && bound != NOTHING && bound + tally.gains + tally.least_loss >= own_best - depth;
                if (const int mover = allotted(tally.movers, moves); moves) beam.movers[mover] = from + lane;
            }
            __syncthreads();
            // A warp takes one error for many states, so it reads that error's tables once.
            const int movers = max(tally.movers, 1), moves = tally.movers * length;
            const int more_errors = THREADS / movers, more_movers = THREADS % movers;
            int next_error = threadIdx.x / movers, mover = threadIdx.x % movers;
            for (int from = threadIdx.x - lane; from < moves; from += THREADS) {
                const unsigned error = min(next_error, length - 1), state = beam.movers[mover];
                int score = beam.scores[state] - run_weights[error];
                for (int edge = run_edges[error], end = run_edges[error + 1]; edge < end; edge += EDGES_AT_ONCE) {
#pragma unroll
                    for (int more = 0; more < EDGES_AT_ONCE; ++more) {  // these loads need not wait for each other
                        const unsigned slot = edge_slots[min(edge + more, end - 1)];
                        const int cost = edge + more < end ? beam.costs[slot] : 0;
                        score += now.bits[slot / 32][state] >> slot % 32 & 1 ? cost : -cost;
                    }
                }
                mover += more_movers, next_error += more_errors;
                if (mover >= movers) mover -= movers, ++next_error;
                // What is so far below any candidate is below the best one too.
                const bool is_kept = from + lane < moves && score >= own_best - depth;
                const int index = allotted(tally.candidates, is_kept);
                if (is_kept) candidate(index) = {score, unsigned((now.keys[state] ^ run_keys[error]) >> (64 - TIE_BITS)), error, state};
                own_best = max(own_best, score);
            }
            raise_to(tally.best, own_best);
            __syncthreads();

            const int candidates = tally.candidates, floor = tally.best - depth;
            const auto rank_of = [&](Candidate own) { return own.score < floor ? -1 : (own.score - floor) << TIE_BITS | int(own.tie); };
            int least_rank = 0;
            if (candidates > WIDTH) {
                for (int shift = 32 - __clz(depth) + TIE_BITS - 5, above = 0;; shift -= 5) {
                    for (int index = threadIdx.x; index < candidates; index += THREADS)
                        if (const unsigned bin = (rank_of(candidate(index)) - least_rank) >> shift; bin < 32)
                            atomicAdd(&bins[bin_turn][bin], 1);
                    if (threadIdx.x < 32) bins[(bin_turn + 1) % 3][lane] = 0;
                    __syncthreads();
                    const int own = bins[bin_turn][lane];
                    bin_turn = (bin_turn + 1) % 3;
                    int from_here = own;
                    for (int step = 1; step < 32; step *= 2)
                        if (const int higher = __shfl_down_sync(ALL, from_here, step); lane + step < 32) from_here += higher;
                    const int full = __popc(__ballot_sync(ALL, above + from_here > WIDTH));
                    if (!full) break;
                    above += __shfl_sync(ALL, from_here - own, full - 1);
                    const bool is_fine = above >= WIDTH - WIDTH / 8 || shift < 5;
                    least_rank += (full - !is_fine) << shift;
                    if (is_fine) break;
                }
            }
            depth -= least_rank >> TIE_BITS;
            least_depth = min(least_depth, depth);
            depth = min(most_depth, max(depth, 0) + growth);

            // Candidates with one key are one state. The first to come builds it.
            for (int index = threadIdx.x; index < candidates; index += THREADS) {
                Candidate own = candidate(index);
                if (rank_of(own) < least_rank) {
                    candidate(index).score = NOTHING;
                    continue;
                }
                const Word key = now.keys[own.parent] ^ run_keys[own.error];
                unsigned place = unsigned(key >> 1) % PLACES;
                Word found;
                while ((found = atomicCAS(&beam.keys[place], 0, key)) && found != key) place = (place + 1) % PLACES;
                const int chance = now.chances[own.parent] - run_weights[own.error];
                atomicMax(&beam.greatest[place], chance);
                reinterpret_cast<int2&>(candidate(index)) = make_int2(chance, place);
                if (found) continue;
                const int state = atomicAdd(&tally.states, 1);
                next.keys[state] = key, beam.places[state] = place;
#pragma unroll 8
                for (int word = 0; word < WORDS; ++word) next.bits[word][state] = now.bits[word][own.parent];
                if (own.error != STAYS) {
                    for (int edge = run_edges[own.error]; edge < run_edges[own.error + 1]; ++edge)
                        next.bits[edge_slots[edge] / 32][state] ^= 1u << edge_slots[edge] % 32;
                    for (int word = 0; word < FLIP_WORDS; ++word)
                        next.bits[SLOT_WORDS + word][state] ^= flips[size_t(first + own.error) * FLIP_WORDS + word];
                }
                if (closes) next.bits[own_slot / 32][state] &= ~(1u << own_slot % 32);
            }
            __syncthreads();
            for (int index = threadIdx.x; index < candidates; index += THREADS)
                if (const int2 own = reinterpret_cast<int2&>(candidate(index)); own.x != NOTHING)
                    atomicAdd(&beam.sums[own.y], exponential(powers, beam.greatest[own.y] - own.x));
            __syncthreads();
            count = tally.states;
            for (int state = threadIdx.x; state < count; state += THREADS) {
                const int place = beam.places[state];
                next.chances[state] = beam.greatest[place] + logarithm(logs, beam.sums[place]) - LOG_OF_POWER_ONE;
                beam.keys[place] = 0, beam.greatest[place] = NOTHING, beam.sums[place] = 0;
            }
            first = end, step += closes;
        }

        // What is left differs only in the observables.
        __syncthreads();
        if (threadIdx.x) continue;
        const States& now = beam.states[turn];
        int best = 0, runner_up = NOTHING;
        for (int state = 1; state < count; ++state)
            if (now.chances[state] > now.chances[best] || (now.chances[state] == now.chances[best] && now.keys[state] < now.keys[best])) best = state;
        const auto differs = [&](int state) {
            unsigned bits = 0;
            for (int word = SLOT_WORDS; word < WORDS; ++word) bits |= (now.bits[word][state] ^ now.bits[word][best]) & scored[word - SLOT_WORDS];
            return bits != 0;
        };
        unsigned others = 0;
        for (int state = 0; state < count; ++state)
            if (differs(state)) runner_up = max(runner_up, now.chances[state]);
        for (int state = 0; state < count; ++state)
            if (differs(state)) others += exponential(powers, runner_up - now.chances[state]);
        for (int word = 0; word < FLIP_WORDS; ++word) predictions[shot * FLIP_WORDS + word] = count ? now.bits[SLOT_WORDS + word][best] : 0;
        outcomes[3 * shot] = count ? now.chances[best] : NOTHING;
        outcomes[3 * shot + 1] = others ? runner_up + logarithm(logs, others) - LOG_OF_POWER_ONE : NOTHING;
        outcomes[3 * shot + 2] = least_depth;
    }
}

// Relay belief propagation. A block decodes two shots at a time, one in each half of its words, and takes
// another from the queue whenever one ends. twin.py does the same on the CPU.
//
// Invariant: the halves never mix, so a shot's answer does not depend on its partner.
#include "checks.cuh"
#include "errors.cuh"

using Word = unsigned long long;

struct Legs {
    int first_iterations, first_memory, legs, iterations, least_memory, memory_span, calm_legs, noisy_legs,
        prior_span;
    int scaling, solutions, slack;
};

// One shot's progress, the same in every thread but for `best`. It is read only where a leg ends.
struct Progress {
    int shot, leg, spent, solutions;
    int phase;            // in the cycle of legs without a solution
    unsigned first_pass;  // of the leg
    unsigned weight, first_class;
    bool unanimous;
    Decisions best;
};

// One of `span` fractions from `least` on, in both halves. Each kind of draw has its own shift and factor.
__device__ inline Pair draw(unsigned salt, int leg, int shift, unsigned factor, int least, int span) {
    unsigned mixed = (salt ^ leg * 0x9e37u) * 0x6f4bu & 0xffff;
    mixed = (mixed ^ mixed >> shift) * factor & 0xffff;
    return both(half_bits(float(least + int(mixed * span >> 16)) / ONE));
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) relay(
    const Word* __restrict__ syndromes, long long stride, const int* __restrict__ queue, int count,
    int* taken, const int* __restrict__ bounds, const Legs* __restrict__ plan,
    const unsigned* __restrict__ words, const int* __restrict__ detectors, const short* __restrict__ priors,
    const unsigned short* __restrict__ salts, const int* __restrict__ weights,
    const unsigned* __restrict__ classes, const Word* __restrict__ flips, const int* __restrict__ numbers,
    int flip_words, Pair* scratch, const short* __restrict__ own_weights, Word* predictions,
    unsigned* corrections, int correction_words, short* marginals, int with_marginals, int* lightest,
    bool* disputed, int* iterations) {
#if IN_SHARED
    extern __shared__ Pair slots[];
#else
    Pair* const slots = scratch + size_t(blockIdx.x) * SLOTS;
#endif
    __shared__ int next_shot[2];
    __shared__ unsigned total_weight, total_class, last_unsolved[2];
    const Legs& legs = *plan;
    const Pair scaling = both(half_bits(float(legs.scaling) / ONE));
    Beliefs beliefs;
    Progress both_shots[2];
    Pair busy = ~0u;
    unsigned pass = 0, low_deadline = 0, high_deadline = 0;

    const auto start_leg = [&](Progress& own, int half, int length) {
        own.first_pass = pass + 1;
        low_deadline = half ? low_deadline : own.first_pass + length;
        high_deadline = half ? own.first_pass + length : high_deadline;
    };

    // `numbers` gives the graph's number of the error at each place.
    const auto weight_of = [&](int shot, int error) {
        return OWN_PRIORS ? own_weights[size_t(shot) * ERRORS + numbers[error]] : weights[error];
    };

    const auto scatter_priors = [&](Pair mask, int shot, int leg, int span) {
        // Volatile, or the compiler would keep these rare loads in registers that the iterations need.
        const volatile short* const true_priors = priors;
        beliefs.for_each([&](int row, int error) {
            const Pair factor = draw(salts[error], leg, 7, 0x5bd1, ONE - span / 2, span);
            const int exact = OWN_PRIORS ? min(max((weight_of(shot, error) + WEIGHT_PARTS / 2) / WEIGHT_PARTS, 1), MAX_PRIOR) : true_priors[error];
            const Pair prior = least(multiply(both(exact), factor), both(MAX_PRIOR));
            beliefs.priors[row] = choose(mask, prior, beliefs.priors[row]);
        });
    };

    // Counts the solution that the shot has reached, and says whether that is enough.
    const auto record = [&](Progress& own, int half) {
        const Decisions found = beliefs.decisions(half);
        ++own.solutions;
        __syncthreads();
        if (threadIdx.x == 0) total_weight = total_class = 0;
        __syncthreads();
        found.for_each([&](int error) {
            atomicAdd(&total_weight, unsigned(weight_of(own.shot, error)));
            if (classes[error]) atomicXor(&total_class, classes[error]);
        });
        __syncthreads();
        if (own.solutions == 1) own.first_class = total_class;
        own.unanimous &= total_class == own.first_class;
        if (total_weight < own.weight) own.weight = total_weight, own.best = found;
        const bool is_light = int(own.weight) - bounds[own.shot] < legs.slack;
        return own.solutions == legs.solutions || (own.unanimous && is_light);
    };

    const auto finish = [&](const Progress& own, int half) {
        if (threadIdx.x == 0)
            lightest[own.shot] = own.weight, disputed[own.shot] = !own.unanimous, iterations[own.shot] = own.spent;
        if (!own.solutions && with_marginals)
            beliefs.for_each([&](int row, int error) {
                const int bits = beliefs.marginals[row] >> 16 * half, size = bits & 0x7fff;
                if (error < ERRORS)
                    marginals[size_t(own.shot) * ERRORS + numbers[error]] = bits & 0x8000 ? -size : size;
            });
        (own.solutions ? own.best : beliefs.decisions(half)).for_each([&](int error) {
            if (correction_words)
                atomicOr(&corrections[size_t(own.shot) * correction_words + numbers[error] / 32], 1u << numbers[error] % 32);
            for (int word = 0; word < flip_words; ++word)
                if (const Word flipped = flips[size_t(error) * flip_words + word])
                    atomicXor(&predictions[size_t(own.shot) * flip_words + word], flipped);
        });
    };

    const auto start = [&](Progress& own, int half) {
        if (threadIdx.x == 0) {
            const int place = atomicAdd(taken, 1);
            next_shot[half] = place < count ? queue[place] : -1;
        }
        __syncthreads();
        own = {next_shot[half], 0, 0, 0, 0, 0, ~0u, 0, true};
        const Pair mask = 0xffffu << 16 * half, memory = both(half_bits(float(legs.first_memory) / ONE));
        if (own.shot < 0) {
            busy &= ~mask;
            return;
        }
        start_leg(own, half, legs.first_iterations);
        const Word* const syndrome = syndromes + own.shot * stride;
#pragma unroll 4
        for (int piece = threadIdx.x; piece < 32 * BUNDLES; piece += THREADS) {
            const int detector = detectors[piece];  // negative where the bundle has no check
            const unsigned lit = detector < 0 ? 0 : syndrome[detector / 64] >> detector % 64 & 1;
            slots[SEEDS + piece] = choose(mask, both(lit << 15 | MAX_MESSAGE), slots[SEEDS + piece]);
        }
        if (OWN_PRIORS) scatter_priors(mask, own.shot, 0, 0);
        beliefs.for_each([&](int row, int) {
            beliefs.marginals[row] = choose(mask, beliefs.priors[row], beliefs.marginals[row]);
            beliefs.memories[row] = choose(mask, memory, beliefs.memories[row]);
        });
    };

    // The tables of errors are padded to whole rows.
    beliefs.for_each([&](int row, int error) {
        beliefs.priors[row] = beliefs.marginals[row] = both(priors[error]);
        beliefs.memories[row] = 0;
    });
    for (int slot = threadIdx.x; slot < SLOTS; slot += THREADS) slots[slot] = 0;
    if (threadIdx.x < 2) last_unsolved[threadIdx.x] = 0;
#pragma unroll 1
    for (int half = 0; half < 2; ++half) start(both_shots[half], half);
    for (Pair ended = ~0u; busy;) {
        ++pass;
        beliefs.update(slots, ~ended);
        __syncthreads();
        const Pair unsatisfied = update_checks(slots, words, scaling, threadIdx.x);
        if (unsatisfied & 0x8000) last_unsolved[0] = pass;
        if (unsatisfied >> 31) last_unsolved[1] = pass;
        __syncthreads();
        const Pair solved = halves(last_unsolved[0] != pass, last_unsolved[1] != pass);
        ended = busy & (solved | halves(pass == low_deadline, pass == high_deadline));
        // Rolled, so that their progress takes no registers.
#pragma unroll 1
        for (int half = 0; ended && half < 2; ++half) {
            Progress& own = both_shots[half];
            const Pair mask = 0xffffu << 16 * half;
            if (!(ended & mask)) continue;
            own.spent += pass - own.first_pass;
            const bool is_over = (solved & mask && record(own, half)) || own.leg == legs.legs;
            const bool was_noisy = own.phase >= legs.calm_legs;
            const int cycle = legs.calm_legs + legs.noisy_legs;
            own.phase = solved & mask || is_over || own.phase + 1 == cycle ? 0 : own.phase + 1;
            if (own.phase >= legs.calm_legs)
                scatter_priors(mask, own.shot, own.leg + 1, legs.prior_span * (cycle - own.phase) / legs.noisy_legs);
            else if (was_noisy) scatter_priors(mask, own.shot, 0, 0);
            if (is_over) {
                finish(own, half);
                start(own, half);
            } else {
                const int leg = ++own.leg;
                start_leg(own, half, legs.iterations);
                beliefs.for_each([&](int row, int error) {
                    const Pair memory =
                        draw(salts[error], leg, 8, 0x9d2d, legs.least_memory, legs.memory_span);
                    beliefs.memories[row] = choose(mask, memory, beliefs.memories[row]);
                });
            }
        }
    }
}

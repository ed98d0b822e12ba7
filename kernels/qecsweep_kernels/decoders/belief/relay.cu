// Relay belief propagation. A team of blocks decodes two shots at a time, one in each half of its words, and
// takes another from the queue whenever one ends. twin.py does the same on the CPU.
//
// Invariant: the halves never mix, so a shot's answer does not depend on its partner.
#include "checks.cuh"
#include "errors.cuh"
#include "joining.cuh"

struct Legs {
    int first_iterations, first_memory, legs, iterations, least_memory, memory_span, calm_legs, noisy_legs,
        prior_span;
    int scaling, solutions, slack, joins, shortest_rival;
};

// One shot's progress, the same in every thread but for its sets. It is read only where a leg ends.
struct Progress {
    int shot, leg, spent, solutions;
    int phase;            // in the cycle of legs without a solution
    unsigned first_pass;  // of the leg
    unsigned weight;
    bool disputed, has_draft;
    Decisions draft;  // the legs since the last solution, joined
    Decisions best;   // all solutions, joined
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
    const int* __restrict__ check_detectors, const unsigned* __restrict__ all_words,
    const int* __restrict__ detectors, const int* __restrict__ all_partners, const short* __restrict__ priors,
    const unsigned short* __restrict__ salts, const int* __restrict__ weights,
    const unsigned* __restrict__ classes, const Word* __restrict__ flips, const int* __restrict__ checks,
    const int* __restrict__ numbers, int flip_words, Pair* scratch, Patches* all_patches, Word* boxes,
    const int* __restrict__ own_priors, int scale, Word* predictions, unsigned* corrections, int correction_words,
    short* marginals, int with_marginals, int* lightest, bool* disputed, int* iterations) {
    Team team(boxes);
#if IN_SHARED
    extern __shared__ Pair slots[];
#else
    Pair* const slots = scratch + size_t(blockIdx.x) * SLOTS;
#endif
    __shared__ unsigned last_unsolved[2];
    const unsigned* const words = all_words + team.rank * BLOCK_WORDS;
    const int* const partners = all_partners + team.rank * PARTNERS * PIECES;
    // The tables of errors have whole rows for each block. An empty place has the number -1.
    const auto place = [&](int error) { return team.rank * ROWS * THREADS + error; };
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

    // As `relay_weights` in graph.py.
    const auto weight_of = [&](int shot, int error) {
        if (!OWN_PRIORS) return weights[place(error)];
        const int prior = own_priors[size_t(shot) * ALL_ERRORS + max(numbers[place(error)], 0)];
        return max(min(max(prior, 0), (MAX_WEIGHT << SCALE_SHIFT) / scale) * scale >> SCALE_SHIFT, 1);
    };

    const auto is_lit = [&](int shot, int detector) { return unsigned(syndromes[shot * stride + detector / 64] >> detector % 64 & 1); };

    const auto scatter_priors = [&](Pair mask, int shot, int leg, int span) {
        // Volatile, or the compiler would keep these rare loads in registers that the iterations need.
        const volatile short* const true_priors = priors;
        beliefs.for_each([&](int row, int error) {
            const Pair factor = draw(salts[place(error)], leg, 7, 0x5bd1, ONE - span / 2, span);
            const int exact = OWN_PRIORS ? min(max((weight_of(shot, error) + WEIGHT_PARTS / 2) / WEIGHT_PARTS, 1), MAX_PRIOR) : true_priors[place(error)];
            const Pair prior = least(multiply(both(exact), factor), both(MAX_PRIOR));
            beliefs.priors[row] = choose(mask, prior, beliefs.priors[row]);
        });
    };

    // Joins the leg's errors to the draft, and a draft that is a solution to the best. Says if it was one.
    const auto end_leg = [&](Progress& own, int half, bool is_solved) {
        Decisions last = beliefs.decisions(half);
        Decisions(last).for_each([&](int error) {
            if (numbers[place(error)] < 0) last.flip(error);
        });
        Patches& patches = PATCHES_IN_SHARED ? *reinterpret_cast<Patches*>(slots + SLOTS) : all_patches[team.index];
#pragma unroll 1
        for (int into_best = 0; into_best < 2; ++into_best) {  // a loop, so that the join's code is there once
            Decisions& kept = into_best ? own.best : own.draft;
            if (into_best ? own.solutions : own.has_draft) {
                const unsigned outcome = join(
                    team, patches, kept, last, is_solved ? 0 : UNSOLVED, legs.joins, legs.shortest_rival,
                    checks + size_t(place(0)) * DEGREE, classes + place(0),
                    [&](int check) { return is_lit(own.shot, check_detectors[check]); },
                    [&](int error) { return weight_of(own.shot, error); });
                is_solved = !(outcome & UNSOLVED);
                own.disputed |= into_best && outcome & DISPUTED;
            } else kept = last;
            own.has_draft = legs.joins && !is_solved;
            if (!is_solved) return false;
            last = kept;
        }
        unsigned weight = 0;
        own.best.for_each([&](int error) { weight += weight_of(own.shot, error); });
        own.weight = team.sum(weight), ++own.solutions;
        return true;
    };

    const auto finish = [&](const Progress& own, int half) {
        if (threadIdx.x == 0 && team.rank == 0)
            lightest[own.shot] = own.weight, disputed[own.shot] = own.disputed, iterations[own.shot] = own.spent;
        if (!own.solutions && with_marginals)
            beliefs.for_each([&](int row, int error) {
                const int bits = beliefs.marginals[row] >> 16 * half, size = bits & 0x7fff, number = numbers[place(error)];
                if (number >= 0) marginals[size_t(own.shot) * ALL_ERRORS + number] = bits & 0x8000 ? -size : size;
            });
        (own.solutions ? own.best : own.draft).for_each([&](int error) {
            const int number = numbers[place(error)];
            if (correction_words) atomicOr(&corrections[size_t(own.shot) * correction_words + number / 32], 1u << number % 32);
            for (int word = 0; word < flip_words; ++word)
                if (const Word flipped = flips[size_t(place(error)) * flip_words + word])
                    atomicXor(&predictions[size_t(own.shot) * flip_words + word], flipped);
        });
    };

    const auto start = [&](Progress& own, int half) {
        const int next = team.any_bits(threadIdx.x == 0 && team.rank == 0 ? atomicAdd(taken, 1) : 0);
        own = {next < count ? queue[next] : -1, 0, 0, 0, 0, 0, ~0u};
        const Pair mask = 0xffffu << 16 * half, memory = both(half_bits(float(legs.first_memory) / ONE));
        if (own.shot < 0) {
            busy &= ~mask;
            return;
        }
        start_leg(own, half, legs.first_iterations);
#pragma unroll 4
        for (int piece = threadIdx.x; piece < PIECES; piece += THREADS) {
            const int detector = detectors[team.rank * PIECES + piece];  // negative where the bundle has no check
            const unsigned lit = detector < 0 ? 0 : is_lit(own.shot, detector);
            slots[SEEDS + piece] = choose(mask, both(lit << 15 | MAX_MESSAGE), slots[SEEDS + piece]);
        }
        if (OWN_PRIORS) scatter_priors(mask, own.shot, 0, 0);
        beliefs.for_each([&](int row, int) {
            beliefs.marginals[row] = choose(mask, beliefs.priors[row], beliefs.marginals[row]);
            beliefs.memories[row] = choose(mask, memory, beliefs.memories[row]);
        });
    };

    beliefs.for_each([&](int row, int error) {
        beliefs.priors[row] = beliefs.marginals[row] = both(priors[place(error)]);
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
        const Pair unsatisfied = update_checks(slots, words, scaling, team, partners, pass);
        if (unsatisfied & 0x8000) last_unsolved[0] = pass;
        if (unsatisfied >> 31) last_unsolved[1] = pass;
        __syncthreads();
        const Pair solved = ~team.over_blocks(halves(last_unsolved[0] == pass, last_unsolved[1] == pass), Either{});
        ended = busy & (solved | halves(pass == low_deadline, pass == high_deadline));
        // Rolled, so that their progress takes no registers.
#pragma unroll 1
        for (int half = 0; ended && half < 2; ++half) {
            Progress& own = both_shots[half];
            const Pair mask = 0xffffu << 16 * half;
            if (!(ended & mask)) continue;
            own.spent += pass - own.first_pass;
            const bool is_solved = end_leg(own, half, solved & mask);
            const bool is_light = is_solved && !own.disputed && int(own.weight) - bounds[own.shot] < legs.slack;
            const bool is_over = is_light || own.solutions == legs.solutions || own.leg == legs.legs;
            const bool was_noisy = own.phase >= legs.calm_legs;
            const int cycle = legs.calm_legs + legs.noisy_legs;
            own.phase = is_solved || is_over || own.phase + 1 == cycle ? 0 : own.phase + 1;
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
                        draw(salts[place(error)], leg, 8, 0x9d2d, legs.least_memory, legs.memory_span);
                    beliefs.memories[row] = choose(mask, memory, beliefs.memories[row]);
                });
            }
        }
    }
}

// The guide of a search, a block to a shot. guide.py has the method and the twin.
//
// Invariant: each float comes from the same rounded operations as in the twin, and sums over a check are of
// integers. So no result depends on the device, or on the order of the threads.

#include "codes.cuh"

using Word = unsigned long long;
#if SUMS_IN_SHARED
using Check = unsigned short;
#else
using Check = int;
#endif

__device__ inline float times(float a, float b) { return __fmul_rn(a, b); }
__device__ inline float plus(float a, float b) { return __fadd_rn(a, b); }
__device__ inline float over(float a, float b) { return __fdiv_rn(a, b); }

// Rounded to the nearest, as by __frcp_rn, but without its test for numbers near the ends of the range.
__device__ inline float inverse(float a) {
#ifdef __CUDA_ARCH__
    float rough;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(a));
    return __fmaf_rn(rough, __fmaf_rn(-a, rough, 1), rough);
#else
    return 1 / a;
#endif
}

__device__ inline float bounded(float ratio) { return fminf(fmaxf(ratio, LEAST_RATIO), 1 / LEAST_RATIO); }

__device__ inline unsigned term_of(float chance) {
    const float lesser = fminf(chance, plus(1, -chance));
    return unsigned(times(times(lesser, inverse(plus(1, -lesser))), ODDS_ONE)) << 1 | (chance > 0.5f);
}

// Of the less likely parity of a sum of terms.
__device__ inline float odds_in(unsigned terms) {
    return times(float(min(max(terms >> 1, 1u), unsigned(ODDS_ONE))), 1.0f / ODDS_ONE);
}

__device__ inline unsigned short code_of(unsigned term) {
    const int shift = max(32 - __clz(term >> 1) - CODE_DIGITS, 0);
    return (shift << CODE_DIGITS | term >> 1 >> shift) << 1 | (term & 1);
}

extern "C" __global__ void __launch_bounds__(THREADS) guide(
    const Word* __restrict__ syndromes, long long stride, int shots, const float* __restrict__ all_priors,
    const unsigned* __restrict__ all_links, int own_priors, const int* __restrict__ detectors,
    const int* __restrict__ first_edges, const int2* __restrict__ edge_lists,
    const Check* __restrict__ edge_checks, const int2* __restrict__ error_lists,
    const int2* __restrict__ of_errors, int checks, int halves, int half_edges, int errors, int num_links,
    int iterations, float trust, float hot_chance, float* scratch, unsigned short* __restrict__ all_codes,
    bool* __restrict__ all_hot, unsigned* __restrict__ all_totals) {
    float* const chances = scratch + size_t(blockIdx.x) * (half_edges + 3 * halves + 2 * checks);
    float *const odds = chances + half_edges, *const heard = odds + halves;
    // What is read at random goes to shared memory, as far as it fits.
    extern __shared__ unsigned shared[];
    unsigned* const both_sums = SUMS_IN_SHARED ? shared : reinterpret_cast<unsigned*>(heard + 2 * halves);
    float* const ratios = RATIOS_IN_SHARED ? reinterpret_cast<float*>(shared + 2 * checks) : heard + halves;
    for (long long shot = blockIdx.x; shot < shots; shot += gridDim.x) {
        unsigned *sums = both_sums, *earlier = both_sums + checks;
        const float* const priors = all_priors + shot * own_priors * errors;
        const unsigned* const links = all_links + shot * own_priors * num_links;
        const auto start_sums = [&] {
            for (int check = threadIdx.x; check < checks; check += THREADS)
                sums[check] = syndromes[shot * stride + detectors[check] / 64] >> detectors[check] % 64 & 1;
        };
        for (int half = threadIdx.x; half < halves; half += THREADS) heard[half] = ratios[half] = 1;
        start_sums();
        __syncthreads();
        for (int iteration = 0;; ++iteration) {
            for (int half = threadIdx.x; half < halves - 1; half += THREADS) {
                const int2 list = error_lists[half], edges = edge_lists[half];
                float sum = 0;
#pragma unroll 4
                for (int entry = 0; entry < list.y; ++entry) {
                    const unsigned link = links[list.x + 32 * entry];
                    sum = plus(sum, times(__uint_as_float(link >> HALF_BITS << (HALF_BITS - 1)), ratios[link % (1 << HALF_BITS)]));
                }
                odds[half] = sum;
                const float belief = times(sum, heard[half]);
                for (int edge = edges.x; edge < edges.x + 32 * edges.y; edge += 32) {
                    const int check = edge_checks[edge];
                    float yes = belief, no = 1, before = 0;
                    if (iteration) {
                        const unsigned others = earlier[check] - term_of(before = chances[edge]);
                        if (others & 1) yes = times(yes, odds_in(others));
                        else no = odds_in(others);
                    }
                    float chance = fminf(times(yes, inverse(plus(yes, no))), 1);
                    if (iteration) chance = plus(times(DAMPING, before), times(1 - DAMPING, chance));
                    chances[edge] = chance = fmaxf(chance, LEAST_RATIO);
                    atomicAdd(&sums[check], term_of(chance));
                }
            }
            __syncthreads();
            unsigned* const full = sums;
            sums = earlier, earlier = full;
            start_sums();
            for (int half = threadIdx.x; iteration < iterations && half < halves - 1; half += THREADS) {
                const int2 edges = edge_lists[half];
                float ratio = 1;
                for (int edge = edges.x; edge < edges.x + 32 * edges.y; edge += 32) {
                    const unsigned others = earlier[edge_checks[edge]] - term_of(chances[edge]);
                    const float if_even = odds_in(others), if_odd = inverse(if_even);
                    ratio = bounded(times(ratio, others & 1 ? if_odd : if_even));
                }
                const float others = fminf(odds[half], 1);
                heard[half] = ratio;
                ratios[half] = bounded(over(plus(ratio, others), plus(1, times(ratio, others))));
            }
            __syncthreads();
            if (iteration == iterations) break;
        }

        unsigned short* const codes = all_codes + shot * first_edges[errors];
        for (int from = 0; from < errors; from += THREADS) {
            __syncwarp();  // or lanes whose errors have few edges would run ahead, each by itself
            const int error = from + threadIdx.x;
            if (error >= errors) continue;
            const int2 pair = of_errors[error], first = edge_lists[pair.x], second = edge_lists[pair.y];
            const float prior = priors[error], rest = times(plus(1, -trust), over(prior, plus(1, prior)));
            const auto share_of = [&](int half, int other) {
                return fmaxf(times(trust, over(times(prior, ratios[other]), odds[half])), LEAST_RATIO);
            };
            const float first_share = share_of(pair.x, pair.y), second_share = share_of(second.y ? pair.y : pair.x, pair.x);
            unsigned short* const own_codes = codes + first_edges[error];
            bool is_hot = false;
#pragma unroll 2
            for (int rank = 0; rank < first.y + second.y; ++rank) {
                const int edge = rank < first.y ? first.x + 32 * rank : second.x + 32 * (rank - first.y);
                const float chance = plus(times(rank < first.y ? first_share : second_share, chances[edge]), rest);
                const unsigned short code = own_codes[rank] = code_of(term_of(fminf(chance, 1)));
                atomicAdd(&sums[edge_checks[edge]], term_in(code));
                is_hot |= chance >= hot_chance;
            }
            all_hot[shot * errors + error] = is_hot;
        }
        __syncthreads();
        for (int check = threadIdx.x; check < checks; check += THREADS) all_totals[shot * checks + check] = sums[check];
        __syncthreads();
    }
}

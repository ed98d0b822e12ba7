// The guide of a search, a block to a shot. guide.py has the method and the twin.
//
// Invariant: each float comes from the same rounded operations as in the twin, and sums over a check are of
// integers. So no result depends on the device, or on the order of the threads.

#include "codes.cuh"

using Word = unsigned long long;

__device__ inline float times(float a, float b) { return __fmul_rn(a, b); }
__device__ inline float plus(float a, float b) { return __fadd_rn(a, b); }
__device__ inline float over(float a, float b) { return __fdiv_rn(a, b); }
__device__ inline float bounded(float ratio) { return fminf(fmaxf(ratio, LEAST_RATIO), 1 / LEAST_RATIO); }

__device__ inline unsigned term_of(float chance) {
    const float lesser = fminf(chance, plus(1, -chance));
    return unsigned(times(over(lesser, plus(1, -lesser)), ODDS_ONE)) << 1 | (chance > 0.5f);
}

// What a check says of one of its halves, given the sum of the others' terms.
__device__ inline float ratio_from(unsigned others) {
    const float odds = times(float(min(max(others >> 1, 1u), unsigned(ODDS_ONE))), 1.0f / ODDS_ONE);
    return others & 1 ? over(1, odds) : odds;
}

__device__ inline unsigned short code_of(unsigned term) {
    const int shift = max(32 - __clz(term >> 1) - CODE_DIGITS, 0);
    return (shift << CODE_DIGITS | term >> 1 >> shift) << 1 | (term & 1);
}

extern "C" __global__ void __launch_bounds__(THREADS) guide(
    const Word* __restrict__ syndromes, long long stride, int shots, const int* __restrict__ priors,
    long long prior_stride, const int* __restrict__ detectors, const int* __restrict__ first_edges,
    const int2* __restrict__ edge_lists, const int* __restrict__ edge_checks,
    const int2* __restrict__ error_lists, const int2* __restrict__ members,
    const int2* __restrict__ of_errors, const float* __restrict__ odds_by_weight, int last_weight, int checks,
    int halves, int half_edges, int errors, int iterations, float trust, float hot_chance, float* scratch,
    unsigned short* __restrict__ all_codes, bool* __restrict__ all_hot, unsigned* __restrict__ all_totals) {
    float* const chances = scratch + size_t(blockIdx.x) * (half_edges + 3 * halves + 2 * checks);
    float *const odds = chances + half_edges, *const heard = odds + halves, *const ratios = heard + halves;
#if IN_SHARED
    extern __shared__ unsigned both_sums[];
#else
    unsigned* const both_sums = reinterpret_cast<unsigned*>(ratios + halves);
#endif
    for (long long shot = blockIdx.x; shot < shots; shot += gridDim.x) {
        unsigned *sums = both_sums, *earlier = both_sums + checks;
        const auto odds_of = [&](int error) {
            return odds_by_weight[min(priors[shot * prior_stride + error] >> WEIGHT_SHIFT, last_weight)];
        };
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
                for (int entry = 0; entry < list.y; ++entry) {
                    const int2 member = members[list.x + 32 * entry];
                    sum = plus(sum, times(odds_of(member.x), ratios[member.y]));
                }
                odds[half] = sum;
                const float belief = times(sum, heard[half]);
                for (int edge = edges.x; edge < edges.x + 32 * edges.y; edge += 32) {
                    const int check = edge_checks[edge];
                    const float own = iteration ? ratio_from(earlier[check] - term_of(chances[edge])) : 1;
                    float chance = over(belief, plus(belief, own));
                    if (iteration) chance = plus(times(DAMPING, chances[edge]), times(1 - DAMPING, chance));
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
                for (int edge = edges.x; edge < edges.x + 32 * edges.y; edge += 32)
                    ratio = bounded(times(ratio, ratio_from(earlier[edge_checks[edge]] - term_of(chances[edge]))));
                const float others = fminf(odds[half], 1);
                heard[half] = ratio;
                ratios[half] = bounded(over(plus(ratio, others), plus(1, times(ratio, others))));
            }
            __syncthreads();
            if (iteration == iterations) break;
        }

        unsigned short* const codes = all_codes + shot * first_edges[errors];
        for (int error = threadIdx.x; error < errors; error += THREADS) {
            const int2 pair = of_errors[error];
            const float prior = odds_of(error), rest = times(plus(1, -trust), over(prior, plus(1, prior)));
            bool is_hot = false;
            for (int side = 0, place = first_edges[error]; side < 2; ++side) {
                const int half = side ? pair.y : pair.x;
                const int2 edges = edge_lists[half];
                if (!edges.y) break;
                const float share = times(trust, over(times(prior, ratios[side ? pair.x : pair.y]), odds[half]));
                for (int edge = edges.x; edge < edges.x + 32 * edges.y; edge += 32) {
                    const float chance = plus(times(fmaxf(share, LEAST_RATIO), chances[edge]), rest);
                    const unsigned short code = codes[place++] = code_of(term_of(fminf(chance, 1)));
                    atomicAdd(&sums[edge_checks[edge]], term_in(code));
                    is_hot |= chance >= hot_chance;
                }
            }
            all_hot[shot * errors + error] = is_hot;
        }
        __syncthreads();
        for (int check = threadIdx.x; check < checks; check += THREADS) all_totals[shot * checks + check] = sums[check];
        __syncthreads();
    }
}

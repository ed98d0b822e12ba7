// Lowers each shot's priors by the causes that hold in it, a warp to a shot. priors.py has the twin.

using Word = unsigned long long;

extern "C" __global__ void lower(
    const Word* __restrict__ holds, long long stride, int words, long long shots, const int* __restrict__ starts,
    const int* __restrict__ errors, const int* __restrict__ weights, int* priors, long long num_errors) {
    const long long shot = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
    if (shot >= shots) return;
    for (int word = threadIdx.x % 32; word < words; word += 32)
        for (Word left = holds[shot * stride + word]; left; left &= left - 1) {
            const int cause = 64 * word + __ffsll(left) - 1;
            for (int entry = starts[cause]; entry < starts[cause + 1]; ++entry)
                atomicMin(&priors[shot * num_errors + errors[entry]], weights[entry]);
        }
}

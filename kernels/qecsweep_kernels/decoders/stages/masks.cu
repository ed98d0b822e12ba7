// Counts the bits of each row that a mask covers, a thread to a row.
using Word = unsigned long long;

extern "C" __global__ void count_masked(const Word* __restrict__ rows, long long stride, long long shots,
                                        const Word* __restrict__ mask, int words, int* __restrict__ counts) {
    const long long shot = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (shot >= shots) return;
    int count = 0;
    for (int word = 0; word < words; ++word) count += __popcll(rows[shot * stride + word] & mask[word]);
    counts[shot] = count;
}

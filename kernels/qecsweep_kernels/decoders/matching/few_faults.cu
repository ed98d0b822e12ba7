// Marks the rows in which no mask covers more fired detectors than its limit.
typedef unsigned long long Word;

extern "C" __global__ void mark_sparse(const Word* __restrict__ rows, long long row_stride, long long count,
                                       const Word* __restrict__ masks, int words,
                                       const long long* __restrict__ limits, int num_masks,
                                       bool* __restrict__ is_sparse) {
    const long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    const Word* row = rows + index * row_stride;
    bool fits = true;
    for (int mask = 0; mask < num_masks; ++mask) {
        long long left = limits[mask];
        for (int word = 0; word < words && fits; ++word) {
            left -= __popcll(row[word] & masks[(long long)mask * words + word]);
            fits = left >= 0;
        }
    }
    is_sparse[index] = fits;
}

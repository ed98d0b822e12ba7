// Adds the number of flags that are set to `total`.

extern "C" __global__ void count_true(
    const unsigned char* __restrict__ flags, long long size, unsigned long long* total) {
    const long long stride = (long long)gridDim.x * blockDim.x;
    unsigned long long count = 0;
#pragma unroll 8
    for (long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x; index < size; index += stride) {
        count += flags[index] != 0;
    }
    if (count) atomicAdd(total, count);
}

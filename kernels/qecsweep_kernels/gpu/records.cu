// Adds the faults and coins of each kept shot to its row of records.
#include "noise.cuh"

extern "C" __global__ void __launch_bounds__(256) write_rows(CoreTables core, NoiseTables noise, Batch batch) {
    const u32 row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= batch.shots || !batch.kept[row]) return;
    draw_noise<true>(core, noise, batch, row, [&](int effect) { add_tail(core, batch, row, effect); });
}

// Draws the faults and coins of shots again, once it is known which are kept.
#include "noise.cuh"

// The signature's layout is read at run time, so that one build serves every circuit.
template <bool FOR_ROW>
__device__ __forceinline__ void redraw(
    const CoreTables& core, const NoiseTables& noise, const Batch& batch, QueuedShot queued,
    int signature_words, int* events) {
    const bool has_two_words = core.first_result_word - core.first_filter_word == 2;
    u64 filter[2] = {0, 0};
    const auto add = [&](int effect) {
        if (FOR_ROW) add_to_record(core, batch, queued.row(), effect);
        if (!noise.closing_shift) return;
        const u64* words = core.signatures + i64(effect) * signature_words + core.first_filter_word;
        filter[0] ^= words[0];
        if (has_two_words) filter[1] ^= words[1];
    };
    const auto filter_hash = [&] { return has_two_words ? mixed<2>(filter) : mixed<1>(filter); };
    draw_noise<FOR_ROW>(core, noise, batch, queued, add, filter_hash, events);
}

// With `keeps_all`, there was nothing to decide, and no other kernel has seen these shots.
extern "C" __global__ void __launch_bounds__(256) write_rows(
    CoreTables core, NoiseTables noise, Batch batch, Queue queue, int signature_words, int keeps_all) {
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= queue.size()) return;
    const QueuedShot queued = queue.shots[index];
    if (keeps_all) batch.kept[queued.row()] = 1;
    else if (!batch.kept[queued.row()]) return;
    redraw<true>(core, noise, batch, queued, signature_words, nullptr);
}

// For shots that have exactly `faults` events each.
extern "C" __global__ void __launch_bounds__(256) write_events(
    CoreTables core, NoiseTables noise, Batch batch, const u32* rows, u32 num_rows, int signature_words,
    int faults, int* events) {
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < num_rows)
        redraw<false>(
            core, noise, batch, {2 * rows[index] + 1}, signature_words, events + i64(index) * faults);
}

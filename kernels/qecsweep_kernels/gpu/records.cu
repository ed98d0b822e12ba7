// Adds the faults and coins of each kept shot to its row of records.
#include "noise.cuh"

// With `keeps_all`, there was nothing to decide, and no other kernel has seen these shots.
extern "C" __global__ void __launch_bounds__(256)
write_rows(CoreTables core, NoiseTables noise, Batch batch, Queue queue, int head_words, int keeps_all) {
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= queue.size()) return;
    const Ticket ticket = queue.tickets[index];
    if (keeps_all) batch.kept[ticket.row()] = 1;
    else if (!batch.kept[ticket.row()]) return;

    const bool has_two_words = core.first_result_word - core.first_filter_word == 2;
    u64 filter[2] = {0, 0};
    const auto add = [&](int effect) {
        add_tail(core, batch, ticket.row(), effect);
        if (!noise.closing_shift) return;
        const u64* words = core.heads + i64(effect) * head_words + core.first_filter_word;
        filter[0] ^= words[0];
        if (has_two_words) filter[1] ^= words[1];
    };
    draw_noise<true>(core, noise, batch, ticket, add, [&] { return has_two_words ? mixed<2>(filter) : mixed<1>(filter); });
}

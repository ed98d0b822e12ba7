// A move's proposal, as proposal.py describes it. A warp makes one set, and its row of detectors and
// observables.
#include "../../sampler/gpu/draws.cuh"

__device__ __forceinline__ u64 draw_of(uint4 block) { return min(u64(block.x) << 32 | block.y, ~1ull); }

// Entry n of `survival` is the chance of more than n, and its last entry is 0.
__device__ int count_drawn(u64 draw, const u64* survival, int length) {
    int low = 0, high = length - 1;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (draw < survival[middle]) low = middle + 1;
        else high = middle;
    }
    return low;
}

extern "C" __global__ void propose(
    const u64* cuts, const int* picks, const int* sites, const int* record_starts, const int* record_words,
    const u64* record_masks, const int* detector_starts, const int* detectors, const int* neighbour_starts,
    const int* neighbours, const u64* neighbour_cuts, u64 bucket_shift, u64 key, u64 first_set,
    i64 first_move, u64 dropped, u64 hopping, const u64* survival, u64* faults, int* sizes, const i64* slots,
    const i64* chosen, u64* rows, i64 survival_length, i64 tries, i64 num_slots, i64 capacity, i64 num_rows,
    i64 row_words) {
    const i64 job = i64(blockIdx.x) * (blockDim.x / 32) + threadIdx.x / 32;
    if (job >= num_rows) return;
    const int lane = threadIdx.x % 32;
    const i64 index = chosen[job / tries], move = first_move + job % tries;
    const u64 number = first_set + index;
    const auto block_at = [&](int block) { return philox(key, u32(number), u32(number >> 32), move, block); };
    const i64 current = num_slots * index + slots[index];
    const i64 proposed = num_slots * index + (slots[index] + 1 + job % tries) % num_slots;
    const u64* old_set = faults + current * capacity;
    u64 *new_set = faults + proposed * capacity, *row = rows + job * row_words;

    const auto hopped = [&](u64 fault, int place) {
        const int event = u32(fault), first = detector_starts[event],
                  count = detector_starts[event + 1] - first;
        if (!count) return fault;
        const uint4 block = block_at(3 * place + 2);
        int entry = neighbour_starts[detectors[first + (u64(block.z) * count >> 32)]];
        while (draw_of(block) >= neighbour_cuts[entry]) ++entry;
        return neighbours[entry] == event ? fault : fault >> 33 << 33 | u32(neighbours[entry]);
    };

    int size = 0;
    for (int first = 0, old_size = sizes[current]; first < old_size; first += 32) {
        const int place = first + lane;
        const uint4 block = block_at(3 * place + 1);
        const bool stays = place < old_size && draw_of(block) >= dropped;
        const u32 staying = __ballot_sync(WHOLE_WARP, stays);
        if (stays)
            new_set[size + __popc(staying & ((1u << lane) - 1))] =
                u64(block.z) << 32 < hopping ? hopped(old_set[place], place) : old_set[place];
        size += __popc(staying);
    }
    const int num_fresh =
        min(count_drawn(draw_of(block_at(0)), survival, survival_length), int(capacity) - size);
    for (int fresh = lane; fresh < num_fresh; fresh += 32) {
        const uint4 block = block_at(3 * fresh + 3);
        const u64 draw = draw_of(block), bucket = draw >> bucket_shift;
        new_set[size + fresh] = u64(block.z) << 33 | u32(picks[2 * bucket + (draw >= cuts[bucket])]);
    }
    size += num_fresh;
    if (lane == 0) sizes[proposed] = size;
    for (int word = lane; word < row_words; word += 32) row[word] = 0;
    __syncwarp();

    const auto apply = [&](int record) {
        for (int entry = record_starts[record]; entry < record_starts[record + 1]; ++entry)
            atomicXor(row + record_words[entry], record_masks[entry]);
    };
    if (lane == 0) apply(0);
    for (int place = lane; place < size; place += 32) {
        const u64 fault = new_set[place];
        const int site = sites[u32(fault)];
        bool acts = true;
        for (int other = 0; site && other < size; ++other)
            acts &= new_set[other] >= fault || sites[u32(new_set[other])] != site;
        if (acts) apply(u32(fault) + 1);
    }
}

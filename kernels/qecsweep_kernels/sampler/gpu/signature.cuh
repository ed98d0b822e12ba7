// A shot's signature, laid out as tables/packed.py says, and the end of a shot that is kept.
#pragma once
#include "noise.cuh"

constexpr int FIRST_RESULT_WORD = SIGN_WORDS + FILTER_WORDS;
constexpr int SIGNATURE_WORDS = FIRST_RESULT_WORD + RESULT_WORDS;

// A shot that has left the tree at `reading`. It alone may fill `link`; 0 if it is to add nothing.
struct Job {
    QueuedShot queued;
    u32 reading, link;
};

// The table's rows are padded to pairs of words, as a scattered load costs the same whatever its size.
template <int FIRST_WORD = 0>
__device__ __forceinline__ void add_signature(const CoreTables& core, int effect, u64* signature) {
    constexpr int PAIRS = (SIGNATURE_WORDS + 1) / 2;
    const ulonglong2* pairs = reinterpret_cast<const ulonglong2*>(core.signatures) + i64(effect) * PAIRS;
#pragma unroll 8
    for (int pair = FIRST_WORD / 2; pair < PAIRS; ++pair) {
        const ulonglong2 words = __ldg(pairs + pair);
        if (2 * pair >= FIRST_WORD) signature[2 * pair] ^= words.x;
        if (2 * pair + 1 < SIGNATURE_WORDS) signature[2 * pair + 1] ^= words.y;
    }
}

// Whether the shot passes the filter.
__device__ __forceinline__ bool draw_signature(
    const CoreTables& core, const NoiseTables& noise, const Batch& batch, QueuedShot queued, u64* signature) {
#pragma unroll 16
    for (int word = 0; word < SIGNATURE_WORDS; ++word) signature[word] = 0;
    bool passes = draw_noise<false>(
        core, noise, batch, queued, [&](int effect) { add_signature(core, effect, signature); },
        [&] { return mixed<FILTER_WORDS>(signature + SIGN_WORDS); });
#pragma unroll
    for (int word = SIGN_WORDS; word < FIRST_RESULT_WORD; ++word) passes &= signature[word] == 0;
    return passes;
}

// False for -1. It selects rather than indexes, so that a short signature stays in registers.
__device__ __forceinline__ bool result_bit(const u64* signature, int bit) {
    if (RESULT_WORDS > 4) return bit >= 0 && signature[FIRST_RESULT_WORD + (bit >> 6)] >> (bit & 63) & 1;
    u64 selected = 0;
#pragma unroll 4
    for (int word = 0; word < RESULT_WORDS; ++word)
        selected = bit >> 6 == word ? signature[FIRST_RESULT_WORD + word] : selected;
    return selected >> (bit & 63) & 1;
}

__device__ __forceinline__ void output_exp_val(
    const Batch& batch, u32 row, const Reading& reading, const u64* signature, double value) {
    if (batch.wants_records)
        batch.exp_vals[row * batch.num_exp_vals + reading.exp_val] =
            result_bit(signature, reading.sign) ? 0.0 - value : value;
}

__device__ __forceinline__ void keep(
    const CoreTables& core, const Batch& batch, u32 row, const u64* signature, u32* tallies) {
    const int num_observables = core.num_observables,
              end = num_observables + batch.wants_records * core.num_readings;
    u64 wrong = 0;
#pragma unroll 4
    for (int word = 0; word < RESULT_WORDS; ++word) {
        wrong |= signature[FIRST_RESULT_WORD + word] & core.scored[word];
        for (u64 bits = signature[FIRST_RESULT_WORD + word]; bits; bits &= bits - 1) {
            const int bit = 64 * word + __ffsll(bits) - 1;
            if (bit >= end) break;
            if (bit < num_observables) atomicAdd(tallies + FIRST_OBSERVABLE + bit, 1);
            else add_to_record(core, batch, row, 1 + bit - num_observables);
        }
    }
    atomicAdd(tallies + KEPT, 1);
    if (wrong) atomicAdd(tallies + ERRORS, 1);
    if (batch.wants_records) batch.kept[row] = 1;
    if (batch.lists >= (wrong ? LIST_ERRORS : LIST_KEPT)) {
        const u32 place = atomicAdd(batch.tallies + LISTED, 1);
        if (place < batch.list_capacity) batch.listed[place] = 2 * row + (wrong != 0);
    }
}

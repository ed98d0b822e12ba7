// A shot's random draws, numbered as tables/streams.py says.
#pragma once
#include "tables.cuh"

enum Stream : u32 { FAULTS = 0, MEMBERS = 2, GAPS = 4, COINS = 6, BORN = 8, SIEVE = 10 };
constexpr u32 SILENT = 1 << 30;

__device__ __forceinline__ uint4 philox(u64 key, u32 shot_low, u32 shot_high, u32 stream, u32 block) {
    uint4 c = make_uint4(shot_low, shot_high, stream, block);
    u32 k0 = u32(key), k1 = u32(key >> 32);
#pragma unroll
    for (int round = 0; round < 10; ++round) {
        const u64 first = u64(c.x) * 0xD2511F53u, second = u64(c.z) * 0xCD9E8D57u;
        c = make_uint4(u32(second >> 32) ^ c.y ^ k0, u32(second), u32(first >> 32) ^ c.w ^ k1, u32(first));
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    return c;
}

__device__ __forceinline__ u32 word_of(uint4 block, u32 number) {
    return number & 2 ? (number & 1 ? block.w : block.z) : (number & 1 ? block.y : block.x);
}

__device__ __noinline__ u64 completed(u32 top, u64 key, u64 shot, u32 stream, u32 number) {
    const u32 bottom = word_of(philox(key, u32(shot), u32(shot >> 32), stream + 1, number >> 2), number);
    return min(u64(top) << 32 | bottom, ~1ull);
}

// One stream of one shot. It keeps the last block, as draws are mostly asked for in order.
struct Draws {
    u64 key, shot;
    u32 stream;
    u32 held = ~0u;
    uint4 block = {};

    __device__ Draws(const Batch& batch, u32 row, Stream stream)
        : key(batch.key), shot(batch.first_shot + row), stream(stream) {}

    __device__ __forceinline__ u32 top(u32 number) {
        if (held != number >> 2) {
            held = number >> 2;
            block = philox(key, u32(shot), u32(shot >> 32), stream, held);
        }
        return word_of(block, number);
    }

    __device__ __forceinline__ bool is_below(u64 threshold, u32 top, u32 number) const {
        if (top != u32(threshold >> 32)) return top < u32(threshold >> 32);
        return completed(top, key, shot, stream, number) < threshold;
    }
};

// Runs the layers of layout.py. A warp takes a chunk for 32 groups, and a block's warps share a layer.
#include "../gpu/draws.cuh"

constexpr int CHUNK_SITES = 32;
enum Word { DISCARDED };
enum QubitWord { FRAME_X, FRAME_Z, OUT, LOST };
enum Kind {
    NOISE,
    FLIP_BY_LEVEL,
    LEAK_BY_LEVEL,
    LEAK,
    LOSE,
    RELAX,
    HERALD,
    PARTNERS,
    READOUT,
    RESTORE,
    PREPARE,
    COIN,
    GATE,
    PARITY,
    DISCARD
};
enum CaseBit { IF_ZERO = 1, IF_ONE = 2, PHASE = 4 };

struct Layer {
    int kind, channel, first_operand, sites, stride, first_chunk;
};
struct Channel {
    int first_gap, first_case, cases, site_cases;
};

struct LayerTables {
    const Layer* layers;
    const int* operands;
    const int* ones;
    const Channel* channels;
    const u64* gaps;
    const u64* case_cuts;
    const u64* case_masks;
    const u64* partners;
    const u64* readouts;
    const u64* returns;
    const u64* heralds;
    u64 spread;
    u64 returns_as_one;
    i64 num_layers;
    i64 num_ones;
    i64 num_words;
    i64 first_output_word;
    i64 row_words;
};

// One group's words, which lie `stride` apart.
struct Words {
    u64* first;
    u32 stride;

    __device__ __forceinline__ u64& at(int operand, int offset) const {
        return first[u32((operand >> 2) + offset) * stride];
    }
    __device__ __forceinline__ u64 read(int flip) const {
        return (flip & 1 ? at(flip, 0) : 0) ^ (flip & 2 ? at(flip, 1) : 0);
    }
    __device__ __forceinline__ u64 level(const int* site) const { return read(site[0]) ^ -u64(site[1]); }
    __device__ __forceinline__ u64 anticommuting(int axis) const {
        return (axis & 2 ? at(axis, 0) : 0) ^ (axis & 1 ? at(axis, 1) : 0);
    }
    __device__ __forceinline__ void flip(int flip, u64 shots) const {
        if (flip & 1 && shots) at(flip, 0) ^= shots;
        if (flip & 2 && shots) at(flip, 1) ^= shots;
    }
};

struct ChunkDraws {
    u64 key, group;
    u32 chunk, drawn = 0;
    u64 spare = 0;

    __device__ __forceinline__ u64 next() {
        if (drawn++ & 1) return spare;
        const uint4 block = philox(key, u32(group), u32(group >> 32), chunk, (drawn - 1) >> 1);
        spare = block.z | u64(block.w) << 32;
        return block.x | u64(block.y) << 32;
    }

    // Those of the shots whose draw is below the threshold. A word gives one bit of each shot's draw.
    __device__ __forceinline__ u64 chosen(u64 shots, u64 threshold) {
        if (threshold == ~0ull) return shots;
        u64 below = 0;
#pragma unroll 1
        for (; shots && threshold; threshold <<= 1) {
            const u64 bits = next(), threshold_bit = i64(threshold) >> 63;
            below |= shots & ~bits & threshold_bit;
            shots &= ~(bits ^ threshold_bit);
        }
        return below;
    }

    __device__ __forceinline__ u64 chosen(u64 leaked, u64 lost, const u64* thresholds) {
        const u64 first = chosen(leaked, thresholds[0]);
        return first | chosen(lost, thresholds[1]);
    }

    // How many of these ascending cuts a draw is not below.
    __device__ __forceinline__ int bisect(const u64* cuts, int count) {
        const u64 draw = min(next(), ~1ull);
        if (draw >= __ldg(cuts + count - 1)) return count;
        int low = 0;
        for (; count > 1; count -= count >> 1)
            if (draw >= __ldg(cuts + low + (count >> 1) - 1)) low += count >> 1;
        return low;
    }
};

__device__ __forceinline__ void add_events(
    const LayerTables& tables, const Layer& layer, const int* sites, int first, int count, ChunkDraws& draws,
    Words words) {
    const Channel channel = tables.channels[layer.channel];
    for (int position = 0; position < 64 * count; ++position) {
        position += draws.bisect(tables.gaps + channel.first_gap, 64 * count - position);
        if (position >= 64 * count) break;
        const int* site = sites + (position >> 6) * layer.stride;
        const u64 shot = 1ull << (position & 63);
        if (layer.kind >= LEAK) {
            words.at(*site, OUT) |= shot;
            if (layer.kind == LOSE) words.at(*site, LOST) |= shot;
            continue;
        }
        int which = channel.first_case + (first + (position >> 6)) * channel.site_cases;
        if (channel.cases > 1) which += draws.bisect(tables.case_cuts + which, channel.cases - 1);
        u64 mask = tables.case_masks[which];
        if (layer.kind == NOISE) {
            for (; mask; mask &= mask - 1) words.flip(site[__ffsll(mask) - 1], shot);
            continue;
        }
        if (mask & (words.level(site) & shot ? IF_ONE : IF_ZERO)) {
            if (layer.kind == LEAK_BY_LEVEL) words.at(site[3], OUT) |= shot;
            else words.flip(site[3], shot);
        }
        if (mask & PHASE) words.flip(site[2], shot);
    }
}

__device__ __forceinline__ void run_gate(const int* site, Words words) {
    const int a = site[0], b = site[2];
    const u64 acts = ~(words.at(a, OUT) | words.at(b, OUT));
    const u64 by_a = words.anticommuting(a) ^ -u64(site[1]), by_b = words.anticommuting(b) ^ -u64(site[3]);
    words.flip(b, by_a & acts);
    words.flip(a, by_b & acts);
}

__device__ __forceinline__ void hit_partners(
    const LayerTables& tables, const int* site, ChunkDraws& draws, Words words) {
    const int a = site[0], b = site[3];
    const u64 out_a = words.at(a, OUT), out_b = words.at(b, OUT);
    const u64 lost = (out_a ^ out_b) & (words.at(a, LOST) | words.at(b, LOST)), leaked = out_a ^ out_b ^ lost;
    u64 x = 0, z = 0;
#pragma unroll 1
    for (int state = 0; state < 2; ++state) {
        const u64 shots = state ? lost : leaked, *chances = tables.partners + 3 * state;
        const u64 flipped = draws.chosen(shots, chances[0]);
        z |= chances[1] == chances[2] ? draws.chosen(shots, chances[1])
                                      : draws.chosen(flipped, shots & ~flipped, chances + 1);
        x |= flipped;
    }
    words.flip(site[1], x & out_b);
    words.flip(site[2], z & out_b);
    words.flip(site[4], x & out_a);
    words.flip(site[5], z & out_a);
    if (const u64 spreads = draws.chosen(leaked, tables.spread)) {
        words.at(a, OUT) = out_a | spreads;
        words.at(b, OUT) = out_b | spreads;
    }
}

// The kinds that act on a qubit according to its state.
__device__ __forceinline__ void run_on_qubit(
    const LayerTables& tables, const Layer& layer, const int* site, ChunkDraws& draws, Words words) {
    const u64 out = words.at(*site, OUT), lost = words.at(*site, LOST), leaked = out ^ lost;
    if (layer.kind == READOUT) {
        u64& record = words.at(site[1], 0);
        record = record & ~out | draws.chosen(leaked, lost, tables.readouts) ^ out * site[3];
        const u64 heralds = draws.chosen(leaked, lost, tables.heralds);
        words.flip(site[2], heralds | draws.chosen(~out, tables.heralds[2]));
    } else if (layer.kind == RESTORE) {
        const u64 back = draws.chosen(leaked, lost, tables.returns);
        words.at(*site, OUT) = out & ~back;
        words.at(*site, LOST) = lost & ~back;
    } else {
        const u64 shots = layer.kind == HERALD && site[2] ? lost : leaked;
        const u64 chosen = draws.chosen(shots, tables.gaps[tables.channels[layer.channel].first_gap]);
        if (layer.kind == HERALD) {
            words.flip(site[1], shots & ~chosen);
        } else if (chosen) {
            words.at(*site, OUT) = out ^ chosen;
            const u64 flipped = layer.stride > 3
                                    ? words.level(site + 3) ^ draws.chosen(chosen, tables.returns_as_one)
                                    : draws.next();
            words.flip(site[1], chosen & flipped);
            words.flip(site[2], chosen & draws.next());
        }
    }
}

__device__ __forceinline__ void run_site(
    const LayerTables& tables, const Layer& layer, const int* site, ChunkDraws& draws, Words words) {
    u64 shots = 0;
    switch (layer.kind) {
        case GATE:
            return run_gate(site, words);
        case PARTNERS:
            return hit_partners(tables, site, draws, words);
        case PARITY:
            for (int term = 1; term < layer.stride; ++term) shots ^= words.read(site[term]);
            return words.flip(*site, shots);
        case DISCARD:
            for (int term = 0; term < layer.stride; ++term) shots |= words.read(site[term]);
            words.at(4 * DISCARDED, 0) = shots;
            return;
        case PREPARE:
            shots = draws.next();
            words.at(*site, FRAME_X) = *site & 1 ? shots : 0;
            words.at(*site, FRAME_Z) = *site & 2 ? shots : 0;
            return;
        case COIN:
            shots = draws.next();
            for (int term = 0; term < layer.stride; ++term) words.flip(site[term], shots);
            return;
        default:
            return run_on_qubit(tables, layer, site, draws, words);
    }
}

// `all_words` is [word][group] for a multiple of 32 groups, and starts as zeros.
extern "C" __global__ void __launch_bounds__(1024)
    run_layers(LayerTables tables, u64 key, u64 first_group, u64* all_words) {
    const u32 group = blockIdx.x * 32 + threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    const Words words{all_words + group, gridDim.x * 32};
    for (int index = warp; index < tables.num_ones; index += warps) words.at(0, tables.ones[index]) = ~0ull;
    for (int index = 0; index < tables.num_layers; ++index) {
        __syncthreads();
        const Layer layer = tables.layers[index];
        for (int chunk = warp; chunk * CHUNK_SITES < layer.sites; chunk += warps) {
            ChunkDraws draws{key, first_group + group, u32(layer.first_chunk + chunk)};
            const int* sites = tables.operands + layer.first_operand + chunk * CHUNK_SITES * layer.stride;
            const int count = min(CHUNK_SITES, layer.sites - chunk * CHUNK_SITES);
            if (layer.kind <= LOSE) add_events(tables, layer, sites, chunk * CHUNK_SITES, count, draws, words);
            else
                for (int site = 0; site < count; ++site)
                    run_site(tables, layer, sites + site * layer.stride, draws, words);
        }
    }
}

// A thread transposes 64 words. A warp has 8 groups and 4 words of a row, so it reads and writes whole
// sectors.
extern "C" __global__ void __launch_bounds__(128)
    transpose_rows(const u64* outputs, u32 stride, u32 groups, u32 row_words, u64* rows) {
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    const u32 group = index / 4 % stride, word = index / 4 / stride * 4 + index % 4;
    if (group >= groups || word >= row_words) return;
    u64 square[64];
#pragma unroll
    for (int bit = 0; bit < 64; ++bit) square[bit] = outputs[(64 * word + bit) * stride + group];
#pragma unroll
    for (int level = 5; level >= 0; --level) {
        const int half = 1 << level;
        const u64 mask = ~0ull / ((1ull << half) + 1);
#pragma unroll
        for (int low = 0; low < 64; ++low) {
            if (low & half) continue;
            const u64 moved = (square[low] >> half ^ square[low | half]) & mask;
            square[low] ^= moved << half;
            square[low | half] ^= moved;
        }
    }
#pragma unroll
    for (int shot = 0; shot < 64; ++shot) rows[(64ull * group + shot) * row_words + word] = square[shot];
}

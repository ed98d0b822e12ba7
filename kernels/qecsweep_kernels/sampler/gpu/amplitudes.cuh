// The operations on amplitudes, wherever the state is held. gpu/passes.py groups them.
#pragma once
#include "tables.cuh"

using Real = REAL;
struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};

constexpr int TILE = 16;
enum Kind { ROTATE, MEASURE, EXPECT };

// A rotation within a tile. `form` is twice its X mask there, plus 1 if it has an odd number of Y's.
struct alignas(16) Turn {
    unsigned short form, negated_amplitudes;
    u32 z;
    int first_field, end_field;
};

struct alignas(16) Pass {
    int kind, width;
    u32 x, z;  // of a measurement (x is its partner) or an expectation value
    int width_before, first_turn, end_turn;
    u32 pivots;
    u32 basis[4];
    u32 twists[4];
};

struct PassTables {
    const Pass* passes;
    const Turn* turns;
    i64 num_passes;
};

template <int VALUE>
struct Constant {
    static constexpr int value = VALUE;
};

// Calls body(Constant<value>), as registers can only be indexed by constants.
template <int FIRST, int END, class Body>
__device__ __forceinline__ void with_constant(int value, Body body) {
    if constexpr (END - FIRST == 1) body(Constant<FIRST>{});
    else if (value < (FIRST + END) / 2) with_constant<FIRST, (FIRST + END) / 2>(value, body);
    else with_constant<(FIRST + END) / 2, END>(value, body);
}

__device__ __forceinline__ bool parity(u32 bits) { return __popc(bits) & 1; }

__device__ __forceinline__ double negated_if(double value, u32 top_bit) {
    return __hiloint2double(__double2hiint(value) ^ (top_bit & 0x80000000u), __double2loint(value));
}
__device__ __forceinline__ float negated_if(float value, u32 top_bit) {
    return __uint_as_float(__float_as_uint(value) ^ (top_bit & 0x80000000u));
}

template <int X, bool ODD>
__device__ __forceinline__ void rotate(Complex (&tile)[TILE], Real c, Real sine, u32 negated) {
#pragma unroll
    for (int i = 0; i < TILE; ++i) {
        if ((i ^ X) < i) continue;
        const Real s = negated_if(sine, negated << (31 - i));
        const Complex a = tile[i], b = tile[i ^ X];
        if constexpr (ODD) {
            tile[i] = {c * a.re - s * b.re, c * a.im - s * b.im};
            tile[i ^ X] = {c * b.re + s * a.re, c * b.im + s * a.im};
        } else {
            tile[i] = {c * a.re + s * b.im, c * a.im - s * b.re};
            tile[i ^ X] = {c * b.re + s * a.im, c * b.im - s * a.re};
        }
    }
}

__device__ __forceinline__ Complex phasor_of(const CoreTables& core, int index, const u64* signature) {
    const Field field = core.fields[index];
    return static_cast<const Complex*>(
        core.phasors)[field.first_phasor + (u32(signature[field.word] >> field.shift) & field.mask)];
}

// `base` is the index of the tile's first amplitude.
__device__ __forceinline__ void run_turns(
    const CoreTables& core, const Turn* turns, const Pass& pass, const u64* signature, u32 base,
    Complex (&tile)[TILE]) {
    for (int index = pass.first_turn; index < pass.end_turn; ++index) {
        const Turn turn = turns[index];
        Complex p = phasor_of(core, turn.first_field, signature);
        for (int field = turn.first_field + 1; field < turn.end_field; ++field) {
            const Complex q = phasor_of(core, field, signature);
            p = {p.re * q.re - p.im * q.im, p.im * q.re + p.re * q.im};
        }
        const u32 negated = turn.negated_amplitudes ^ -u32(parity(base & turn.z));
        with_constant<0, 2 * TILE>(turn.form, [&](auto form) {
            rotate<decltype(form)::value / 2, decltype(form)::value % 2>(tile, p.re, p.im, negated);
        });
    }
}

__device__ __forceinline__ u32 tile_offset(const Pass& pass, int i) {
    return (i & 1 ? pass.basis[0] : 0) ^ (i & 2 ? pass.basis[1] : 0) ^ (i & 4 ? pass.basis[2] : 0) ^
           (i & 8 ? pass.basis[3] : 0);
}

// Tiles are disjoint, so a pass needs no barrier inside it. Qubits that the pass activates read as |0>.
__device__ __forceinline__ void rotate_in_memory(
    const CoreTables& core, const Turn* turns, const Pass& pass, const u64* signature, Complex* state,
    u32 number) {
    u32 base = number, pivots = pass.pivots;
#pragma unroll
    for (int i = 0; i < 4; ++i, pivots &= pivots - 1) base += base & -(pivots & -pivots);
#pragma unroll
    for (int i = 0; i < 3; ++i) base ^= number >> i & 1 ? pass.twists[i] : 0;
    Complex tile[TILE];
#pragma unroll
    for (int i = 0; i < TILE; ++i) {
        const u32 index = base ^ tile_offset(pass, i);
        tile[i] = index < 1u << pass.width_before ? state[index] : Complex{0, 0};
    }
    run_turns(core, turns, pass, signature, base, tile);
#pragma unroll
    for (int i = 0; i < TILE; ++i) state[base ^ tile_offset(pass, i)] = tile[i];
}

// Both weights are summed directly: as one minus the other, an impossible branch would weigh 1e-15.
__device__ __forceinline__ void add_weight(double2& sums, const Pass& pass, u32 index, Complex a) {
    const double weight = a.re * a.re + a.im * a.im;
    if (parity(index & pass.z)) sums.y += weight;
    else sums.x += weight;
}

// `b` is the amplitude at index ^ x.
__device__ __forceinline__ void add_overlap(
    double2& sums, const Pass& pass, u32 index, Complex a, Complex b) {
    const double term = parity(pass.x & pass.z) ? a.re * b.im - a.im * b.re : a.re * b.re + a.im * b.im;
    sums.x += parity(index & pass.z) ? -term : term;
}

__device__ __forceinline__ double2
sum_in_memory(const Pass& pass, const Complex* state, u32 first, u32 stride) {
    double2 sums = {0, 0};
    if (pass.kind == MEASURE) {
#pragma unroll 4
        for (u32 index = first; index < 1u << pass.width; index += stride)
            add_weight(sums, pass, index, state[index]);
    } else {
        for (u32 index = first; index < 1u << pass.width; index += stride)
            add_overlap(sums, pass, index, state[index], state[index ^ pass.x]);
    }
    return sums;
}

// Each source is the amplitude itself or lies in the upper half, which is not written.
__device__ __forceinline__ void collapse_in_memory(
    const Pass& pass, Complex* state, u32 first, u32 stride, bool outcome, Real scale) {
#pragma unroll 4
    for (u32 index = first; index < 1u << (pass.width - 1); index += stride) {
        const Complex a = state[parity(index & pass.z) == outcome ? index : index ^ pass.x];
        state[index] = {scale * a.re, scale * a.im};
    }
}

// Every lane gets the same sum, added in a fixed order.
template <int LANES>
__device__ __forceinline__ double2 sum_over_lanes(double2 sums, u32 mask) {
#pragma unroll
    for (int offset = LANES / 2; offset; offset /= 2) {
        sums.x += __shfl_xor_sync(mask, sums.x, offset);
        sums.y += __shfl_xor_sync(mask, sums.y, offset);
    }
    return sums;
}

// The block must pass a barrier before it calls this again.
template <int BLOCK>
__device__ __forceinline__ double2 sum_over_block(double2 sums) {
    __shared__ double2 by_warp[BLOCK / 32];
    sums = sum_over_lanes<32>(sums, WHOLE_WARP);
    if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = sums;
    __syncthreads();
    return sum_over_lanes<BLOCK / 32>(by_warp[threadIdx.x % (BLOCK / 32)], WHOLE_WARP);
}

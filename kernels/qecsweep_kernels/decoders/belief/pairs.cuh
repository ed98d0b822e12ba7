// Two shots' numbers in one word, each a sign bit and a magnitude below 2048.
//
// Read as half-precision floats these are multiples of 2^-24, so the float units add them exactly, and round
// a product to the nearest, ties to even.
#pragma once

using Pair = unsigned;

constexpr Pair SIGNS = 0x80008000u, LOW_BITS = 0x00010001u, MINUS_ONES = 0xbc00bc00u;

__device__ constexpr Pair both(unsigned half) { return half * LOW_BITS; }

__device__ inline Pair halves(bool low, bool high) { return (low ? 0xffffu : 0) | (high ? 0xffff0000u : 0); }

__device__ inline Pair choose(Pair mask, Pair set, Pair clear) { return (set & mask) | (clear & ~mask); }

#ifdef __CUDA_ARCH__  // tests/oracles/cuda_on_host.h has these for the host
__device__ inline Pair multiply_add(Pair a, Pair b, Pair c) {
    Pair result;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
}

__device__ inline unsigned half_bits(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

__device__ inline Pair add(Pair a, Pair b) { return multiply_add(a, MINUS_ONES ^ SIGNS, b); }

__device__ inline Pair subtract(Pair a, Pair b) { return multiply_add(b, MINUS_ONES, a); }

__device__ inline Pair multiply(Pair a, Pair factor) { return multiply_add(a, factor, 0); }

// The lesser magnitude with the product of the signs: all that a check does in min-sum.
__device__ inline Pair least(Pair a, Pair b) {
#if __CUDA_ARCH__ >= 860
    Pair result;
    asm("min.xorsign.abs.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
    return result;
#else
    return __vminu2(a & ~SIGNS, b & ~SIGNS) | ((a ^ b) & SIGNS);
#endif
}

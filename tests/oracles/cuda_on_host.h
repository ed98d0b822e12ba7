// Enough of CUDA to run our kernels as host C++. It includes no C++ header, which keeps a build short.
#include <math.h>
#include <pthread.h>

#include "cuda_fibers.h"

#define __device__
#define __host__
#define __constant__
#define __global__ inline  // so that only the launched kernel is built
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __trap __builtin_trap
#define __ldg(address) (*(address))
#define __ldca __ldg
#define __ldcg __ldg
#define __ldcs __ldg
#define __stcg(address, ...) (*(address) = __VA_ARGS__)
#define __stcs __stcg
#define __threadfence()
#define __threadfence_block()
#define __nanosleep(time) fibers::give_way()

// Blocks that wait for each other run on host threads, each from its own copy of the library. The thread that
// holds this lock runs.
static pthread_mutex_t* turn_of_blocks;
inline void wait_for_other_blocks() {
    static int waits;
    if (++waits % 256 == 0) pthread_mutex_unlock(turn_of_blocks), sched_yield(), pthread_mutex_lock(turn_of_blocks);
    fibers::give_way();
}

constexpr int warpSize = 32;

#define VECTORS(name, T)                                                          \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(short, short)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(ulonglong, unsigned long long)
VECTORS(float, float)
VECTORS(double, double)

template <class To, class From>
To same_bits(From from) {
    To to{};
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}
#define __float_as_int same_bits<int, float>
#define __float_as_uint same_bits<unsigned, float>
#define __int_as_float same_bits<float, int>
#define __uint_as_float same_bits<float, unsigned>
#define __double_as_longlong same_bits<long long, double>
#define __longlong_as_double same_bits<double, long long>
inline int __double2loint(double value) { return __double_as_longlong(value); }
inline int __double2hiint(double value) { return __double_as_longlong(value) >> 32; }
inline double __hiloint2double(int high, int low) { return same_bits<double>(make_int2(low, high)); }

inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(unsigned long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __vminu2(unsigned a, unsigned b) {
    const auto x = same_bits<ushort2>(a), y = same_bits<ushort2>(b);
    return same_bits<unsigned>(ushort2{x.x < y.x ? x.x : y.x, x.y < y.y ? x.y : y.y});
}
// What belief/pairs.cuh writes in PTX. Not every host compiler has a type for half precision.
inline unsigned half_bits(double value) {
    const int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(value);
    return (signbit(value) ? 0x8000 : 0) + ((exponent + 14) << 10) + int(rint(ldexp(fabs(value), 10 - exponent)));
}
inline double half_value(unsigned bits) {
    const int exponent = bits >> 10 & 31, digits = (bits & 1023) + (exponent ? 1024 : 0);
    return (bits & 0x8000 ? -0x1p-25 : 0x1p-25) * digits * (1u << (exponent ? exponent : 1));
}
inline unsigned multiply_add(unsigned a, unsigned b, unsigned c) {
    const auto half = [&](int at) { return half_bits(half_value(a >> at) * half_value(b >> at) + half_value(c >> at)); };
    return half(0) | half(16) << 16;
}
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __frcp_rn(float a) { return 1 / a; }
inline double rsqrt(double value) { return 1 / sqrt(value); }

template <class A, class B>
auto min(A a, B b) -> decltype(a + b) {
    return b < a ? b : a;
}
template <class A, class B>
auto max(A a, B b) -> decltype(a + b) {
    return a < b ? b : a;
}

// No fiber is interrupted between barriers, so plain updates are atomic.
#define ATOMIC(name, result)                     \
    template <class T, class V>                  \
    T name(T* address, V operand) {              \
        const T old = *address, value = operand; \
        *address = result;                       \
        return old;                              \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicAnd, old& value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicExch, value)

template <class T, class E, class V>
T atomicCAS(T* address, E expected, V value) {
    const T old = *address;
    if (old == T(expected)) *address = value;
    return old;
}

inline void __syncthreads() { fibers::meet_block(false); }
inline int __syncthreads_count(bool vote) { return fibers::meet_block(vote); }
inline int __syncthreads_or(bool vote) { return fibers::meet_block(vote) > 0; }
inline int __syncthreads_and(bool vote) { return fibers::meet_block(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { fibers::meet_lanes(__LINE__, mask, 0); }

// `source` may use `lane`, and `first`, the first lane of its `width`.
#define SHUFFLE(name, source)                                                                       \
    template <class T>                                                                              \
    T name(unsigned mask, T value, int operand, int width = 32) {                                   \
        const auto& met = fibers::meet_lanes(__LINE__, mask, same_bits<unsigned long long>(value)); \
        const int lane = fibers::current % 32, first = lane & -width, from = source;                \
        return same_bits<T>(met.received[from >= first && from < first + width ? from : lane]);     \
    }
SHUFFLE(__shfl_sync, first + (operand & (width - 1)))
SHUFFLE(__shfl_up_sync, lane - operand)
SHUFFLE(__shfl_down_sync, lane + operand)
SHUFFLE(__shfl_xor_sync, lane ^ operand)

// Folds `other`, the value of each `lane` that takes part, into `result`.
#define COLLECTIVE(name, Value, Result, start, next)                                                \
    template <class T>                                                                              \
    Result name(unsigned mask, T given) {                                                           \
        const Value value = given;                                                                  \
        const auto& met = fibers::meet_lanes(__LINE__, mask, same_bits<unsigned long long>(value)); \
        Result result = start;                                                                      \
        for (int lane = 0; lane < 32; ++lane) {                                                     \
            if (!(met.mask >> lane & 1)) continue;                                                  \
            const Value other = same_bits<Value>(met.received[lane]);                               \
            result = next;                                                                          \
        }                                                                                           \
        return result;                                                                              \
    }
COLLECTIVE(__ballot_sync, bool, unsigned, 0, result | unsigned(other) << lane)
COLLECTIVE(__any_sync, bool, int, 0, result || other)
COLLECTIVE(__all_sync, bool, int, 1, result&& other)
COLLECTIVE(__match_any_sync, T, unsigned, 0, result | unsigned(other == value) << lane)
COLLECTIVE(__reduce_add_sync, T, T, 0, result + other)
COLLECTIVE(__reduce_min_sync, T, T, value, min(result, other))
COLLECTIVE(__reduce_max_sync, T, T, value, max(result, other))
COLLECTIVE(__reduce_and_sync, T, T, value, result& other)
COLLECTIVE(__reduce_or_sync, T, T, 0, result | other)
COLLECTIVE(__reduce_xor_sync, T, T, 0, result ^ other)

namespace host {
enum Status { DONE, WRONG_ARGUMENTS, DEADLOCK, PAST_SHARED_MEMORY };  // as in cuda_on_host.py

constexpr size_t MOST_SHARED_BYTES = 227 << 10, CHECKED_BYTES = 4096;
alignas(128) static unsigned char dynamic_shared[MOST_SHARED_BYTES + CHECKED_BYTES];

template <size_t...>
struct Indices {};

// `shape` is the grid, the block, and the first block that this thread runs with the step to its next.
// As in a CUDA launch, an argument is a pointer to its bytes. Their number must be the parameter's size.
template <class... Parameters, size_t... I>
Status launch(
    void (*kernel)(Parameters...), Indices<I...>, const dim3* shape, size_t shared_bytes, void** arguments,
    const size_t* sizes, size_t count) {
    if (count != sizeof...(I) || ((sizes[I] != sizeof(Parameters)) || ...)) return WRONG_ARGUMENTS;
    static void (*launched)(Parameters...);
    static void** values;
    launched = kernel, values = arguments;
    fibers::body = [] { launched(*static_cast<Parameters*>(values[I])...); };
    gridDim = shape[0], blockDim = shape[1];
    for (unsigned block = shape[2].x; block < gridDim.x * gridDim.y * gridDim.z; block += shape[2].y) {
        blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
        memset(dynamic_shared, 0xA5, shared_bytes + CHECKED_BYTES);
        if (!fibers::run_block()) return DEADLOCK;
        for (size_t byte = 0; byte < CHECKED_BYTES; ++byte)
            if (dynamic_shared[shared_bytes + byte] != 0xA5) return PAST_SHARED_MEMORY;
    }
    return DONE;
}

template <size_t COUNT, size_t... I>
auto indices_below() {
    if constexpr (COUNT) return indices_below<COUNT - 1, COUNT - 1, I...>();
    else return Indices<I...>{};
}

template <class... Parameters>
auto indices_of(void (*)(Parameters...)) {
    return indices_below<sizeof...(Parameters)>();
}
}  // namespace host

#define EXPORT_LAUNCHER(kernel)                                                                            \
    extern "C" __attribute__((visibility("default"))) int launch_kernel(                                   \
        const dim3* shape, unsigned bytes, void** arguments, const size_t* sizes, unsigned count,          \
        pthread_mutex_t* turn) {                                                                           \
        pthread_mutex_lock(turn_of_blocks = turn);                                                         \
        const int status = host::launch(kernel, host::indices_of(kernel), shape, bytes, arguments, sizes, count); \
        pthread_mutex_unlock(turn);                                                                        \
        return status;                                                                                     \
    }

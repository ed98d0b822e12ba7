// Enough of CUDA to run the matching kernels as host C++.
//
// With LANES = 32 a warp is 32 fibers. Each runs alone until it meets a barrier, and the order of lanes is
// shuffled at every barrier, so a missing one shows as a wrong answer.
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#ifndef LANES
#define LANES 1
#endif
#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
#define __popcll __builtin_popcountll

static struct {
    unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

namespace warp {
static ucontext_t scheduler, fibers[32];
static std::function<void()> body;
static int finished;
static int waiting_at[32];
static unsigned long long mailbox[32];

// `kind` tells the primitives apart: all lanes must wait in the same one.
inline void barrier(int kind) {
    waiting_at[threadIdx.x % 32] = kind;
    swapcontext(&fibers[threadIdx.x % 32], &scheduler);
}

inline void run(unsigned first_thread) {
    static std::vector<char> stacks(32 << 16);
    static std::minstd_rand random;
    int lanes[32];
    for (int lane = 0; lane < 32; ++lane) {
        lanes[lane] = lane;
        getcontext(&fibers[lane]);
        fibers[lane].uc_stack = {&stacks[lane << 16], 0, 1 << 16};
        fibers[lane].uc_link = &scheduler;
        makecontext(&fibers[lane], [] { body(), ++finished; }, 0);
    }
    for (finished = 0; finished < 32;) {
        if (finished) abort();
        std::shuffle(lanes, lanes + 32, random);
        for (int lane : lanes) {
            threadIdx.x = first_thread + lane;
            swapcontext(&scheduler, &fibers[lane]);
        }
        if (std::count(waiting_at, waiting_at + 32, waiting_at[0]) != 32) abort();
    }
}
}  // namespace warp

inline void __syncwarp() { warp::barrier(0); }

template <typename T>
T __shfl_xor_sync(unsigned, T value, int step) {
    warp::mailbox[threadIdx.x % 32] = value;
    warp::barrier(1);
    value = T(warp::mailbox[(threadIdx.x % 32) ^ step]);
    warp::barrier(2);
    return value;
}

inline unsigned __ballot_sync(unsigned, bool vote) {
    warp::mailbox[threadIdx.x % 32] = vote;
    warp::barrier(3);
    unsigned votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= unsigned(warp::mailbox[lane]) << lane;
    warp::barrier(4);
    return votes;
}

// As in a CUDA launch, an argument is a pointer to its bytes. Their number must be the parameter's size.
template <typename... Parameters, size_t... I>
void launch(
    void (*kernel)(Parameters...), unsigned blocks, unsigned threads, void** arguments,
    const std::vector<size_t>& sizes, std::index_sequence<I...>) {
    if (sizes != std::vector<size_t>{sizeof(Parameters)...}) abort();
    warp::body = [=] { kernel(*static_cast<Parameters*>(arguments[I])...); };
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        for (unsigned thread = 0; thread < threads; thread += LANES) {
            threadIdx.x = thread;
            LANES == 1 ? warp::body() : warp::run(thread);
        }
}

template <typename... Parameters>
void launch(
    void (*kernel)(Parameters...), unsigned blocks, unsigned threads, void** arguments,
    const std::vector<size_t>& sizes) {
    launch(kernel, blocks, threads, arguments, sizes, std::index_sequence_for<Parameters...>{});
}

#define EXPORT_LAUNCHER(kernel)                                                      \
    extern "C" void launch_kernel(                                                   \
        unsigned blocks, unsigned threads, void** arguments, size_t* sizes, int n) { \
        launch(kernel, blocks, threads, arguments, {sizes, sizes + n});              \
    }

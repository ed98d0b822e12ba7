// Runs jobs by straight code for one core, with each state in the registers of LANES lanes. gpu/unrolling.py
// writes the calls. Amplitudes are never normalised, and nothing is added to the branch cache.
//
// A lane's amplitude p is that of the index `base` XOR a linear function of p, which only the writer knows.
// So a mask on indices comes as a mask on p, with the part for `base` read at run time.
#include "signature.cuh"

// A draw this near to a Born probability is left to the exact simulator, so that both give the same shots.
constexpr double DOUBT = 0x1p-31;
// A bit of `base` that is no qubit. With IS_REAL, nothing reads an imaginary part, so none is computed.
constexpr u32 CONJUGATE = 1u << 31;

// Of an amplitude's number, which has six bits and is known when the kernel is built.
#define is_odd(bits) bool(0x6996966996696996ull >> (bits) & 1)

__device__ __forceinline__ double2 from_lane(double2 a, int mask) {
    return {__shfl_xor_sync(WHOLE_WARP, a.x, mask), __shfl_xor_sync(WHOLE_WARP, a.y, mask)};
}

// What `b` adds to an amplitude whose sine is `s`. With ODD, the axis has an odd number of Y's.
template <bool ODD>
__device__ __forceinline__ double2 turned(double2 b, double s) {
    return ODD ? double2{-s * b.x, -s * b.y} : double2{s * b.y, -s * b.x};
}

template <bool ODD>
__device__ __forceinline__ double2 rotated(double2 a, double2 b, double c, double s) {
    return {fma(ODD ? -s : s, ODD ? b.x : b.y, c * a.x), fma(-s, ODD ? b.y : b.x, c * a.y)};
}

struct Shot {
    const Batch& batch;
    const double2* phasors;
    u32 row;
    u32 lane = threadIdx.x % LANES, base = CONJUGATE;
    bool is_discarded = false, is_in_doubt = false;
    double c, s;  // of the rotation at hand, with the sign that `base` gives it
    double2 sums;
    bool outcome, moves;  // the latter: this lane's amplitude 0 has the other outcome
    uint4 block;
    u64 signature[SIGNATURE_WORDS];
    double2 a[AMPLITUDES];

    // Fields are as in tables/steps.py. With IS_TANGENT, the phasors have been divided by their cosines.
    template <bool IS_TANGENT>
    __device__ __forceinline__ void angle(int word, int shift, u32 mask, int first) {
        const double2* phasor = phasors + first + (u32(signature[word] >> shift) & mask);
        c = IS_TANGENT ? 1 : __ldg(&phasor->x);
        s = __ldg(&phasor->y);
    }

    __device__ __forceinline__ void add_angle(int word, int shift, u32 mask, int first) {
        const double2 before = {c, s};
        angle<false>(word, shift, mask, first);
        const double2 after = {before.x * c - before.y * s, before.y * c + before.x * s};
        c = after.x, s = after.y;
    }

    __device__ __forceinline__ void sign(u32 z) {
        s = __hiloint2double(__double2hiint(s) ^ u32(__popc(base & z)) << 31, __double2loint(s));
    }

    // Each amplitude goes to the lane that this linear map of its number gives.
    template <int N, int... IMAGES>
    __device__ __forceinline__ void exchange() {
#pragma unroll
        for (int p = 1; p < N; ++p) {
            int mask = 0, bits = 2 * p;
            ((mask ^= (bits >>= 1) & 1 ? IMAGES : 0), ...);
            if (mask) a[p] = from_lane(a[p], mask);
        }
    }

    // The lanes with this bit renumber their amplitudes, which adds `vector` to the bit's own.
    template <int N, int X>
    __device__ __forceinline__ void skew(u32 lane_bit, u32 vector) {
        const bool swaps = lane & lane_bit;
        base ^= swaps ? vector : 0;
#pragma unroll
        for (int p = 0; p < N; ++p) {
            if ((p ^ X) < p) continue;
            const double2 own = a[p], other = a[p ^ X];
            a[p] = {swaps ? other.x : own.x, swaps ? other.y : own.y};
            a[p ^ X] = {swaps ? own.x : other.x, swaps ? own.y : other.y};
        }
    }

    template <int N, int X, int Z, bool ODD>
    __device__ __forceinline__ void rotate() {
#pragma unroll
        for (int p = 0; p < N; ++p) {
            if ((p ^ X) < p) continue;
            const double2 own = a[p], other = a[p ^ X];
            a[p] = rotated<ODD>(own, other, c, is_odd(p & Z) ? -s : s);
            if (X) a[p ^ X] = rotated<ODD>(other, own, c, is_odd((p ^ X) & Z) ? -s : s);
        }
    }

    template <int N, int X_LANES, int Z, bool ODD>
    __device__ __forceinline__ void rotate_across() {
#pragma unroll
        for (int p = 0; p < N; ++p)
            a[p] = rotated<ODD>(a[p], from_lane(a[p], X_LANES), c, is_odd(p & Z) ? -s : s);
    }

    // A rotation that activates a qubit, into N more amplitudes.
    template <int N, int Z, bool ODD>
    __device__ __forceinline__ void double_up() {
#pragma unroll
        for (int p = 0; p < N; ++p) {
            a[N + p] = turned<ODD>(a[p], is_odd(p & Z) != ODD ? -s : s);
            a[p] = {c * a[p].x, c * a[p].y};
        }
    }

    // The same, where each amplitude becomes only one of its two: the new one if `moves` differs from its
    // parity on MEASURED.
    template <int N, int Z, bool ODD, int MEASURED>
    __device__ __forceinline__ void stay_or_move() {
        const double stay[2] = {moves ? 0 : c, moves ? c : 0}, move[2] = {moves ? s : 0, moves ? 0 : s};
        const double either[2] = {moves ? s : c, moves ? c : s},
                     negated[2] = {moves ? -s : c, moves ? c : -s};
#pragma unroll
        for (int p = 0; p < N; ++p) {
            const int kind = is_odd(p & MEASURED);
            const double factor = is_odd(p & Z) ? negated[kind] : either[kind];
            a[p] = ODD ? double2{factor * a[p].x, factor * a[p].y}
                       : rotated<false>(a[p], a[p], stay[kind], is_odd(p & Z) ? -move[kind] : move[kind]);
        }
    }

    // Lanes that held copies of each other now hold the two halves.
    template <int N, int Z, bool ODD>
    __device__ __forceinline__ void split_lanes(u32 lane_bit, u32 x) {
        moves = lane & lane_bit;
        stay_or_move<N, Z, ODD, 0>();
        base ^= moves ? x : 0;
    }

    template <int N, int Z, int LIVE_LANES>
    __device__ __forceinline__ void weigh(u32 z) {
        double parts[2][2] = {};
#pragma unroll
        for (int p = 0; p < N; ++p) {
            double (&part)[2] = parts[is_odd(p & Z)];
            part[IS_REAL & p] = fma(a[p].x, a[p].x, part[IS_REAL & p]);
            if (!IS_REAL) part[1] = fma(a[p].y, a[p].y, part[1]);
        }
        const double even = parts[0][0] + parts[0][1], odd = parts[1][0] + parts[1][1];
        moves = __popc(base & z) & 1;
        sums = moves ? double2{odd, even} : double2{even, odd};
#pragma unroll
        for (int bit = 1; bit < LANES; bit *= 2) {
            if (!(LIVE_LANES & bit)) continue;
            const double2 other = from_lane(sums, bit);
            sums = {sums.x + other.x, sums.y + other.y};
        }
    }

    // As they would be after the rotation at hand, which activates a qubit and flips the outcome.
    __device__ __forceinline__ void mix_weights() {
        sums = {c * c * sums.x + s * s * sums.y, c * c * sums.y + s * s * sums.x};
    }

    // Each lane computes the draws of four readings.
    template <int READING>
    __device__ __forceinline__ void decide() {
        const u64 shot = batch.first_shot + row;
        if (READING % (4 * LANES) == 0)
            block = philox(batch.key, u32(shot), u32(shot >> 32), BORN, READING / 4 + lane);
        u32 top = word_of(block, READING);
        if (LANES > 1) top = __shfl_sync(WHOLE_WARP, top, READING / 4 % LANES, LANES);
        const double draw = __hiloint2double(0x3FF00000 | top >> 12, top << 20 | 1 << 19) - 1;
        const double total = sums.x + sums.y, excess = fma(draw, total, -sums.y);
        is_in_doubt |= !is_discarded & !(fabs(excess) > DOUBT * total);
        outcome = excess < 0;
        moves ^= outcome;
    }

    template <int N, int Z, int PIVOT>
    __device__ __forceinline__ void halve() {
#pragma unroll
        for (int p = 0; p < N / 2; ++p) {
            const int low = p + (p & -PIVOT);
            const bool is_high = moves != is_odd(low & Z);
            a[p] = {is_high ? a[low + PIVOT].x : a[low].x, is_high ? a[low + PIVOT].y : a[low].y};
        }
    }

    template <int N>
    __device__ __forceinline__ void join_lanes(u32 lane_bit) {
#pragma unroll
        for (int p = 0; p < N; ++p) a[p] = from_lane(a[p], moves ? lane_bit : 0);
    }

    // Renumbers the amplitudes as a measurement does. The kept ones are `pivot` away from the others.
    __device__ __forceinline__ void retire(u32 pivot, u32 top_qubit, u32 partner) {
        base ^= moves ? pivot : 0;
        base ^= base & top_qubit ? partner : 0;
    }

    __device__ __forceinline__ void conjugate() { base ^= outcome ? CONJUGATE : 0; }

    __device__ __forceinline__ void flip(int word, u64 bits) { signature[word] ^= outcome ? bits : 0; }

    // Whether the whole warp is done. The branch also keeps the compiler's blocks short, and so its time.
    __device__ __forceinline__ bool check(int bit) {
        is_discarded |= result_bit(signature, bit);
        return __all_sync(WHOLE_WARP, is_discarded | is_in_doubt);
    }

    __device__ __forceinline__ void run() { STEPS }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) simulate_unrolled(
    CoreTables core, NoiseTables noise, Batch batch, const double2* phasors, const Job* jobs, u32 num_jobs,
    Job* in_doubt, u32* num_in_doubt) {
    const u32 index = (blockIdx.x * THREADS + threadIdx.x) / LANES;
    const Job job = jobs[min(index, num_jobs - 1)];
    Shot shot{batch, phasors, job.queued.row()};
    draw_signature(core, noise, batch, job.queued, shot.signature);
    __syncthreads();  // the block's warps then fetch each instruction at about the same time
    shot.a[0] = {1, 0};
    shot.run();
    if (index >= num_jobs || shot.lane) return;
    if (shot.is_in_doubt) in_doubt[atomicAdd(num_in_doubt, 1)] = job;
    else if (shot.is_discarded) atomicAdd(batch.tallies + DISCARDS, 1);
    else keep(core, batch, shot.row, shot.signature, batch.tallies);
}

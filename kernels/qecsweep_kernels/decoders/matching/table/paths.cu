// All shortest paths, and the observables that each flips. A thread fills one column of each table.
//
// It relaxes the nodes forwards and backwards until nothing changes. Threads share nothing, so ties always
// fall the same way, and a warp reads adjacent cells.

extern "C" __global__ void shortest_paths(
    const int* __restrict__ first_arc, const int* __restrict__ arc_end, const int* __restrict__ arc_length,
    const FLIPS* __restrict__ arc_flips, int side, WEIGHT* __restrict__ lengths, FLIPS* __restrict__ flips) {
    const int source = blockIdx.x * blockDim.x + threadIdx.x;
    if (source >= side) return;
    const auto cell = [=](int node) { return (long long)node * side + source; };
    for (int node = 0; node < side; ++node) {
        lengths[cell(node)] = node == source ? 0 : FAR;
        flips[cell(node)] = 0;
    }
    for (bool changed = true, forwards = true; changed; forwards = !forwards) {
        changed = false;
        for (int step = 0; step < side; ++step) {
            const int node = forwards ? step : side - 1 - step;
            WEIGHT shortest = lengths[cell(node)];
            int last_arc = -1;
#pragma unroll 4
            for (int arc = first_arc[node]; arc < first_arc[node + 1]; ++arc) {
                const WEIGHT length = lengths[cell(arc_end[arc])] + arc_length[arc];
                if (length < shortest) {
                    shortest = length;
                    last_arc = arc;
                }
            }
            if (last_arc < 0) continue;
            lengths[cell(node)] = shortest;
            flips[cell(node)] = flips[cell(arc_end[last_arc])] ^ arc_flips[last_arc];
            changed = true;
        }
    }
}

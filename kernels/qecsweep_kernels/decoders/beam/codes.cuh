// How the guide hands its terms to the search. See guide.py.
#pragma once

__device__ inline unsigned term_in(unsigned code) {
    return (code >> 1 & ((1 << CODE_DIGITS) - 1)) << (code >> (CODE_DIGITS + 1)) << 1 | (code & 1);
}

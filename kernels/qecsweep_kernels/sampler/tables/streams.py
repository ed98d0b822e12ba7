"""How a shot's random draws are numbered.

Invariant: draws depend only on (key, shot index) and on their position in the program, never on the device,
the batch or the cache. Philox4x32-10 is called on the counter (shot low, shot high, stream, block). The top
half of the 64-bit draw n is word n % 4 of block n // 4, and its bottom half is the same word of stream + 1.
The bottom half is only computed when the top one ties with a threshold.

The sieve's draw comes a bit at a time: the counter holds shot // 128, block b gives bit b of the draw
(from the top) to each of those 128 shots, and blocks are computed until no comparison is open.
"""

import hashlib

FAULTS = 0  # draw 0 decides how many there are, and draw n which family fault n is of
MEMBERS = 2  # draw n: which member of its family fault n is
GAPS = 4  # in sequence, for the channels that are not Poisson
COINS = 6  # coin c is bit c % 32 of the top half of draw c // 32
BORN = 8  # draw n: the outcome at reading n
SIEVE = 10

SILENT = 1 << 30  # silent faults are numbered from here in FAULTS and MEMBERS, as the others are from 0
SIEVE_GROUP = 128


def philox_key(seed: int, circuit_digest: bytes, stratum: int | None = None) -> int:
    message = seed.to_bytes(8, "little") + circuit_digest + (b"" if stratum is None else b"%d" % stratum)
    return int.from_bytes(hashlib.sha256(message).digest()[:8], "little")

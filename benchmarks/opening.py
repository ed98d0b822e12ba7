"""CPU time and memory from a circuit's text to a `Sampler` that is ready, for wide and long circuits.

Usage: python benchmarks/opening.py [CASE ...]
"""

import multiprocessing
import resource
import sys

from qecsweep import Sampler
from qecsweep.codes.generators import GENERATORS

SURFACE, BICYCLE = "surface_code:rotated_memory_z", "bivariate_bicycle:memory_z"
CASES = {
    "d71_alone": (SURFACE, {"d": 71, "rounds": 3}, 0.001, "none"),
    "d223_alone": (SURFACE, {"d": 223, "rounds": 3}, 0.001, "none"),
    "d71": (SURFACE, {"d": 71, "rounds": 3}, 0.001, "matching"),
    "d99": (SURFACE, {"d": 99, "rounds": 3}, 0.001, "matching"),
    "d223": (SURFACE, {"d": 223, "rounds": 3}, 0.001, "matching"),
    "long": (SURFACE, {"d": 11, "rounds": 5000}, 0.001, "matching"),
    "stream": (SURFACE, {"d": 25, "rounds": 10**6}, 0.001, "matching"),
    "bb144": (BICYCLE, {"code": "bb144", "rounds": 120}, 0.002, "relay"),
}


def measure(name):
    generator, size, p, decoder = CASES[name]
    small, text = (
        given.replace("{p}", str(p)) for given in (GENERATORS[SURFACE](3), GENERATORS[generator](**size))
    )
    Sampler(small, decoder=decoder, device="cpu").counts(10)  # loads the kernels
    start = resource.getrusage(resource.RUSAGE_SELF)
    Sampler(text, decoder=decoder, device="cpu")
    end = resource.getrusage(resource.RUSAGE_SELF)
    print(
        f"{name}: {end.ru_utime - start.ru_utime:.1f} s user, {end.ru_stime - start.ru_stime:.1f} s system, "
        f"{end.ru_maxrss / 2**20:.2f} GiB",
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(name,))
        process.start()
        process.join()

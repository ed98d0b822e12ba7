"""What a relay does, in the integers that the kernels take."""

from typing import NamedTuple


class Legs(NamedTuple):
    """The fields are those of `Legs` in relay.cu, in the same order. Fractions are in parts of `ONE`."""

    first_iterations: int
    first_memory: int
    legs: int  # after the first
    iterations: int
    least_memory: int
    memory_span: int  # how many strengths there are to draw from
    # Legs without a solution go in cycles: calm ones with the true priors, then noisy ones.
    calm_legs: int
    noisy_legs: int
    prior_span: int  # how many factors around 1 there are to draw from at first; it then falls evenly
    scaling: int
    solutions: int
    # Solutions that all predict the same are enough if they came within these many iterations in all.
    one_within: int
    two_within: int
    three_within: int
    # Or if the lightest is above the bound by less than this weight for each, twice that after the third.
    slack: int

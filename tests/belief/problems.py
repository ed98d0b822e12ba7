"""Small error models for belief propagation, and decoding them without a circuit."""

import numpy as np
import stim

from qecsweep_kernels.decoders.models.heralded import heralded_errors
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.spec import decoder_spec
from qecsweep_kernels.decoders.stages.interface import Target
from qecsweep_kernels.shots.bits import to_words

CPU = Target("cpu", np)
PAPERS = {
    "two_passes": False,
    "joins": False,
    "shortcuts": False,
    "fallback": False,
}  # and no noise on the priors


def random_model(seed, detectors, errors, p, degrees=(1, 2, 3, 4), observables=2):
    """With `observables=None`, each error has an observable of its own: a prediction is the correction."""
    random, lines = np.random.default_rng(seed), []
    for error in range(errors):
        flipped = random.choice(detectors, random.choice(degrees), replace=False)
        logical = [error] if observables is None else np.flatnonzero(random.random(observables) < 0.3)
        targets = [*(f"D{each}" for each in flipped), *(f"L{each}" for each in logical)]
        lines.append(f"error({p * random.uniform(0.2, 1.8):.6f}) {' '.join(targets)}")
    return "\n".join([*lines, f"detector D{detectors - 1}"])


def shots_of(text, count, seed=1):
    """Detectors and observables, packed in words."""
    sampled = stim.DetectorErrorModel(text).compile_sampler(seed=seed).sample(count)
    return to_words(sampled[0], False, np), to_words(sampled[1], False, np)


def compiled(text, name, target=CPU, **options):
    spec = decoder_spec(name, options)
    model = ErrorModel(text, spec.abilities.form)
    return spec.compile(model, tuple(range(model.num_observables)), target)


def errors_of(text):
    return heralded_errors(ErrorModel(text, "heralded"))

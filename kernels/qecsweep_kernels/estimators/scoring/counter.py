"""From a program and the spec of its decoder to counts."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from qecsweep_kernels.decoders.models.checks import check_own_model, check_users_model
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import CompiledStage, DecoderPool, Target
from qecsweep_kernels.decoders.stages.none import NoFlips
from qecsweep_kernels.decoders.stages.virtual_nodes import WithVirtualNodes
from qecsweep_kernels.estimators.scoring.disagreements import Verdicts, disagreements
from qecsweep_kernels.estimators.scoring.exp_vals import exp_val_rule
from qecsweep_kernels.estimators.scoring.scorer import Scorer
from qecsweep_kernels.sampler.engine import Engine
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.shots.bits import word_count
from qecsweep_kernels.shots.counts import Counts, Disagreements, Together
from qecsweep_kernels.shots.records import ShotReader, on_host


@dataclass(frozen=True, slots=True)
class ShotCounter:
    """A point, compiled for one device."""

    reader: ShotReader
    scorer: Scorer
    # The sampler's own count, which needs no records and is far faster. None unless it gives the same.
    shortcut: Callable[[int, int], Counts] | None = None
    group: int = 1  # so many shots are drawn together, and fewer take as long

    def counts(self, shots: int, shot_offset: int) -> Counts:
        if self.shortcut:
            return self.shortcut(shots, shot_offset)
        batches = self.scorer.batches(self.reader, shots, shot_offset)
        return sum((scored.counts for _, scored in batches), Counts())


def counts_together(counters: Sequence[ShotCounter], shots: int, shot_offset: int) -> list[Together]:
    """Of points that have the same shots, which are read once."""
    first = max(counters, key=lambda counter: counter.scorer.decoder.has_stragglers)  # for its long batches
    totals = [(Counts(), 0.0)] * len(counters)
    pairs: defaultdict[tuple[int, int], Disagreements] = defaultdict(Disagreements)
    for records in first.scorer.record_batches(first.reader, shots, shot_offset):
        on_host(records.discarded[:1])  # waits for a GPU, whose sampling would pass for a decoder's time
        batch = []
        for index, counter in enumerate(counters):
            started, (counts, seconds) = time.perf_counter(), totals[index]
            own = replace(records, detectors=records.detectors.copy())  # a decoder may write over its input
            scored = counter.scorer.score(own, first.reader.postselects)
            batch.append(Verdicts(scored.counts, scored.kept_rows, scored.failed))
            counts += scored.counts
            totals[index] = counts, seconds + time.perf_counter() - started
        for pair, found in disagreements(batch, first.scorer.target.xp).items():
            pairs[pair] += found
    return [
        Together(*total, {other: found for (one, other), found in pairs.items() if one == index})
        for index, total in enumerate(totals)
    ]


def open_counter(engine: Engine, spec: DecoderSpec, pool: DecoderPool | None = None) -> ShotCounter:
    scorer = _scorer(engine.program, spec, Target(engine.device, engine.xp, pool))
    return ShotCounter(engine, scorer, None if spec.needs_records else engine.counts)


def open_scorer(program: Program, spec: DecoderSpec, target: Target) -> Scorer | None:
    """None if the sampler can count by itself. Raises InputError for a decoder that does not fit."""
    return _scorer(program, spec, target) if spec.needs_records else None


def _scorer(program: Program, spec: DecoderSpec, target: Target) -> Scorer:
    decoder: CompiledStage = NoFlips(word_count(program.contents.num_observables), target.xp)
    if spec.decodes:
        model = checked_model(spec, program)
        decoder = spec.compile(model, scored_in_model(spec, program), target)
        if word_count(model.num_detectors) > word_count(program.contents.num_detectors):
            decoder = WithVirtualNodes(
                decoder, model.num_detectors, program.contents.num_detectors, target.xp
            )
    scorer = Scorer.of(spec, decoder, program.contents, program.scored, target)
    return replace(scorer, exp_vals=exp_val_rule(spec, program))


def scored_in_model(spec: DecoderSpec, program: Program) -> tuple[int, ...]:
    """The observables of the decoder's model whose prediction decides whether a shot is an error."""
    return exp_val_rule(spec, program).scored_correctors if spec.scores_exp_vals else program.scored


def checked_model(spec: DecoderSpec, program: Program) -> ErrorModel:
    model = spec.error_model(program.task.circuit)
    model.use_shelf()
    (check_own_model if spec.model is None else check_users_model)(model, program)
    return model

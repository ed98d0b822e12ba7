"""What a config gives the builder for each label: a source with its noise, a decoder, and its model."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from qecsweep.columns import RECORDED, SOURCE
from qecsweep.config.circuit_texts import ModelFiles, circuit_texts
from qecsweep.config.grid import with_inputs
from qecsweep.config.noise import NoiseLayers
from qecsweep.config.recorded import RecordedFolder, learned_source, recorded_folders
from qecsweep.config.schema import LEARNED, Config, Stop
from qecsweep.config.variants import budget_variants, varied
from qecsweep.inputs.expression import Expression
from qecsweep.inputs.files import keep_file, matching_files
from qecsweep.inputs.values import Parameters
from qecsweep.methods.registry import method_named
from qecsweep.noise.add_noise import is_clean
from qecsweep.noise.exactness import Twirled
from qecsweep.points.builder import build_point
from qecsweep.points.decoders import DecoderChoice, decoder_choice, with_settings
from qecsweep.points.lines import numbered_as_printed, quoting
from qecsweep.points.point import Label, Point
from qecsweep.points.postselect import WORDS
from qecsweep_actors.worker.analysis import parsed
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.size import refuse_stream
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.models.as_circuit import model_circuit
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.scoring.sources import (
    CircuitSource,
    ModelSource,
    PointSource,
    RecordedSource,
)

_parsed = lru_cache(maxsize=4)(parsed)


class Recipe:
    def __init__(self, config: Config, folder: Path) -> None:
        self.config, self.method = config, method_named(config.method)
        with located("attach"):
            for file in (file for pattern in config.attach for file in matching_files(pattern, folder)):
                keep_file(file)
        self.noise = NoiseLayers(config.noise, folder)
        recorded = recorded_folders(config.recorded, folder) if config.recorded else None
        self.texts = {text.name: text for text in recorded or circuit_texts(config, folder, self.noise)}
        self.decoders = _decoders(config, folder)
        self._is_generated = bool(config.generator) or self.noise.rewrites
        with located("decoder_model"):
            path = config.decoder_model
            self._models = ModelFiles(path, folder) if path and path != LEARNED else None

    def point(self, label: Label) -> Point:
        with located(label):
            (sampled, variant), choice = self._source(label), self.decoders[label.decoder]
            self._check_outputs(sampled.task.circuit)
            model = self._decoder_model(self._for_model(label)) if choice.decodes else None
            if isinstance(origin := self.texts[label.circuit], RecordedFolder):
                point = self._of_folder(origin.source(sampled, label.parameters), sampled, label, model)
            else:
                point = build_point(sampled, choice, self.config, model, label.parameters)
                point = replace(point, code=origin.facts(label.parameters))
        label = replace(label, noise_model=variant) if variant else label
        return replace(point, label=label, method=self.method.identity, is_generated=self._is_generated)

    def source(self, label: Label) -> CircuitSource:
        """With all its noise."""
        return self._source(label)[0]

    def noise_model(self, label: Label) -> str:
        """As its point's label has it."""
        with located(label):
            falls_back = self.noise.fallbacks(label.parameters, must_twirl=False)
            return self._source(label)[1] if falls_back else label.noise_model

    def _source(self, label: Label) -> tuple[CircuitSource, str]:
        """With a calibration, also the noise model's variant, which says what is exact and what twirled."""
        parameters = label.parameters
        template, is_model = self.texts[label.circuit].template(parameters)
        if is_model and self.noise.variant:
            raise InputError(
                "noise.model adds noise to a circuit's gates, and a .dem has none. Use rescale_from."
            )
        with quoting(template.text if self.config.generator else None):
            text = template.filled(parameters)
            circuit = self._rescaled((model_circuit if is_model else _parsed)(text), label)
            circuit, variant = self._noisy(circuit, parameters)
        circuit = varied(circuit, parameters)
        task = Task(numbered_as_printed(circuit) if self._is_generated else circuit)
        is_soft = self._is_soft(parameters)
        if is_model and is_soft:
            raise InputError("soft_readout: An error model has no measurements. Give its circuit.")
        if is_model:
            return ModelSource(task, text=text, scale=self.noise.scale(parameters)), variant
        return CircuitSource(task, soft_readout=is_soft), variant

    def _noisy(self, circuit: Circuit, parameters: Parameters) -> tuple[Circuit, str]:
        def noisy(twirled: Twirled) -> Circuit:
            return self.config.with_leakage(self.noise.applied(circuit, parameters, twirled), parameters)

        # Other methods count Pauli faults, and the noise of recorded shots is only their decoder's model.
        needs_paulis = not self.method.counts_give_rates or bool(self.config.recorded)
        if not (fallbacks := self.noise.fallbacks(parameters, needs_paulis)):
            return noisy(Twirled.NOTHING), ""
        twirled, chosen = fallbacks.chosen(noisy, budget_variants if self.config.has_budget else lambda _: ())
        return chosen, fallbacks.described(self.noise.variant, twirled)

    def _is_soft(self, parameters: Parameters) -> bool:
        rule, recorded = self.config.soft_readout, self.config.recorded
        with located("soft_readout"):
            return rule.holds(parameters) if rule else bool(recorded and recorded.soft_measurements)

    def names_read(self, label: Label) -> set[str]:
        """The parameters that building this point looks at, directly or through [derive]."""
        rule = self.config.postselect
        names = self._circuit_names(label) | self.decoders[label.decoder].names
        names.update(self.noise.names(label.parameters))
        names.update(Expression(rule).names if isinstance(rule, str) and rule.lower() not in WORDS else ())
        names.update(self.config.soft_readout.names if self.config.soft_readout else ())
        names.update(self.config.leakage.names if self.config.leakage else ())
        names.update(self._models.names(self._for_model(label)) if self._models else ())
        return with_inputs(self.config, names)

    def _circuit_names(self, label: Label) -> set[str]:
        origin = self.texts[label.circuit]
        return {*origin.arguments(label.parameters), *origin.template(label.parameters)[0].names}

    def _rescaled(self, circuit: Circuit, label: Label) -> Circuit:
        if not self.noise.rescale_from:
            return circuit
        if "p" in with_inputs(self.config, self._circuit_names(label)):
            raise InputError("rescale_from would apply p twice, as the circuit takes p itself. Remove it.")
        if is_clean(circuit):
            raise InputError(
                "p changes nothing: the circuit has no noise to rescale. To add noise, put "
                'model = "uniform", or another, in place of rescale_from.'
            )
        return self.noise.rescaled(circuit, label.parameters)

    def _check_outputs(self, circuit: Circuit) -> None:
        """What only a sweep needs, or must know before any circuit is compiled."""
        reference, counted = self.config.reference, contents_of(circuit)
        if not counted.num_observables and not counted.num_exp_vals:
            raise InputError(
                "The circuit has no observable, so no shot can fail. "
                "Add an OBSERVABLE_INCLUDE, or to an error model a target such as L0."
            )
        self.method.check_circuit(counted)
        if not self.method.counts_give_rates:
            refuse_stream(circuit, f"The {self.method.name} method")
        if isinstance(reference, tuple) and len(reference) != counted.num_detectors + counted.num_observables:
            raise InputError(
                f"reference: There are {len(reference)} bits for {counted.num_detectors} detectors "
                f"and {counted.num_observables} observables. Give one for each."
            )

    def _of_folder(
        self, recorded: RecordedSource, sampled: CircuitSource, label: Label, model: Circuit | str | None
    ) -> Point:
        """A folder's shots, or a simulation of them. With no stop rule, that has as many."""
        config, choice = self.config, self.decoders[label.decoder]
        assert config.recorded
        kind = label.parameters[SOURCE] if config.recorded.simulate else RECORDED
        learns = config.decoder_model == LEARNED and choice.decodes
        source: PointSource = replace(recorded, learns=learns) if kind == RECORDED else sampled
        if kind == LEARNED:
            source = learned_source(recorded)
            if choice.decodes and not config.decoder_model:
                model = recorded.model  # as the experiment's decoder has it
        most_shots = recorded.recorded_shots if kind == RECORDED or config.stop == Stop() else None
        return replace(build_point(source, choice, config, model, label.parameters), most_shots=most_shots)

    def _for_model(self, label: Label) -> Parameters:
        """The path of a recording's model may begin with its `{folder}`."""
        origin = self.texts[label.circuit]
        own = {"folder": str(origin.path)} if isinstance(origin, RecordedFolder) else {}
        return {**own, **label.parameters}

    def _decoder_model(self, parameters: Parameters) -> Circuit | str | None:
        if not self._models:
            return None
        with located("decoder_model"):
            text = self._models.template(parameters).filled(parameters)
            if not self._models.is_circuit:
                return text
            model = _parsed(text)
            takes_p = "p" in with_inputs(self.config, self._models.names(parameters))
            if self.noise.rescale_from and not takes_p:
                model = self.noise.rescaled(model, parameters)
            return self.noise.applied(
                model, parameters, Twirled.ALL, with_base=is_clean(model), must_act=False
            )


def _decoders(config: Config, folder: Path) -> dict[str, DecoderChoice]:
    """By label."""
    with located("decoder"):
        listed = [decoder_choice(entry, folder) for entry in config.decoder]
        choices = {choice.label: choice for choice in listed}
        if any(choice != choices[choice.label] for choice in listed):
            raise InputError("Two decoders have one name. Give each a class or a function of its own.")
    complete = with_settings([*choices.values()], config.gaps, has_model=bool(config.decoder_model))
    return dict(zip(choices, complete, strict=True))

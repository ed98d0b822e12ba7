"""From a label to its point: fill in the circuit, add or rescale its noise, and choose its outputs."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from qecsweep.config.circuit_sources import sources_of
from qecsweep.config.decoders import ModelFiles, decoders_of
from qecsweep.config.grid import with_inputs
from qecsweep.config.lines import numbered_as_printed, quoting
from qecsweep.config.noise import NoiseLayers
from qecsweep.config.point import Label, Point, identify
from qecsweep.config.postselect import (
    WORDS,
    checked_indices,
    postselected_detectors,
    postselected_observables,
)
from qecsweep.config.schema import Config
from qecsweep.config.scoring import with_scoring
from qecsweep.config.variants import varied
from qecsweep.inputs.expression import Expression
from qecsweep.inputs.values import Parameters
from qecsweep.methods.registry import method_named
from qecsweep.noise.add_noise import is_clean
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.models.as_circuit import model_circuit, scale_model
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.scoring.counter import with_decoders_postselection

_parsed = lru_cache(maxsize=4)(parse_circuit)


class PointBuilder:
    def __init__(self, config: Config, folder: Path) -> None:
        self.config = config
        self.noise = NoiseLayers(config.noise, folder)
        self.sources = {source.name: source for source in sources_of(config, folder, self.noise)}
        self.decoders = decoders_of(config, folder)
        self._is_generated = bool(config.generator) or self.noise.rewrites
        with located("decoder_model"):
            self._models = ModelFiles(config.decoder_model, folder) if config.decoder_model else None

    def build(self, label: Label) -> Point:
        with located(label):
            task = self._task(self.circuit(label), label.parameters)
            decoder = self._decoder(label, task)
            task, decoder = with_scoring(task, decoder, self.config.score, self.config.min_gap)
            task = with_decoders_postselection(task, decoder)
            return Point(
                identify(task, decoder, method_named(self.config.method)),
                label,
                task,
                decoder,
                self._is_generated,
            )

    def names_read(self, label: Label) -> set[str]:
        """The parameters that building this point looks at, directly or through [derive]."""
        rule = self.config.postselect
        names = self._circuit_names(label) | self.decoders[label.decoder].names
        names.update(self.noise.names(label.parameters))
        names.update(Expression(rule).names if isinstance(rule, str) and rule.lower() not in WORDS else ())
        names.update(self.config.leakage.names if self.config.leakage else ())
        names.update(self._models.names(label.parameters) if self._models else ())
        return with_inputs(self.config, names)

    def _circuit_names(self, label: Label) -> set[str]:
        source = self.sources[label.circuit]
        return {*source.arguments(label.parameters), *source.template(label.parameters).names}

    def _text(self, label: Label) -> str:
        return self.sources[label.circuit].template(label.parameters).filled(label.parameters)

    def circuit(self, label: Label) -> Circuit:
        """With its noise."""
        template = self.sources[label.circuit].template(label.parameters)
        with quoting(template.text if self.config.generator else None):
            circuit = self.noise.applied(self._rescaled(label), label.parameters)
        if self.config.leakage:
            circuit = self.config.leakage.applied(circuit, label.parameters)
        circuit = varied(circuit, label.parameters) if self.config.has_budget else circuit
        return numbered_as_printed(circuit) if self._is_generated else circuit

    def _rescaled(self, label: Label) -> Circuit:
        is_model = self.sources[label.circuit].is_error_model(label.parameters)
        if is_model and self.noise.variant:
            raise InputError(
                "noise.model adds noise to a circuit's gates, and a .dem has none. Use rescale_from."
            )
        circuit = (model_circuit if is_model else _parsed)(self._text(label))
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

    def _task(self, circuit: Circuit, parameters: Parameters) -> Task:
        config, counted = self.config, contents_of(circuit)
        if not counted.num_observables and not counted.num_exp_vals:
            raise InputError(
                "The circuit has no observable, so no shot can fail. "
                "Add an OBSERVABLE_INCLUDE, or to an error model a target such as L0."
            )
        method_named(config.method).check_circuit(counted)
        with located("observables"):
            scored = checked_indices(config.observables or (), counted.num_observables, "observable")
        outputs = counted.num_detectors + counted.num_observables
        if isinstance(config.reference, tuple) and len(config.reference) != outputs:
            raise InputError(
                f"reference: There are {len(config.reference)} bits for {counted.num_detectors} detectors "
                f"and {counted.num_observables} observables. Give one for each."
            )
        return Task(
            circuit,
            postselect=postselected_detectors(config.postselect, circuit, parameters),
            observables=tuple(scored) if 0 < len(scored) < counted.num_observables else None,
            reference=config.reference,
            precision=config.precision,
        )

    def _decoder(self, label: Label, task: Task) -> DecoderSpec:
        choice = self.decoders[label.decoder]
        model = self._model(label) if choice.decodes else None
        discarding = postselected_observables(self.config.postselect_observables, task)
        with located("decoder"):
            return replace(choice.spec(label.parameters, model), postselect_observables=discarding)

    def _model(self, label: Label) -> Circuit | str | None:
        parameters = label.parameters
        if not self._models:
            is_model = self.sources[label.circuit].is_error_model(parameters)
            return scale_model(self._text(label), self.noise.scale(parameters)) if is_model else None
        with located("decoder_model"):
            text = self._models.template(parameters).filled(parameters)
            if not self._models.is_circuit:
                return text
            model = _parsed(text)
            takes_p = "p" in with_inputs(self.config, self._models.names(parameters))
            if self.noise.rescale_from and not takes_p:
                model = self.noise.rescaled(model, parameters)
            model = self.noise.applied(model, parameters, with_base=is_clean(model), must_act=False)
            leakage = self.config.leakage
            return leakage.applied(model, parameters, must_act=False) if leakage else model

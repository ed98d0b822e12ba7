"""`[recorded]`: an experiment's folders, each with the circuit that was run and the files of its shots."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qecsweep.columns import RECORDED, SOURCE
from qecsweep.config.circuit_texts import CircuitFile
from qecsweep.config.schema import RecordedTable
from qecsweep.inputs.files import in_folder
from qecsweep.inputs.folder_patterns import matching_folders
from qecsweep.inputs.values import Parameters
from qecsweep.points.point import Label
from qecsweep.points.recordings import of_detectors, of_measurements, shot_file, soft_file
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.size import refuse_stream
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.models.as_circuit import model_circuit
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.scoring.sources import CircuitSource, ModelSource, RecordedSource
from qecsweep_kernels.shots.census import Census, take_census
from qecsweep_kernels.shots.recorded import Recording

_APPENDED_HINT = "If shots end with their observables, name this file under observables too."


class RecordedFolder(CircuitFile):
    def __init__(self, path: Path, parameters: Parameters, table: RecordedTable) -> None:
        """It is named as a circuit file of these parameters would be, so that its curves are found alike."""
        name = ",".join(f"{key}={value}" for key, value in parameters.items()) or path.resolve().name
        super().__init__(in_folder(table.circuit, path), name, parameters)
        self.path, self._table = path, table
        self._read: tuple[Recording, Census] | None = None

    def source(self, modelled: CircuitSource, parameters: Parameters) -> RecordedSource:
        """`modelled` has the folder's circuit with any noise that the config adds, for the decoder."""
        circuit = modelled.task.circuit
        refuse_stream(circuit, "Decoding recorded shots")
        if self._read is None:
            template, is_model = self.template(parameters)
            text = template.filled(parameters)
            as_run = model_circuit(text) if is_model else parse_circuit(text)
            recording = self._recording(text if is_model else as_run)
            self._read = recording, take_census(recording, contents_of(as_run))
        recording, census = self._read
        if has_leakage(circuit) or contents_of(circuit).num_detectors != len(census.detections):
            raise InputError(
                "The model of recorded shots takes no leakage or loss, and no added heralds. Leave them out."
            )
        return RecordedSource(
            modelled.task,
            modelled.own_model() or circuit,
            recording,
            census,
            soft_readout=modelled.soft_readout,
        )

    def _recording(self, as_run: Circuit | str) -> Recording:
        table = self._table
        if name := table.measurements or table.soft_measurements:
            measurements = (shot_file if table.measurements else soft_file)(in_folder(name, self.path))
            sweep_bits = shot_file(in_folder(table.sweep, self.path)) if table.sweep else None
            with located(in_folder(table.circuit, self.path)):
                return of_measurements(as_run, measurements, sweep_bits)
        assert table.detectors
        assert table.observables
        events, truths = (in_folder(name, self.path) for name in (table.detectors, table.observables))
        if events == truths:
            return of_detectors(shot_file(events), None, appends_truths=True)
        return of_detectors(shot_file(events, hint=_APPENDED_HINT), shot_file(truths), appends_truths=False)


def recorded_folders(table: RecordedTable, folder: Path) -> list[RecordedFolder]:
    by_name: dict[str, RecordedFolder] = {}
    with located("recorded"):
        for pattern in table.folders:
            for path, parameters in sorted(matching_folders(pattern, folder), key=_in_order):
                found = RecordedFolder(path, parameters, table)
                if (other := by_name.setdefault(found.name, found)).path.resolve() != path.resolve():
                    raise InputError(
                        f"{other.path} and {path} are both {found.name}, so rows could not tell them apart. "
                        "Put a placeholder where their paths differ."
                    )
    return list(by_name.values())


def with_simulations(labels: Sequence[Label], table: RecordedTable) -> list[Label]:
    if any(SOURCE in label.parameters for label in labels):
        raise InputError(
            f"recorded.simulate: It adds the parameter {SOURCE!r}, which is taken. Rename yours."
        )
    return [
        replace(label, parameters={**label.parameters, SOURCE: source})
        for source in dict.fromkeys([RECORDED, *table.simulate])
        for label in labels
    ]


def learned_source(recorded: RecordedSource) -> ModelSource:
    """Draws the errors of the model that all of a recording's shots give."""
    with located("recorded.simulate"):
        if recorded.soft_readout:
            raise InputError('A learned model has no measurements to read softly. Simulate the "circuit".')
        text = recorded.learned().whole
    return ModelSource(
        Task(model_circuit(text), contents_of(recorded.task.circuit).discard_detectors), text=text
    )


def _in_order(found: tuple[Path, Parameters]) -> list[tuple[bool, object]]:
    return [(isinstance(value, str), value) for value in found[1].values()]

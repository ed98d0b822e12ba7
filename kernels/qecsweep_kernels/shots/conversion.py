"""Measurements and sweep bits to detection events and flips of the observables, on either device.

Each output is a parity of inputs, perhaps negated. The circuit names its measurements. Which sweep bits it
takes, and its sign, are asked of Stim's converter once, so the two agree bit for bit.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import stim
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from qecsweep_kernels.circuit.contents import DETECTORS, contents_of, records_appended
from qecsweep_kernels.circuit.model import Circuit, Record, unrolled
from qecsweep_kernels.shots.bits import transposed, word_count
from qecsweep_kernels.shots.records import DeviceArray

_AT_ONCE = 1024  # sweep bits that Stim is asked about
_CACHED_WORDS = 2**16  # of a slice of shots on the CPU


@dataclass(frozen=True, eq=False)
class Conversion:
    """The matrices have a row for each detector, and then for each observable."""

    measurements: csr_array
    sweep_bits: csr_array
    signs: NDArray[np.bool_]
    num_detectors: int

    @staticmethod
    def of(circuit: Circuit, for_stim: stim.Circuit) -> "Conversion":
        converter, sweeps = for_stim.compile_m2d_converter(), for_stim.num_sweep_bits

        def converted(sweep_bits: NDArray[np.bool_]) -> NDArray[np.bool_]:
            zeros = np.zeros((len(sweep_bits), for_stim.num_measurements), bool)
            return np.asarray(
                converter.convert(measurements=zeros, sweep_bits=sweep_bits, append_observables=True)
            )

        signs = converted(np.zeros((1, sweeps), bool))[0]
        columns = [csr_array((len(signs), 0), dtype=bool)]
        for first in range(0, sweeps, _AT_ONCE):
            alone = np.eye(min(_AT_ONCE, sweeps - first), sweeps, first, dtype=bool)
            columns.append(csr_array((converted(alone) ^ signs).T))
        return Conversion(records_read(circuit), csr_array(hstack(columns)), signs, for_stim.num_detectors)

    @staticmethod
    def of_flips(circuit: Circuit) -> "Conversion":
        """From flips of the records, to flips of the outputs."""
        read = records_read(circuit)
        none = csr_array((read.shape[0], 0), dtype=bool)
        return Conversion(read, none, np.zeros(read.shape[0], bool), contents_of(circuit).num_detectors)

    @property
    def num_measurements(self) -> int:
        return int(self.measurements.shape[1])

    @property
    def num_sweep_bits(self) -> int:
        return int(self.sweep_bits.shape[1])

    @property
    def needs_sweep_bits(self) -> bool:
        return bool(self.sweep_bits.nnz)


def records_read(circuit: Circuit) -> csr_array:
    """For each detector and then each observable, the measurements that it names an odd number of times."""
    contents = contents_of(circuit)
    rows: list[int] = []
    columns: list[int] = []
    detectors = records = 0
    for item in unrolled(circuit):
        if item.name in (*DETECTORS, "OBSERVABLE_INCLUDE"):
            read = [records - target.lookback for target in item.targets if isinstance(target, Record)]
            row = detectors if item.name in DETECTORS else contents.num_detectors + int(item.args[0])
            rows += [row] * len(read)
            columns += read
            detectors += item.name in DETECTORS
        records += records_appended(item)
    shape = contents.num_detectors + contents.num_observables, records
    matrix = csr_array((np.ones(len(rows), np.int64), (rows, columns)), shape=shape)
    matrix.data %= 2
    matrix.eliminate_zeros()
    return matrix


class Converter:
    """Works on transposed bits, so that one XOR of words serves 64 shots."""

    def __init__(self, conversion: Conversion, xp: Any) -> None:
        self.conversion, self._xp = conversion, xp
        self._inputs = word_count(conversion.num_measurements), word_count(conversion.num_sweep_bits)
        self._outputs = (
            word_count(conversion.num_detectors),
            word_count(len(conversion.signs) - conversion.num_detectors),
        )

    @cached_property
    def _groups(self) -> list[tuple[DeviceArray, DeviceArray]]:
        """Outputs, and the inputs of each. Those are padded to a power of two with the input that is 0."""
        own, zero = self.conversion, 64 * sum(self._inputs)
        signs = csr_array(own.signs[:, None])
        terms = csr_array(hstack([own.measurements, own.sweep_bits, signs], dtype=bool))
        places = np.r_[: own.num_measurements, 64 * self._inputs[0] + np.arange(own.num_sweep_bits), zero + 1]
        outputs = np.arange(len(own.signs))
        outputs[own.num_detectors :] += 64 * self._outputs[0] - own.num_detectors
        sizes = np.diff(terms.indptr)
        lengths = 1 << np.ceil(np.log2(sizes.clip(1))).astype(int)
        groups = []
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            inputs = np.full((len(rows), length), zero)
            inputs[np.arange(length) < sizes[rows, None]] = places[terms[rows].indices]
            groups.append((self._xp.asarray(outputs[rows]), self._xp.asarray(inputs.T.copy())))
        return groups

    def __call__(
        self, measurements: DeviceArray, sweep_bits: DeviceArray | None = None
    ) -> tuple[DeviceArray, DeviceArray]:
        """Takes and gives rows of words: the detectors, and the observables."""
        xp, shots = self._xp, len(measurements)
        if sweep_bits is None:
            sweep_bits = xp.zeros((shots, self._inputs[1]), np.uint64)
        rows = xp.empty((shots, sum(self._outputs)), np.uint64)
        step = 64 * word_count(_CACHED_WORDS // max(sum(self._inputs), 1) + 1) if xp is np else max(shots, 1)
        for first in range(0, shots, step):
            inputs = xp.concatenate([measurements[first : first + step], sweep_bits[first : first + step]], 1)
            rows[first : first + step] = self._converted(inputs)
        detectors, observables = rows[:, : self._outputs[0]], rows[:, self._outputs[0] :]
        return xp.ascontiguousarray(detectors), xp.ascontiguousarray(observables)

    def _converted(self, inputs: DeviceArray) -> DeviceArray:
        xp = self._xp
        bits = transposed(inputs, xp)
        zeros = xp.zeros((1, bits.shape[1]), np.uint64)
        bits = xp.concatenate([bits, zeros, ~zeros])
        outputs = xp.zeros((64 * sum(self._outputs), bits.shape[1]), np.uint64)
        for rows, terms in self._groups:
            parities = bits[terms]
            while half := len(parities) // 2:
                parities = parities[:half] ^ parities[half:]
            outputs[rows] = parities[0]
        return transposed(outputs, xp)[: len(inputs)]

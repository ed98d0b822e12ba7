"""Many signatures as arrays. A large circuit has millions, too many for an object each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.sampler.compiler.signature import Signature
from qecsweep_kernels.shots.bits import Words, word_count
from qecsweep_kernels.shots.many_rows import numbered, xor_by_row

Indices = NDArray[np.int32]


@dataclass(frozen=True, slots=True)
class SignatureTable:
    signs: Words  # [row, word]
    starts: NDArray[np.integer]  # of each row in `columns`, and the end of the last
    columns: Indices  # the outputs that the rows flip, ascending in each

    @classmethod
    def of(cls, signatures: Sequence[tuple[int, frozenset[int]]], live_signs: int) -> "SignatureTable":
        """Signs outside `live_signs` are dropped."""
        outputs = [outputs for _, outputs in signatures]
        starts = _starts(np.fromiter(map(len, outputs), np.int64, len(outputs)))
        columns = np.fromiter(chain.from_iterable(map(sorted, outputs)), np.int32, starts[-1])
        size = 8 * word_count(live_signs.bit_length())
        masks = [(signs & live_signs).to_bytes(size, "little") for signs, _ in signatures] if size else []
        return cls(
            np.frombuffer(b"".join(masks), np.uint64).reshape(len(outputs), size // 8), starts, columns
        )

    @classmethod
    def stacked(cls, tables: Sequence["SignatureTable"]) -> "SignatureTable":
        return cls(
            np.concatenate([table.signs for table in tables]),
            _starts(np.concatenate([np.diff(table.starts) for table in tables])),
            np.concatenate([table.columns for table in tables]),
        )

    def __len__(self) -> int:
        return len(self.signs)

    def rows(self, wanted: NDArray[np.bool_]) -> "SignatureTable":
        sizes = np.diff(self.starts)
        return SignatureTable(self.signs[wanted], _starts(sizes[wanted]), self.columns[wanted.repeat(sizes)])

    def with_outputs_below(self, end: int) -> "SignatureTable":
        stays = self.columns < end
        return SignatureTable(self.signs, _starts(stays)[self.starts], self.columns[stays])

    def repeated(self, count: int, stride: int, end: int) -> "SignatureTable":
        """`count` copies that end with this. In each, outputs below `end` are `stride` below the next's."""
        drops = stride * np.arange(count, dtype=np.int32)[::-1, None]
        columns = drops * (self.columns < end)
        np.subtract(self.columns, columns, out=columns)
        starts = _starts(np.tile(np.diff(self.starts), count))
        return SignatureTable(np.tile(self.signs, (count, 1)), starts, columns.ravel())

    def sums(self, count: int, owners: NDArray[np.integer], terms: NDArray[np.integer]) -> "SignatureTable":
        """`count` new rows. Row `terms[i]` of this table is added to the new row `owners[i]`."""
        chosen = csr_array((np.ones(len(terms), np.uint8), (owners, terms)), shape=(count, len(self)))
        chosen.data &= 1
        chosen.eliminate_zeros()
        shape = len(self), self.columns.max(initial=0) + 1
        total = chosen @ csr_array((np.ones(len(self.columns), np.uint8), self.columns, self.starts), shape)
        total.data &= 1
        total.eliminate_zeros()
        total.sort_indices()
        signs = xor_by_row(self.signs, chosen.indptr, chosen.indices)
        return SignatureTable(signs, total.indptr, total.indices.astype(np.int32, copy=False))

    def reduced(self, basis: Sequence[Signature], live_signs: int) -> "SignatureTable":
        """As `Span.reduced` of each row, given `Span.basis`."""
        if not basis:
            return self
        owners, terms = [np.arange(len(self))], [np.arange(len(self))]
        by_pivot = np.zeros(self.columns.max(initial=0) + 1, np.int64)
        for row, (signs, outputs) in enumerate(basis, len(self)):
            if signs:
                word, bit = divmod((signs & -signs).bit_length() - 1, 64)
                owners.append(np.flatnonzero(self.signs[:, word] & np.uint64(1 << bit)))
                terms.append(np.full(len(owners[-1]), row))
            elif (pivot := min(outputs)) < len(by_pivot):
                by_pivot[pivot] = row
        hits = np.flatnonzero(by_pivot[self.columns])
        owners.append(np.searchsorted(self.starts, hits, "right") - 1)
        terms.append(by_pivot[self.columns[hits]])
        both = SignatureTable.stacked([self, SignatureTable.of(basis, live_signs)])
        return both.sums(len(self), np.concatenate(owners), np.concatenate(terms))

    def fingerprints(self) -> Words:
        """A random linear map to 128 bits. Two of 1e9 different rows agree with a chance below 1e-20."""
        random = np.random.default_rng(0)
        by_column = random.integers(1 << 64, size=(self.columns.max(initial=0) + 1, 2), dtype=np.uint64)
        prints = xor_by_row(by_column, self.starts, self.columns)
        by_byte = np.zeros((256, 2), np.uint64)
        for byte in filter(np.any, self.signs.view(np.uint8).T if self.signs.size else ()):
            for bit, image in enumerate(random.integers(1 << 64, size=(8, 2), dtype=np.uint64)):
                by_byte[1 << bit : 2 << bit] = by_byte[: 1 << bit] ^ image
            prints ^= by_byte.take(byte, axis=0)
        return prints

    def distinct(self) -> tuple["SignatureTable", Indices]:
        """Each row once, in the order of first appearance, and which of those each row is."""
        is_first, numbers = numbered(self.fingerprints())
        return self.rows(is_first), numbers


def sign_classes(signs: Words, num_signs: int) -> list[int]:
    """Per sign, a label that it shares with those that flip in the same rows. Label 0 never flips."""
    signs, labels = signs[signs.any(axis=1)], [0] * num_signs
    for start in range(0, len(signs), 4096):
        columns = np.packbits(sign_bits(signs[start : start + 4096], num_signs), axis=0).T
        refined = {(0, bytes(columns.shape[1])): 0}
        pairs = zip(labels, columns, strict=True)
        labels = [refined.setdefault((label, column.tobytes()), len(refined)) for label, column in pairs]
    return labels


def sign_bits(signs: Words, num_signs: int) -> NDArray[np.uint8]:
    return np.unpackbits(signs.view(np.uint8), axis=1, count=num_signs, bitorder="little")


def _starts(sizes: NDArray[np.integer] | NDArray[np.bool_]) -> NDArray[np.integer]:
    starts: NDArray[np.integer] = np.zeros(len(sizes) + 1, np.int32 if sizes.sum() < 1 << 31 else np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts

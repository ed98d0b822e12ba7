"""One of several runs that divide a sweep between them, and whose folders are merged afterwards."""

import hashlib
import math
from dataclasses import dataclass

from qecsweep.scheduling.stop import StopRule
from qecsweep_kernels.errors import InputError


@dataclass(frozen=True, slots=True)
class SweepPart:
    number: int = 1
    count: int = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    @staticmethod
    def parse(text: object) -> "SweepPart":
        number, _, count = (term.strip() for term in str(text).partition("/"))
        if not (number.isdecimal() and count.isdecimal() and len(number + count) < 20):
            raise InputError(f"{text!r} is not I/N, such as 3/8 for the third of eight parts.")
        if not 1 <= int(number) <= int(count):
            raise InputError(f"In {text}, I must be from 1 to N. Let a job array start at 1.")
        return SweepPart(int(number), int(count))

    def folder_name(self, sweep: str) -> str:
        return sweep if self.count == 1 else f"{sweep}-{self.number}-of-{self.count}"

    def shots(self, total: int) -> range:
        """The ranges of all parts hold each shot below `total` once."""
        return range((self.number - 1) * total // self.count, self.number * total // self.count)

    def share(self, stop: StopRule) -> StopRule:
        """Parts that all meet their share of a rule meet that rule together."""
        return StopRule(
            max_shots=stop.max_shots and len(self.shots(stop.max_shots)),
            max_errors=stop.max_errors and -(-stop.max_errors // self.count),
            max_kept=stop.max_kept and -(-stop.max_kept // self.count),
            max_seconds=stop.max_seconds and stop.max_seconds / self.count,
            relative_error=stop.relative_error and stop.relative_error * math.sqrt(self.count),
        )

    def own_seed(self, seed: int) -> int:
        """For shots that cannot be divided by range."""
        if self.count == 1:
            return seed
        return int.from_bytes(hashlib.sha256(f"{seed} {self}".encode()).digest()[:8]) >> 1


WHOLE = SweepPart()

"""A user's own `sinter.Decoder`: made by a function in a file, or given as an object."""

import copy
import hashlib
import pickle
import sys
import types
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import stim
from pydantic import InstanceOf

from qecsweep_kernels.decoders.external.through_sinter import SinterStage
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.stages.interface import Abilities
from qecsweep_kernels.errors import InputError


@dataclass(frozen=True, slots=True)
class DecoderFile:
    """`function()` in the Python text `source` returns a `sinter.Decoder`."""

    source: str
    function: str

    @property
    def identity(self) -> str:
        lines = "\n".join(self.source.splitlines())
        return f"file:{hashlib.sha256(lines.encode()).hexdigest()}:{self.function}"

    def fresh(self) -> Any:
        return getattr(_module(self.source), self.function)()


@dataclass(frozen=True, slots=True)
class DecoderObject:
    """Told from others by its class's name and its state. Only copies are used, as using one changes it."""

    digest: str
    decoder: Any = field(compare=False)

    @staticmethod
    def of(decoder: Any) -> "DecoderObject":
        try:
            state = pickle.dumps(decoder, protocol=5)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(
                f"The decoder {type(decoder).__name__} must pickle, but: {error}. Give one that has not "
                "decoded yet, and define its class at the top level of a file."
            ) from error
        return DecoderObject(hashlib.sha256(state).hexdigest(), copy.deepcopy(decoder))

    @property
    def identity(self) -> str:
        return f"object:{self.digest}"

    def fresh(self) -> Any:
        return copy.deepcopy(self.decoder)


class UsersDecoder(SinterStage):
    """It gets the model and the shots as they are, as from sinter."""

    can = Abilities("decomposed", takes_likely_errors=True, may_crash=True)

    code: InstanceOf[DecoderFile] | InstanceOf[DecoderObject]
    decompose: bool = True

    @property
    def abilities(self) -> Abilities:
        return self.can if self.decompose else replace(self.can, form="whole")

    def dem(self, model: ErrorModel) -> stim.DetectorErrorModel:
        return model.dem

    def watched(self, model: ErrorModel) -> None:
        return None

    def sinter_decoder(self) -> Any:
        decoder = self.code.fresh()
        # sinter's command line wants a dict from names to decoders, so users' files often return one.
        if isinstance(decoder, dict) and len(decoder) == 1:
            (decoder,) = decoder.values()
        if not is_sinter_decoder(decoder):
            raise InputError(f"The decoder must be one sinter.Decoder, but is {decoder!r}.")
        return decoder


def is_sinter_decoder(value: Any) -> bool:
    return hasattr(value, "compile_decoder_for_dem") or hasattr(value, "decode_via_files")


@cache
def _module(source: str) -> types.ModuleType:
    module = types.ModuleType(f"qecsweep_decoder_{_module.cache_info().misses}")
    sys.modules[module.__name__] = module  # dataclasses and pickle look a class's module up by name
    exec(compile(source, "<decoder file>", "exec"), module.__dict__)
    return module

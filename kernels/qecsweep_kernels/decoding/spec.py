"""Which decoder a point uses. A spec is plain data: making or loading one runs none of a user's code."""

import difflib
import hashlib
import pickle
from dataclasses import dataclass, field
from typing import Any

from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoding.model_text import parse_model
from qecsweep_kernels.errors import InputError

GAP_DECODERS = ("matching", "pymatching")
GRAPH_DECODERS = (*GAP_DECODERS, "pymatching-correlated", "fusion_blossom")
DECODER_NAMES = ("none", *GRAPH_DECODERS, "hypergraph_union_find", "mw_parity_factor", "vacuous")


@dataclass(frozen=True, slots=True)
class DecoderFile:
    """`function()` in the Python text `source` returns a `sinter.Decoder`."""

    source: str
    function: str


@dataclass(frozen=True, slots=True)
class DecoderObject:
    """A `sinter.Decoder`, told from others by its class's name and its state."""

    digest: str
    decoder: Any = field(compare=False)


@dataclass(frozen=True, slots=True)
class DecoderSpec:
    """`name` is one of DECODER_NAMES, or only a label if `custom` is given."""

    name: str = "none"
    custom: DecoderFile | DecoderObject | None = None
    model: Circuit | str | None = None  # a bound circuit, or the text of a .dem; None for the task's circuit
    gaps: bool = False

    def __post_init__(self) -> None:
        if self.custom is None and self.name not in DECODER_NAMES:
            raise InputError(_unknown_name(self.name))
        if self.gaps and not self.is_one_of(GAP_DECODERS):
            raise InputError(f"Gaps need the decoder 'matching' or 'pymatching', not {self.name!r}.")

    def is_one_of(self, names: tuple[str, ...]) -> bool:
        return self.custom is None and self.name in names

    @property
    def decodes(self) -> bool:
        return not self.is_one_of(("none",))

    def identity(self) -> dict[str, str | bool]:
        """All that decides counts, as JSON values. Labels, and a model's comments and layout, do not."""
        if not self.decodes:
            return {"decoder": "none"}
        return {"decoder": self._decoder_identity(), "model": self._model_identity(), "gaps": self.gaps}

    def _decoder_identity(self) -> str:
        if isinstance(self.custom, DecoderFile):
            lines = "\n".join(self.custom.source.splitlines())
            return f"file:{_digest(lines.encode())}:{self.custom.function}"
        return self.name if self.custom is None else f"object:{self.custom.digest}"

    def _model_identity(self) -> str:
        if self.model is None:
            return ""
        if isinstance(self.model, str):
            return f"dem:{_digest(str(parse_model(self.model)).encode())}"
        return f"circuit:{circuit_digest(self.model).hex()}"


def decoder_spec(decoder: Any) -> DecoderSpec:
    """The spec of a decoder's name or of a `sinter.Decoder`."""
    if isinstance(decoder, str):
        return DecoderSpec(decoder)
    name = type(decoder).__name__
    try:
        state = pickle.dumps(decoder, protocol=5)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"The decoder {name} must pickle, but: {error}. Define its class at the top level of a file."
        ) from error
    return DecoderSpec(name, DecoderObject(_digest(state), decoder))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _unknown_name(name: str) -> str:
    if name == "perfectionist":
        return (
            "To discard on any detection, as 'perfectionist' does, use postselect = \"all\" and no decoder."
        )
    close = difflib.get_close_matches(name, DECODER_NAMES, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return (
        f"There is no decoder named {name!r}.{hint} The names are {', '.join(DECODER_NAMES)}; "
        "give any other sinter decoder as 'my_file.py:function'."
    )

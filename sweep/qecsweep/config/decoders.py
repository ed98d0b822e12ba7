"""The decoders that a config names, and the model that it gives them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from qecsweep.config.schema import Config
from qecsweep.config.template import PathTemplate, Template
from qecsweep.inputs.files import in_folder, read_text, split_function
from qecsweep.inputs.messages import located
from qecsweep.inputs.values import Parameters
from qecsweep_kernels.decoding.spec import GAP_DECODERS, DecoderFile, DecoderSpec, decoder_spec
from qecsweep_kernels.errors import InputError


def decoders_of(config: Config, folder: Path) -> dict[str, DecoderSpec]:
    """By name, and as yet without a model."""
    with located("decoder"):
        listed = [spec_of(decoder, folder) for decoder in config.decoder]
        specs = {spec.name: spec for spec in listed}
        if len(specs) < len(set(listed)):
            raise InputError("Two decoders have one name. Give each a class or a function of its own.")
    if config.gaps and not any(spec.is_one_of(GAP_DECODERS) for spec in listed):
        raise InputError(f"gaps: Gaps need the decoder {' or '.join(map(repr, GAP_DECODERS))}.")
    if config.decoder_model and not any(spec.decodes for spec in listed):
        raise InputError('decoder_model: No decoder reads it. Add decoder = "pymatching", or another.')
    return {name: replace(s, gaps=config.gaps and s.is_one_of(GAP_DECODERS)) for name, s in specs.items()}


def spec_of(decoder: Any, folder: Path) -> DecoderSpec:
    reference = split_function(decoder, folder) if isinstance(decoder, str) else None
    if reference is None:
        return decoder_spec(decoder)
    path, function = reference
    return DecoderSpec(decoder, DecoderFile(read_text(path), function))


class ModelFiles:
    """`decoder_model`: a circuit or a .dem. Its path may hold placeholders, as its text may."""

    def __init__(self, path: str, folder: Path) -> None:
        self.is_circuit = not path.lower().endswith(".dem")
        self._path = PathTemplate(path)
        self._folder = folder
        self._templates: dict[Path, Template] = {}

    def path(self, parameters: Parameters) -> Path:
        return in_folder(self._path.filled(parameters), self._folder)

    def template(self, parameters: Parameters) -> Template:
        path = self.path(parameters)
        if path not in self._templates:
            text = read_text(path)
            with located(path):
                self._templates[path] = Template(text)
        return self._templates[path]

    def names(self, parameters: Parameters) -> set[str]:
        return self._path.names | self.template(parameters).names

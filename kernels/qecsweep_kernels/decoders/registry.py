"""Every decoder by its name. A module is imported only when its decoder is asked for."""

import pkgutil

from qecsweep_kernels.decoders.stages.interface import Stage
from qecsweep_kernels.errors import InputError, suggestion

DECODERS = {
    "best": "best:Best",
    "matching": "matching.stages:Matching",
    "correlated_matching": "matching.stages:CorrelatedMatching",
    "desaturation": "matching.stages:Desaturation",
    "pymatching": "matching.stages:PyMatching",
    "relay": "belief.stages:Relay",
    "belief_propagation": "belief.stages:BeliefPropagation",
    "beam": "beam.stages:Beam",
    "handover": "stages.composed:Handover",
    "ensemble": "stages.composed:Ensemble",
    "windows": "stages.windows:Windows",
    "pymatching-correlated": "external.through_sinter:PyMatchingCorrelated",
    "fusion_blossom": "external.through_sinter:FusionBlossom",
    "hypergraph_union_find": "external.through_sinter:HypergraphUnionFind",
    "mw_parity_factor": "external.through_sinter:ParityFactor",
    "vacuous": "external.through_sinter:Vacuous",
    "chromobius": "external.through_sinter:Chromobius",
    "bposd": "external.ldpc:BpOsd",
    "bplsd": "external.ldpc:BpLsd",
    "tesseract": "external.tesseract:Tesseract",
}


def decoder_class(name: str) -> type[Stage]:
    if name == "perfectionist":
        raise InputError(
            "To discard on any detection, as 'perfectionist' does, use postselect = \"all\" and no decoder."
        )
    if name not in DECODERS:
        raise InputError(
            f"There is no decoder named {name!r}. {suggestion(name, ['none', *DECODERS])} "
            "Give any other sinter decoder as 'my_file.py:function'."
        )
    found: type[Stage] = pkgutil.resolve_name(f"{__package__}.{DECODERS[name]}")
    return found


def name_of(stage: type[Stage]) -> str:
    path = f"{stage.__module__.removeprefix(f'{__package__}.')}:{stage.__name__}"
    return next(name for name, listed in DECODERS.items() if listed == path)

"""The configs that come with the package."""

from pathlib import Path

from qecsweep_kernels.errors import InputError, suggestion

FOLDER = Path(__file__).parent.parent / "examples"


def example_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def example_path(name: str) -> Path:
    stem = name.removesuffix(".toml")
    if stem not in example_names():
        raise InputError(f"There is no example named {name!r}. {suggestion(stem, example_names())}")
    return FOLDER / f"{stem}.toml"

"""What several commands share: their options, the checks of those, and the writing of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer
from typer.core import TyperCommand

from qecsweep_kernels.errors import InputError

Format = TypeVar("Format", bound=str)
OutFormat = Literal["01", "b8", "dets", "parquet"]

DeviceOption = Annotated[Literal["auto", "gpu", "cpu"], typer.Option(help="gpu never falls back.")]
Folder = Annotated[str, typer.Argument(metavar="DIR", help="A results folder.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config key.")
]
X = Annotated[
    str | None, typer.Option("--x", help="The noise parameter. Default: p, or the one that varies.")
]
Size = Annotated[str | None, typer.Option(help="The parameter that is the code's size. Default: d.")]
Where = Annotated[str | None, typer.Option(help="A condition on the summary's columns, such as 'd > 3'.")]
TableFile = Annotated[
    Path | None, typer.Option("--out", metavar="FILE", help="Write the table as .csv, .md or .tex.")
]
PerRound = Annotated[
    str | None, typer.Option(help="Give rates per round, for so many rounds, such as '3 * d'.")
]
PerObservable = Annotated[
    str | None, typer.Option(help="Give rates per observable, for so many observables.")
]


# Any other ending, such as .txt or .out, promises nothing about what a file holds.
_FORMATS = re.compile(
    r"csv|tsv|jsonl?|ya?ml|toml|xml|html?|md|rst|tex|xlsx?|ods|docx?|parquet|feather|arrow|h5|hdf5?|np[yz]|mat|"
    r"pkl|pickle|db|sqlite3?|png|svg|pdf|jpe?g|gif|tiff?|e?ps|webp|gz|bz2|xz|zst|zip|tar|"
    r"stim|dem|01|b8|r8|ptb64|hits|dets"
)


class Command(TyperCommand):
    """Refuses what would be dropped in silence: the first of two values, or the ending of a folder's name."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args([*args])
        options: list[Any] = [option for option in given if option.param_type_name == "option"]
        for option, times in Counter(options).items():
            name, value = " or ".join([*option.opts, *option.secondary_opts]), values[option.name]
            # A flag that is repeated loses nothing, unless its opposite is given too.
            can_clash = not option.is_flag or all(
                {*args} & {*own} for own in (option.opts, option.secondary_opts)
            )
            if times > 1 and can_clash and not option.multiple:
                raise InputError(f"{name} is given {times} times, and only one can count. Give it once.")
            if option.multiple and "=" in (option.metavar or ""):
                key, times = Counter(pair.partition("=")[0].strip() for pair in value).most_common(1)[0]
                if times > 1:
                    raise InputError(
                        f"{name} {key} is given {times} times, and only one can count. Give it once."
                    )
            is_new_folder = option.metavar == "DIR" and isinstance(value, str) and not Path(value).is_dir()
            if is_new_folder and _FORMATS.fullmatch(ending := _ending(Path(value))) and not ending.isdigit():
                raise InputError(
                    f"{name} {value} would be a folder, not a .{ending} file. Leave out the ending."
                )
        return super().parse_args(ctx, args)


def format_of(path: Path, forms: Sequence[Format]) -> Format | None:
    return next((form for form in forms if form == _ending(path)), None)


def output_format(out: Path, written: Sequence[Format], default: Format | None = None) -> Format:
    """That of the file's ending, or the default if the ending names none."""
    if chosen := format_of(out, written) or (None if _FORMATS.fullmatch(_ending(out)) else default):
        return chosen
    raise InputError(f"--out {out} must end in {' or '.join(f'.{form}' for form in written)}. Rename it.")


def _ending(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def write_output(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except (IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None

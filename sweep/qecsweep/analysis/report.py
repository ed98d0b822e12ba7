"""One HTML page of a results folder, to read or to send.

Invariant: the page loads nothing and runs nothing, and all text that comes from the folder is escaped.
"""

import base64
import hashlib
import html
import json
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import PurePosixPath
from string import Template

import pandas as pd

from qecsweep.analysis.compare import comparison
from qecsweep.analysis.designs import designs_and_conditions
from qecsweep.analysis.families import ROUND_NAMES, choose_axes, is_size, strengths
from qecsweep.analysis.fit import fit
from qecsweep.analysis.fit_table import fit_frame, fit_rows
from qecsweep.analysis.observables import chosen_rates
from qecsweep.analysis.plot import View, rendered, rendered_ranking, shows_ranking
from qecsweep.analysis.ranking_table import ranking_notes, ranking_rows
from qecsweep.analysis.rounds import counts_rounds
from qecsweep.analysis.selection import meeting, selected
from qecsweep.analysis.table_formats import Rows, html_table
from qecsweep.store.definitions import stored_definitions
from qecsweep.store.display import printable, summary_rows
from qecsweep.store.folder import Folder, Location, open_folder
from qecsweep.store.provenance import RunRecord, stored_files, stored_runs
from qecsweep.store.summary import interval_methods, load_summary, read_ledger
from qecsweep_kernels.build import build_id
from qecsweep_kernels.errors import InputError

MOST_ROWS = 2000  # of one table


def report(location: Location, view: View) -> str:
    folder = open_folder(location)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        table = selected(summary := load_summary(location), view.where)
        wanted = meeting(summary[summary["in_config"]], view.where)
        if empty := len(set(wanted["point_id"][wanted["shots"] == 0]) - set(table["point_id"])):
            warnings.warn(f"{empty} points have no shots, and are left out.", stacklevel=1)
        # A mistake in the options ends the command. What the results lack is said in the page.
        choose_axes(chosen_rates(location, view.where, view.unit), view.x, view.size)
        results = _Results(location, table, view)
        sections = {"Plots": results.plots(), "Fits": results.fits(), "Ranking": results.ranking()}
        parts = {title: _or_why_not(blocks) for title, blocks in sections.items()}
    cautions = dict.fromkeys(str(each.message) for each in caught or () if each.category is UserWarning)
    parts = {
        "Warnings": "".join(map(_paragraph, cautions)),
        **parts,
        "Points": _table(summary_rows(table)) + _paragraph("These rates are per kept shot."),
        "Methods": "".join(_methods(folder, table, view)),
        "Provenance": "".join(_provenance(folder, set(table["point_id"]))),
    }
    parts = {title: text for title, text in parts.items() if text}
    points = table.drop_duplicates("point_id")
    chosen = f", for which {view.where}" * bool(view.where)
    return Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8")).substitute(
        title=_text(PurePosixPath(folder.root).name or folder),
        lead=_text(f"{len(points):,} points{chosen}, with {sum(map(int, points['shots'])):,} shots."),
        contents=" ".join(f'<a href="#{title.lower()}">{title}</a>' for title in parts),
        sections="\n".join(f'<h2 id="{title.lower()}">{title}</h2>\n{text}' for title, text in parts.items()),
        build=_text(build_id()),
    )


class _Results:
    """Each section gives its blocks of HTML, and raises InputError where the results have no more."""

    def __init__(self, location: Location, table: pd.DataFrame, view: View) -> None:
        self._location, self._table, self._view = location, table, view

    def plots(self) -> Iterator[str]:
        yield _picture(rendered(self._location, self._view, "svg"), "Logical error rates")

    def fits(self) -> Iterator[str]:
        view, unit = self._view, self._view.unit
        if not (view.size or counts_rounds(self._table) or any(is_size(str(name)) for name in self._table)):
            return
        results = fit(
            self._location,
            x=None if view.x and is_size(view.x) else view.x,
            size=view.size,
            where=view.where,
            per_round=unit.per_round,
            per_observable=unit.per_observable,
            observable=unit.observable,
            combine=unit.combine,
            target=view.target,
            qubits=view.qubits,
        )
        yield _table(fit_rows(fit_frame(results)))
        if any("curves" in result for result in results):
            yield _paragraph("Each error per round is from the decay of the fidelity over the rounds.")
            yield from map(_paragraph, dict.fromkeys(result["note"] for result in results))
            return
        for note in dict.fromkeys(result["note"] for result in results if result["threshold"] is None):
            yield _paragraph(f"No threshold. {note}")
        if any(result["suppression"] for result in results):
            size = results[0]["size"]
            by_size = replace(view, kind="errors", x=size, size=None)
            yield _picture(rendered(self._location, by_size, "svg"), f"Logical error rates against {size}")

    def ranking(self) -> Iterator[str]:
        by, _ = designs_and_conditions(self._table, [])
        if all(is_size(name) or name in (*ROUND_NAMES, *strengths(self._table)) for name in by):
            return
        found = comparison(self._location, None, None, self._view.where, self._view.unit)
        yield from (_table(ranking_rows(found)), *map(_paragraph, ranking_notes(found)))
        if not found.conditions and not shows_ranking(self._table, self._view):
            yield _picture(rendered_ranking(found, "svg"), "The ranking")


def _or_why_not(blocks: Iterable[str]) -> str:
    done = []
    try:
        for block in blocks:
            done.append(block)  # one by one, so that those before an error stay
    except InputError as error:
        done.append(_paragraph(str(error)))
    return "".join(done)


def _methods(folder: Folder, table: pd.DataFrame, view: View) -> Iterator[str]:
    yield _paragraph(
        f"Sampling is {' and '.join(sorted(set(table['method'])))}. A kept shot is an error if a scored "
        f"observable is predicted wrongly. The points' intervals are {interval_methods(table['method'])}. "
        f"Plots, fits and rankings give the rate {view.unit}."
    )
    if view.unit.per_round:
        yield _paragraph(
            f"For N = {view.unit.per_round} rounds, an observable's rate P "
            "is (1 - (1 - 2P)^(1/N)) / 2 per round."
        )
    if view.unit.per_observable:
        yield _paragraph(f"For N = {view.unit.per_observable}, a rate P is 1 - (1 - P)^(1/N) per observable.")
    yield _paragraph(
        "A threshold is from a finite-size scaling fit near the crossing, and its interval allows for drift "
        "with size. A suppression factor is the fall in the rate from d to d + 2, from a line through the "
        "rate's logarithm by the binomial likelihood. A pseudo-threshold is where a code fails as often as "
        "its bare logical qubits."
    )
    yield from (_paragraph(f"Noise model {name}.") for name in table["noise_model"].unique() if name)
    firsts = table[table["decoder"] != "none"].drop_duplicates(["decoder", "decoder_revision"])
    settings = {
        row["point_id"]: row["settings"] for row in stored_definitions(folder, set(firsts["point_id"]))
    }
    yield _table(
        [
            {
                "decoder": name,
                "revision": "" if pd.isna(revision) else f"{revision:g}",
                "options, at its first point": _options(settings.get(point_id)),
            }
            for point_id, name, revision in firsts[["point_id", "decoder", "decoder_revision"]].to_numpy()
        ]
    )


def _options(settings: str | None) -> str:
    options = json.loads(settings or "{}").get("options") or {}
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in dict(options).items())


def _provenance(folder: Folder, point_ids: set[str]) -> Iterator[str]:
    shots: dict[tuple[str, str, str], int] = {}
    for entry in (entry for entry in read_ledger(folder).entries() if entry.stream.point_id in point_ids):
        key = entry.device, entry.version, entry.stream.seed
        shots[key] = shots.get(key, 0) + entry.tally.counts.shots
    yield _table([{"device": d, "build": b, "seed": s, "shots": f"{n:,}"} for (d, b, s), n in shots.items()])
    if not (runs := stored_runs(folder)):
        yield _paragraph("The folder has no record of its runs: its counts are imported, or are from before.")
        return
    yield _table([{"started": run.started, "command": " ".join(run.command)} for run in runs])
    versions = {
        name: dict.fromkeys(run.versions[name] for run in runs if name in run.versions)
        for run in runs
        for name in run.versions
    }
    yield _paragraph(
        "Versions: " + "; ".join(f"{name} {' and '.join(own)}" for name, own in versions.items()) + "."
    )
    yield _or_why_not(_last_inputs(folder, runs[-1]))


def _last_inputs(folder: Folder, run: RunRecord) -> Iterator[str]:
    stored = stored_files(folder, run)
    config = stored.get(run.config_file or "", json.dumps(run.config, indent=2).encode())
    lines = [*config.decode(errors="replace").splitlines(), *(f"# --set {each}" for each in run.overrides)]
    yield "<h3>The last config</h3><pre>" + "\n".join(_text(line.expandtabs()) for line in lines) + "</pre>"
    yield _table(
        [
            {
                "file": PurePosixPath(path).name,
                "bytes": f"{len(data):,}",
                "SHA-256": hashlib.sha256(data).hexdigest(),
            }
            for path, data in stored.items()
        ]
    )


def _table(rows: Rows) -> str:
    more = _paragraph(f"These are the first {MOST_ROWS:,} of {len(rows):,} rows.") * (len(rows) > MOST_ROWS)
    return html_table(rows[:MOST_ROWS]) + more if rows else ""


def _picture(svg: bytes, description: str) -> str:
    """As an image, in which a browser runs no script."""
    return (
        f'<img alt="{_text(description)}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
    )


def _paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>\n"


def _text(text: object) -> str:
    return html.escape(printable(text))

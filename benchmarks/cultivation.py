"""Whole runs through Ray on the public cultivation circuits, which FOLDER holds with reference.json.

python benchmarks/cultivation.py direct FOLDER OUT       d = 3 and 5 against other samplers' counts
python benchmarks/cultivation.py curve FOLDER OUT        the d = 5 curve by stratified sampling
python benchmarks/cultivation.py agreement FOLDER OUT    stratified against direct sampling
"""

import json
import time
from pathlib import Path

import pandas as pd
import typer
from scipy.stats import chi2_contingency

import qecsweep

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)
pd.options.display.float_format = "{:.6g}".format
RATES = ["error_rate", "error_rate_low", "error_rate_high"]


def run(config, out):
    start = time.perf_counter()
    table = qecsweep.run({"seed": 1} | config, out)
    print(f"{out.name}: {time.perf_counter() - start:.1f} s in all, {table.seconds.sum():.1f} s in shards")
    return table


def cultivation(folder, distances, strengths, **settings):
    circuits = [str(folder / f"cultivation_d{distance}.stim") for distance in distances]
    return {
        "circuits": circuits,
        "postselect": "all",
        "grid": {"p": strengths},
        "noise": {"rescale_from": 0.001},
    } | settings


def p_value(hits, trials, other_hits, other_trials):
    return chi2_contingency([[hits, trials - hits], [other_hits, other_trials - other_hits]]).pvalue


@app.command()
def direct(folder: Path, out: Path, seconds: float = 5):
    """--seconds is for each of the six points."""
    config = cultivation(
        folder, (3, 5), [0.0005, 0.001, 0.002], reference="raw", stop={"max_seconds": seconds}
    )
    table = run(config, out)
    print(table[["circuit", "p", "shots", "discard_rate", "errors", *RATES]].to_string())
    for theirs in json.loads((folder / "reference.json").read_text()):
        same = (table.circuit + ".stim" == theirs["circuit"]) & (table.p == theirs.get("rescale_to", 0.001))
        for row in table[same].itertuples():
            discards = p_value(row.discards, row.shots, theirs["discards"], theirs["shots"])
            errors = p_value(row.errors, row.shots, theirs["errors"], theirs["shots"])
            print(f"{row.circuit} p={row.p}: p-values {discards:.2g} (discards) and {errors:.2g} (errors)")


@app.command()
def curve(folder: Path, out: Path, relative_error: float = 0.03):
    strengths = {"start": 1e-4, "stop": 2e-3, "num": 10, "log": True}
    stop = {"relative_error": relative_error, "max_seconds": 10}
    table = run(cultivation(folder, (5,), strengths, method="stratified", stop=stop), out)
    table["within"] = (table.error_rate_high / table.error_rate - 1).round(3)
    table["direct_shots"] = (1.96 / table.within) ** 2 / table.error_rate / (1 - table.discard_rate)
    print(
        table[["p", "shots", "effective_shots", "discard_rate", *RATES, "within", "direct_shots"]].to_string()
    )


@app.command()
def agreement(folder: Path, out: Path):
    surface = {"generator": "surface_code:rotated_memory_z", "grid": {"d": 7, "p": [0.0005, 0.001, 0.003]}}
    studies = {
        "d3": cultivation(folder, (3,), [0.0005, 0.001, 0.002, 0.005], stop={"relative_error": 0.005}),
        "d5": cultivation(folder, (5,), [0.001], stop={"relative_error": 0.03}),
        "surface": surface | {"decoder": "matching", "stop": {"relative_error": 0.015}},
    }
    for name, config in studies.items():
        tables = [
            run(config | {"method": method}, out / f"{name}-{method}") for method in ("direct", "stratified")
        ]
        print(
            pd.concat(tables).sort_values("p")[["p", "method", "discard_rate", *RATES, "seconds"]].to_string()
        )


if __name__ == "__main__":
    app()

"""A summary as sinter's CSV."""

import hashlib
import json
import re
from collections import Counter

import pandas as pd
import sinter

from qecsweep.analysis.gaps import GAP_KEY, has_gaps
from qecsweep.analysis.observable_counts import as_custom_counts
from qecsweep.analysis.selection import records
from qecsweep.analysis.sinter_metadata import FACTS
from qecsweep.analysis.table_formats import inert
from qecsweep.columns import parameter_columns
from qecsweep.methods.registry import COUNTING_METHODS
from qecsweep_kernels.errors import InputError

EXPORTED_ID = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{8})?")  # sinter's own have 64 digits


def sinter_csv(table: pd.DataFrame) -> str:
    if len(others := table["method"][~table["method"].isin(COUNTING_METHODS)]):
        raise InputError(
            f"{len(others)} of the points are {' or '.join(sorted(set(others)))}, and sinter would take "
            "their counts for direct ones. "
            "Leave them out with --where \"method == 'direct'\", and read their rates in the summary."
        )
    lines = [sinter.CSV_HEADER]
    names = ["circuit", "noise_model", *parameter_columns(table)]
    for row, is_shared in zip(records(table), table["point_id"].duplicated(keep=False), strict=True):
        counts = dict(row["custom_counts"]) | as_custom_counts(row)
        if has_gaps(counts):  # the tools that read gaps refuse any other key beside them
            counts = {key: count for key, count in counts.items() if GAP_KEY.fullmatch(key)}
        label = {
            name: row[name]
            for name in names
            if pd.notna(row[name]) and (row[name] != "" or name in names[2:])
        }
        facts = {
            name: int(row[name])
            for name, usual in FACTS.items()
            if pd.notna(row.get(name)) and row[name] != usual
        }
        # Several rows can be one point, and sinter allows an id only one set of metadata.
        own = hashlib.sha256(json.dumps(label, sort_keys=True).encode()).hexdigest()[:8]
        stats = sinter.TaskStats(
            strong_id=inert(row["point_id"] + f"-{own}" * is_shared),
            decoder=inert(row["decoder"]),
            json_metadata=label | facts,
            shots=row["shots"],
            errors=row["errors"],
            discards=row["discards"],
            seconds=row["seconds"],
            custom_counts=Counter({key: int(count) for key, count in counts.items()}),
        )
        lines.append(stats.to_csv_line())
    return "\n".join(lines) + "\n"

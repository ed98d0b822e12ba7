"""The names that the summary keeps for itself. Every other column is a parameter."""

from typing import TYPE_CHECKING

from qecsweep.methods.registry import METHODS

if TYPE_CHECKING:
    import pandas as pd

REVISIONS = ("decoder_revision", "method_revision")
RESULT_COLUMNS = frozenset(
    {
        "point_id",
        "circuit",
        "decoder",
        "noise_model",
        "method",
        *REVISIONS,
        "stratum",
        "shots",
        "discards",
        "errors",
        "observable_errors",
        "scored_observables",
        "custom_counts",
        "discard_rate",
        "error_rate",
        "error_rate_low",
        "error_rate_high",
        "exp_val_mean",
        "exp_val_stderr",
        "seconds",
        "complete",
        "in_config",
        *(name for method in METHODS.values() for name in method.summary_columns),
    }
)

SOURCE, RECORDED = "source", "recorded"  # the parameter that `simulate` adds, and its value for the files

# The parameters of the points that `budget = true` adds.
VARIED_KIND, VARIED_SCALE = "budget_kind", "budget_scale"
RESERVED_NAMES = RESULT_COLUMNS | {VARIED_KIND, VARIED_SCALE}


def parameter_columns(summary: "pd.DataFrame") -> list[str]:
    return [name for name in summary.columns if name not in RESULT_COLUMNS]

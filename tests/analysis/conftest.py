import pytest

from qecsweep.points.point import Label
from qecsweep.scheduling.tally import Tally
from qecsweep.store.catalog import Listing
from qecsweep.store.summary import summarize, to_frame
from qecsweep_kernels.shots.counts import Counts


@pytest.fixture(scope="session")
def summary_of():
    """A summary of rows that give `shots`, `errors` and parameters, and any other count or name."""

    def build(rows):
        catalog, totals = {}, {}
        for number, row in enumerate(map(dict, rows)):
            counts = {name: row.pop(name) for name in Counts.__slots__ if name in row}
            circuit, decoder = row.pop("circuit", "c"), row.pop("decoder", "none")
            in_config = row.pop("in_config", True)
            catalog[f"id{number}"] = Listing(Label(circuit, row, decoder), stop=None, in_config=in_config)
            totals[f"id{number}"] = Tally(Counts(**counts), 1.0)
        return to_frame(summarize(catalog, totals, {}))

    return build

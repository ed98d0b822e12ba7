import csv
import io
import re
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from harness.results import entry, fill
from qecsweep import fit, plot
from qecsweep.analysis.fit_table import fit_frame
from qecsweep.analysis.plot import View
from qecsweep.analysis.report import report
from qecsweep.analysis.table_formats import html_table, table_text

NAMES = [
    "<script>alert(1)</script>",
    "a|b *c* _d_ `e` [f](g) ![h](i) &amp; ~~j~~ \\",
    r"\input{x} $1$ 50% #2 a_b^c & ~",
    '=1+1,"q"',
    "[1] --x",
]
ROWS = [{"name": name, "rate": "1.5e-06"} for name in NAMES]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize(
    "page", [html_table(ROWS), MarkdownIt("js-default", {"html": True}).render(table_text("md", ROWS, None))]
)
def test_names_stay_text_in_html_and_markdown(page):
    parsed = Page(page)
    assert parsed.tags <= {"div", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(NAMES) <= set(parsed.texts)


def test_names_stay_text_in_latex_and_numbers_get_powers():
    _, _, _, _, *lines, _, _ = table_text("tex", ROWS, None).splitlines()
    for line in lines:
        name, rate = line.removesuffix(r" \\").split(" & ")
        assert rate == r"$1.5\times10^{-6}$"
        assert not set(re.sub(r"\\[&%$#_{}]|\\text\w+\{\}|\{[][*`-]\}", "", name)) & set("\\{}$%&#_^~[<|")


def test_csv_keeps_all_digits_and_runs_no_formula():
    frame = pd.DataFrame({"name": NAMES, "rate": -1 / 3, "counts": [{"a": 1}] * 5})
    rows = list(csv.DictReader(io.StringIO(table_text("csv", ROWS, frame))))
    assert [row["name"] for row in rows] == [f"'{name}" if name[0] == "=" else name for name in NAMES]
    assert float(rows[0]["rate"]) == -1 / 3


def test_a_report_is_one_page_in_which_names_stay_text(tmp_path):
    parameters = {f"id{index}": {"design": name} for index, name in enumerate(NAMES)}
    folder = fill(tmp_path / "<i>", [entry(0, 100, point_id) for point_id in parameters], parameters)

    page = Page(report(folder, View()))

    assert not page.tags & {"script", "i", "link", "iframe"}
    assert all(link.startswith(("#", "data:image/")) for link in page.links)
    assert {*NAMES, "<i>", "Plots", "Ranking", "Points", "Methods", "Provenance"} <= set(page.texts)


def test_the_table_of_a_fit_over_rounds_has_each_size_and_their_factor(summary_of):
    rows = [
        {"d": d, "rounds": r, "shots": 10**8, "errors": round(1e8 * (1 - (1 - 2 * rate) ** r) / 2)}
        for d, rate in ((3, 0.01), (5, 0.005))
        for r in (5, 10, 20)
    ]
    frame = fit_frame(fit(summary_of(rows)))
    assert frame["at"].tolist() == ["d = 3", "d = 5", ""]
    assert frame["value"].tolist() == pytest.approx([0.01, 0.005, 2], rel=1e-3)


def test_a_plot_against_the_size_has_the_fitted_line(summary_of):
    plt.switch_backend("agg")
    rows = [{"d": d, "p": 0.001, "shots": 10**9, "errors": 10**8 // 2**d} for d in (3, 5, 7)]

    ax = plot(summary_of(rows), x="d")

    (line,) = (line for line in ax.lines if line.get_gid() == "fit")
    assert line.get_ydata() == pytest.approx([0.1 / 2**d for d in (3, 5, 7)], rel=1e-3)
    assert ax.get_legend().get_texts()[0].get_text() == "fit: Λ = 4"
    plt.close("all")

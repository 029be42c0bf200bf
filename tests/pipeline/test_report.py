import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from pipeline.report import charts
from pipeline.report.diagnostics import binned_means
from pipeline.report.tables import Section, write_sections

HOSTILE = "<script>alert('x')</script>"


def read_report(run):
    html = (run.output_dir / "report.html").read_text("utf-8")
    for svg in re.findall("(?s)<svg.*?</svg>", html):
        ElementTree.fromstring(svg)
        assert not re.search(r"\b(nan|inf)\b", svg)
    assert not re.search(r"<script|src=|href=|url\(", html)
    return html, re.findall("<h2>(.*?)</h2>", html)


def test_the_report_of_a_blend(run_shop, edit, shop, capsys):
    for name in ("train", "test"):
        edit(name, lambda table: table.rename(columns={"weight": HOSTILE}))
    (shop / "paints.csv").write_text("colour,price\nred,3\n")
    lookup = {"step": "lookup", "args": {"source": "paints", "by": "colour"}}
    features = {"paint": lookup, "common": {"step": "count", "args": {"columns": "colour"}}}
    run = run_shop("model=[gbt,gblinear]", "blend=mean", tables={"paints": {}}, features=features)
    html, titles = read_report(run)
    assert set(titles) >= {
        "Scores by fold",
        "Learning curves",
        "Importance by feature",
        "Importance by group",
        "Blend weights",
        "Correlation of out-of-fold predictions",
        "Calibration",
        "Confusion",
    }
    assert "&lt;script&gt;" in html and "no labels: common (count)." in html
    terminal = capsys.readouterr().out
    rate = f"{run.metrics['feature_steps'][0]['match_rate']:.1%}"
    for value in (rate, *(f"{run.metrics[key]:.5f}" for key in ("cv_score", "naive_score"))):
        assert value in html and value in terminal


@pytest.mark.parametrize(
    ("task", "metric", "title"),
    [("binary", "auc", "Confusion"), ("regression", "mae", "Residuals")],
)
def test_plots_suit_the_task(run_shop, edit, task, metric, title):
    edit("train", lambda table: table.assign(size=table["size"].eq("large").astype(int)))
    keys = {"task": task, "metric": metric, "files": {"sample": None}}
    titles = read_report(run_shop("cv=plain", "model=gbt", competition=keys))[1]
    assert set(titles) & {"Confusion", "Residuals"} == {title}


def test_binned_means_agree_with_pandas():
    predicted, actual = np.random.default_rng(0).random((2, 500))
    expected = pd.DataFrame({"x": predicted, "y": actual}).groupby(pd.qcut(predicted, 15)).mean()
    np.testing.assert_allclose(binned_means(predicted, actual), expected.T)


def test_intervals_are_drawn_to_scale_and_may_be_endless():
    svg = charts.intervals([HOSTILE, "b", "c"], [1, 3, 0], [0.5, 2, -np.inf], [1.5, 4, np.inf])
    one, three, zero = (float(dot.get("cx")) for dot in ElementTree.fromstring(svg).iter("circle"))
    assert three - zero == pytest.approx(3 * (one - zero), abs=0.3)
    assert "<script" not in svg and "inf" not in svg


def test_a_table_keeps_numbers_and_disarms_formulas(tmp_path):
    frame = pd.DataFrame({"@name": ["-x", "a_b\n|c"], "gain": [-0.5, None], "n": [1, 2]})
    write_sections(tmp_path, "table", "table", [Section("", frame)], frame)
    read = pd.read_csv(tmp_path / "table.csv")
    assert list(read.columns) == ["'@name", "gain", "n"]
    assert read.iloc[0].tolist() == ["'-x", -0.5, 1]
    assert (tmp_path / "table.md").read_text().splitlines()[-1] == r"| a_b \|c |  | 2 |"

"""`command=discover`, and the config that it writes."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml

import pipeline
from pipeline.errors import UserError
from tests.pipeline.competition_support import auto, lay_out, written
from tests.pipeline.discovery_support import coins, products, shops

SEARCH = ["command=discover", "discover.work=3"]


def mixed():
    table = shops().join(products(1500)[["a", "b"]])
    return table.assign(y=table.eval("y + 2 * a * b"))


def run_winner(result):
    _, _, folder, competition, *others = shlex.split(result.command)
    return pipeline.run(competition.partition("=")[2], *others, config_dir=folder)


def changes_of(result):
    return yaml.safe_load((result.output_dir / "changes.yaml").read_text())


def test_the_winners_are_ordinary_steps_that_score_as_reported(capsys):
    lay_out(coins(mixed()).rename(columns={"a": "<a> ${x}"}))
    config = "features: {mine: {step: derive, args: {columns: {twice: 2 * price}}}}"
    result = written("logloss", *SEARCH, config=config)
    assert result.held_out_score < 0.9 * result.current_score
    assert run_winner(result).metrics["cv_score"] == pytest.approx(result.best_score, abs=1e-12)
    steps = {step["step"] for step in changes_of(result)["features"]["discovered"]}
    assert {"derive", "group_statistics"} <= steps and "discover" not in steps
    assert (
        result.table["importance"].dropna().is_monotonic_decreasing
        and result.table["folds"].max() == 3
    )
    assert result.table["feature"][0] in capsys.readouterr().out
    page = (result.output_dir / "features.html").read_text()
    assert "&lt;a&gt;" in page and "<a> $" not in page


def test_five_thousand_candidates_leave_a_noise_target_at_chance():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1100, 30))).add_prefix("x")
    lay_out(table.assign(won=random.integers(2, size=len(table))))
    result = written("auc", "command=discover", "discover.work=6")
    text = (result.output_dir / "features.md").read_text()
    assert int(re.search(r"screened ([\d,]+)", text)[1].replace(",", "")) >= 5000
    for score in result.held_out_score, result.best_score, run_winner(result).metrics["cv_score"]:
        assert abs(score - 0.5) < 0.05
    assert result.held_out_score == result.current_score and "trains as before" in text


def test_it_drops_a_column_that_hurts_even_a_users_own():
    """From a team's number a model learns the team's luck, which says nothing of other teams."""
    random, table = np.random.default_rng(0), products(3000)[["a", "b"]]
    team = np.arange(len(table)) // 12
    table["y"] = table["a"] + table["b"] + 2 * random.normal(size=250)[team]
    lay_out(coins(table).assign(team=team))
    step = "{step: derive, args: {columns: {number: \"'k' || team\"}}}"
    config = f"features: {{mine: {step}}}"
    search = [
        *SEARCH,
        "discover.families=[]",
        "cv=group",
        "cv.group=team",
        "competition.drop=[team]",
    ]
    search += ["gbt.early_stopping_rounds=0"]
    result = written("logloss", *search, config=config)
    assert changes_of(result) == {"without_columns": {"mine": ["number"]}}
    assert result.best_score < result.current_score
    assert run_winner(result).metrics["cv_score"] == pytest.approx(result.best_score, abs=1e-12)
    kept = written("logloss", *search, "discover.drop=false", config=config)
    assert not kept.settings.without_columns


def test_its_winners_replace_autos_step_and_a_second_search_adds_to_them():
    lay_out(coins(mixed()))
    first = auto("logloss", *SEARCH, "discover.families=[targets]", "discover.drop=false")
    assert all(step.step != "discover" for steps in first.settings.steps.values() for step in steps)
    _, _, folder, competition, *others = shlex.split(first.command)
    second = pipeline.run(competition.partition("=")[2], *others, *SEARCH, config_dir=folder)
    assert second.current_score == pytest.approx(first.best_score, abs=1e-12)
    assert list(changes_of(second)["features"]) == ["discovered_2"]
    assert second.held_out_score < second.current_score


def test_under_a_cutoff_the_written_steps_pass_the_audit():
    lay_out(coins(shops(2000)).assign(day=np.arange(2000) // 5))
    timed = ["competition.time=day", "cv=forward", "cv.period=60"]
    result = written("logloss", *SEARCH, *timed, "discover.families=[targets,counts,groups]")
    assert "target_encode" in set(result.table["step"])
    assert run_winner(result).metrics["cv_score"] == pytest.approx(result.best_score, abs=1e-12)
    _, _, folder, competition, *_ = shlex.split(result.command)
    audit = pipeline.run(competition.partition("=")[2], command="audit", config_dir=folder)
    assert [each for each in audit.findings if each.status == "failed"] == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["command=discover"], "at least 200 rows"),
        (["command=discover", "discover.work=0"], "discover.work must be more than 0"),
        (["command=discover", "discover.families=[sums]"], "unknown family 'sums'"),
        (["command=discover", "discover.columns=[won]"], "no column 'won'"),
        (["without_columns.columns=[aa]"], "without_columns.columns.*'a'"),
        (["without_columns.mine=[a]"], "without_columns.*mine"),
    ],
)
def test_mistakes_are_named(overrides, message):
    lay_out(coins(products(250)))
    with pytest.raises(UserError, match=message):
        written("auc", *overrides)

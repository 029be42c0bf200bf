"""What a search leaves behind: a table, and a config that runs as it stands."""

import re
import shlex
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml
from markupsafe import Markup

from pipeline.report.tables import Section, write_sections
from pipeline.report.terminal import show, show_table
from pipeline.settings import Settings
from pipeline.settings.interpolation import as_text
from pipeline.store import whole_folder

# Not for a competition's file: they belong to one command, or to config groups of their own.
_LEFT_OUT = {"command", "output_dir", "run", "model", "preset", "executor"}
_LEFT_OUT |= {"ablate", "discover", "tune"}


@dataclass(frozen=True)
class SearchResult:
    """What `command=tune`, `ablate` or `discover` found.

    Args:
        output_dir: The folder that holds the table, its plot and the winning config.
        table: A row for each trial, feature group or feature.
        current_score: The CV score of the config as it was given.
        best_score: The winner's CV score, on the folds that chose it.
        held_out_score: The search's CV score, with each fold's choice made on the other folds.
        settings: The winning config.
        command: The command line that runs it.
    """

    output_dir: Path
    table: pd.DataFrame = field(repr=False)
    current_score: float
    best_score: float
    held_out_score: float
    settings: Settings = field(repr=False)
    command: str


class Findings(NamedTuple):
    stem: str  # of the files' names
    title: str
    table: pd.DataFrame
    notes: list[str]
    chart: Markup
    brief: pd.DataFrame  # the part of the table that suits a terminal
    scores: tuple[float, float, float]  # in the order of `SearchResult`
    held_out_choice: str  # what each fold is scored with in the held-out estimate
    changes: dict[str, Any] | None = None  # the keys that the winner adds, to paste into a config


def publish(folder: Path, findings: Findings, winner: Settings, name: str) -> SearchResult:
    """Write and show it all, with `winner` as a config of this name."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)  # for a file, and for Hydra's grammar
    configs = {"competition": "# @package _global_\n" + _yaml(_competition_file(winner))}
    configs["preset"] = _yaml(asdict(winner.preset))
    if winner.model:
        configs["model"] = _yaml({key: model.given() for key, model in winner.model.items()})
    arguments = ["--config-dir", str(folder), *(f"{group}={name}" for group in configs)]
    command = shlex.join(["foldwise", *arguments])

    title = findings.title + (" (SYNTHETIC data)" if winner.is_synthetic else "")
    advice = f"To run the winning config: {command}"
    meaning = f"The held-out estimate scores each fold with {findings.held_out_choice}."
    names = ["current config", "winner, on the folds that picked it", "held-out estimate"]
    scores = pd.DataFrame({"score": names, "CV": findings.scores})
    sections = [
        Section("", findings.table, " ".join([*findings.notes, advice]), [findings.chart]),
        Section("What to expect on new rows", scores, meaning),
    ]
    with whole_folder(folder) as draft:
        write_sections(draft, findings.stem, title, sections, findings.table)
        if findings.changes:
            (draft / "changes.yaml").write_text(_yaml(findings.changes), encoding="utf-8")
        for group, text in configs.items():
            (draft / group).mkdir()
            (draft / group / f"{name}.yaml").write_text(text, encoding="utf-8")
    show_table(title, findings.brief)
    for line in findings.notes:
        show(line)
    show_table(sections[1].title, scores)
    places = [f"Table and plot: {folder / findings.stem}.html"]
    places += [f"The changes alone: {folder / 'changes.yaml'}"] if findings.changes else []
    for line in [meaning, *places, advice]:
        show(line)
    return SearchResult(folder, findings.table, *findings.scores, winner, command)


def _competition_file(settings: Settings) -> dict[str, Any]:
    """Every setting in full, since the command line may have changed any of them."""
    values = {key: value for key, value in asdict(settings).items() if key not in _LEFT_OUT}
    if values["gbt"].get("eval_metric") == settings.competition.metric:
        del values["gbt"]["eval_metric"]  # so that it goes on following the metric
    return {"without": settings.without} | values


class _Dumper(yaml.SafeDumper):
    """Writes a list of names on one line, as people do."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        is_plain = not any(isinstance(each, dict) for each in sequence)
        return super().represent_sequence(tag, sequence, is_plain)


def _yaml(values: dict[str, Any]) -> str:
    return yaml.dump(
        as_text(values), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100
    )

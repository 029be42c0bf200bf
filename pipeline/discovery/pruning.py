"""Finds the columns that hurt: those that a model uses, and is the worse for on other rows."""

from collections.abc import Collection, Sequence

from pipeline.discovery.candidates import Candidate
from pipeline.discovery.judge import Judge

_CONFIDENCE = 1.5  # standard errors, since the rows that judge a suspect have also named it


def harmful(
    judge: Judge, found: Sequence[Candidate], kept: Collection[str], work: float
) -> list[str | Candidate]:
    """Of the model's own columns and those `found`, but for `kept`. All the suspects are left out,
    then the worse half of them, and so on. The best of these models must clearly lead."""
    limit, everything = judge.work + work, [found] * len(judge.folds)
    best = whole = judge.verdict(everything)
    worth = judge.worth(whole, everything)
    suspects = sorted((n for n in worth if worth[n] < 0 and n not in kept), key=worth.__getitem__)
    # A model needs a column, and the worst of them all may be the only one that it has.
    while suspects and set(judge.rows.seen.columns) <= set(suspects):
        suspects.pop()
    chosen: list[str | Candidate] = []
    while suspects and judge.work + judge.work_of(everything, whole.rounds) <= limit:
        rest = [each for each in found if each not in suspects]
        columns = [each for each in suspects if isinstance(each, str)]
        trial = judge.verdict([rest] * len(judge.folds), columns)
        if judge.leads(trial, whole, _CONFIDENCE) and judge.leads(trial, best, 0):
            best, chosen = trial, suspects
        suspects = suspects[: len(suspects) // 2]
    return chosen

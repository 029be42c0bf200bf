"""Which columns of the sample submission are to be filled in."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from pipeline.data.classes import label_key, places_among
from pipeline.data.column_names import is_named, name_key, spelling_of
from pipeline.data.tables import Tables
from pipeline.errors import UserError, listing
from pipeline.settings.competition import Competition

_ANSWER_WORDS = ("pred", "prob", "target", "label", "expected", "forecast")
_FLAGS = [["0", "1"], ["False", "True"], ["false", "true"], ["FALSE", "TRUE"]]


def own_columns(sample: pd.DataFrame, competition: Competition) -> list[str]:
    """Each of several targets has a run, and so a submission, of its own."""
    others = [name for name in competition.targets if name != competition.target]
    theirs = {spelling_of(name, sample.columns) for name in others}
    return [name for name in sample.columns if name not in theirs]


def answer_columns(tables: Tables, competition: Competition, classes: Sequence[str]) -> list[str]:
    """The one predicted column, or that of each class in turn."""
    if (sample := tables.sample) is None:
        is_each = len(classes) > 2 and competition.submit != "label"
        return list(classes) if is_each else [competition.target]
    ids = spelling_of(competition.id, sample.columns)
    offered = [name for name in own_columns(sample, competition) if name != ids]
    if found := find_answers(sample[offered], tables, competition.target, classes):
        return found
    needed = f"a column for each class of train ({listing(classes)}), or one"
    raise UserError(
        f"Beside the id, the sample submission has the columns {listing(offered)}; "
        f"a {competition.task} task needs {needed if classes else 'one'}."
    )


def find_answers(
    offered: pd.DataFrame, tables: Tables, target: str, classes: Sequence[str]
) -> list[str] | None:
    """Among the sample's columns but the id. The others are copied into the submission."""
    own = spelling_of(target, offered.columns)
    are_classes = places_among(list(offered.columns), classes) >= 0
    names = [
        name
        for name, is_class in zip(offered.columns, are_classes, strict=True)
        if is_class or name == own or spelling_of(name, tables.test.columns) is None
    ]
    if len(names := names or list(offered.columns)) == 1:
        return names
    of_classes = _by_class(names, list(classes))
    if of_classes and (own is None or own in of_classes):
        spare = offered[names].drop(columns=of_classes)
        is_lacking = any(_is_like(column, offered[of_classes]) for _, column in spare.items())
        return None if is_lacking else of_classes
    # A column that only train has is a second target, which the sample's filler must not answer.
    if any(name != own and spelling_of(name, tables.train.columns) for name in names):
        return None
    named = [name for name in names if is_named(name, *_ANSWER_WORDS)]
    fitting = [name for name in names if _can_answer(offered[name], classes)]
    return [own] if own else next((each for each in (named, fitting) if len(each) == 1), None)


def flags_shown(tables: Tables, column: str, classes: Sequence[str]) -> list[str] | None:
    """The sample's words for the negative and the positive class, where they are not train's."""
    if tables.sample is None or len(classes) != 2 or tables.sample[column].dtype.kind == "f":
        return None
    shown, keys = sorted(map(str, tables.sample[column].unique()[:3])), set(map(label_key, classes))
    is_other = keys.isdisjoint(map(label_key, shown))
    return shown if is_other and shown in _FLAGS else None


def _is_like(column: pd.Series, answers: pd.DataFrame) -> bool:
    """Whether it is the column of one more class, which train lacks."""
    if column.isna().all():
        return False
    is_share = column.dtype.kind == "f" and column.nunique() > 1 and column.between(0, 1).all()
    return bool(is_share) or any(column.equals(each) for _, each in answers.items())


def _can_answer(column: pd.Series, classes: Sequence[str]) -> bool:
    start = column.iloc[:100]
    are_numbers = start.dtype.kind != "M" and pd.to_numeric(start, errors="coerce").notna().all()
    return bool(are_numbers or (places_among(start, classes) >= 0).all())


def _by_class(names: list[str], classes: list[str]) -> list[str] | None:
    """The column of each class, if the names leave no doubt. Their order is no evidence."""
    if not 0 < len(classes) <= len(names):
        return None
    for spell in (str, label_key):
        spelled = {spell(name): name for name in names}
        if len(spelled) == len(names) and all(spell(label) in spelled for label in classes):
            return [spelled[spell(label)] for label in classes]
    by_key = {name_key(name): name for name in names}
    keys = [re.sub(r"^(-?\d+)\.0$", r"\1", name_key(label)) for label in classes]
    matches = {tuple(dressed) for dressed in _dressed(keys, list(by_key))}
    for dressed in _dressed(list(by_key), keys):  # Train may be the one with the prefix.
        matches.add(tuple(dict(zip(dressed, by_key, strict=True))[key] for key in keys))
    if len(matches) != 1 or len(by_key) != len(names):
        return None
    return [by_key[key] for key in matches.pop()]


def _dressed(cores: list[str], names: list[str]) -> Iterator[list[str]]:
    """`names` in the order of `cores`, for each prefix and suffix that makes one of the other."""
    for name in names:
        # Not part of a longer number: p10 and p11 are not the classes 0 and 1.
        before, after = r"(?<!\d)" * cores[0][:1].isdigit(), r"(?!\d)" * cores[0][-1:].isdigit()
        for found in re.finditer(before + re.escape(cores[0]) + after, name):
            dressed = [name[: found.start()] + core + name[found.end() :] for core in cores]
            if len(set(dressed)) == len(cores) and set(dressed) <= set(names):
                yield dressed

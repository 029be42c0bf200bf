"""Which labels are one class, and which of two classes is the positive one."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from boosting.metrics import get_metric
from pipeline.data.column_names import words
from pipeline.errors import UserError, blaming, listing
from pipeline.settings.competition import AS_WRITTEN, Competition
from pipeline.user_code.functions import name_or_function

# A word of the first two sets settles it, whatever the other class is called.
_YES = {"true", "yes", "positive", "ja", "oui", "sí", "sim", "да", "是"}
_NO = {"false", "no", "none", "0", "nein", "nee", "non", "não", "нет", "否"}
# F may be female, N north, and 1 the first of 1 and 2.
_PAIRED_YES = {"1", "y", "t", "pos", "on", "+", "present"}
_PAIRED_NO = {"-1", "n", "f", "neg", "negative", "off", "-", "absent"}
_NEGATIONS = ("not", "non", "no")
_FILLERS = {"p", "prob", "proba", "probability", "pred", "predicted", "prediction", "score"}
_FILLERS |= {"is", "has", "of", "class", "label"}
_ALPHABET = 10  # So many letters in both cases are the classes of handwriting, and no slips.


class Positive(NamedTuple):
    label: object
    why: str


def label_key(label: object) -> str:
    """What two spellings of one label share. `1 2` is not `12`, nor `A-` `A`."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    text = re.sub(r"^\+?(-?\d+)(\.0+)?$", r"\1", text)
    return re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])|(?<!\d) | (?!\d)", "", text)


def places_among(labels: Sequence[object] | pd.Series, classes: Sequence[object]) -> np.ndarray:
    """Each label's place among the classes, in whatever spelling; -1 if it has none."""
    spellings: tuple[Callable[[object], object], ...] = (str, label_key, _truth)
    known = [{spell(label): place for place, label in enumerate(classes)} for spell in spellings]

    def place(label: object) -> int:
        found = (each.get(spell(label)) for spell, each in zip(spellings, known, strict=True))
        return next((each for each in found if each is not None), -1)

    codes, distinct = pd.factorize(pd.Series(labels))
    return np.array([*map(place, distinct), -1])[codes]


def in_one_spelling(
    labels: pd.Series, classes: Iterable[object] | None = None, sample: pd.DataFrame | None = None
) -> pd.Series:
    """Each class as `competition.classes` spells it, or the sample, or else most of train."""
    if labels.dtype.kind in "biufM" or classes == AS_WRITTEN:
        return labels
    counts = labels.value_counts()
    found = sorted(counts.index[counts > 0], key=lambda label: (-counts[label], str(label)))
    wanted = _spellings(found, sample) if classes is None else list(map(str, classes))
    places = places_among(found, wanted)
    changes = {
        label: wanted[place]
        for label, place in zip(found, places, strict=True)
        if place >= 0 and str(label) != str(wanted[place])
    }
    return labels.astype("str").replace(changes) if changes else labels


def find_positive(
    classes: Sequence[object], competition: Competition, column: str | None
) -> Positive | None:
    """`column` takes its probability or its flag, if any does. None if nothing depends on it."""
    if (given := competition.positive_label) is not None:
        if (place := places_among([given], classes)[0]) < 0:
            problem = f"{competition.target!r} has no class {str(given)!r}."
            raise UserError(f"{problem} There are: {listing(classes)}.", key="competition.positive")
        return Positive(classes[place], "as given")
    if competition.classes is not None:
        return Positive(classes[1], "it is the last of competition.classes")
    if found := _named_by(column, classes, competition.target) or _by_meaning(classes):
        return found
    if column is not None:
        stake = "whose probability is submitted"
    elif competition.base_margin is not None:
        stake = "whose log odds the base margin holds"
    elif _tells_classes_apart(competition.metric):
        stake = f"that {competition.metric} scores"
    else:
        return None
    form = ", a list with a class for each target" * bool(competition.targets)
    raise UserError(
        f"Cannot tell which of {listing(classes)} is the positive class of "
        f"{competition.target!r}, the one {stake}. Set competition.positive{form}."
    )


def scores_labels(name: str, n_classes: int) -> bool | None:
    """Whether the metric looks only at each row's likeliest class. None if a trial cannot tell."""
    with blaming("competition.metric"):
        metric = get_metric(name_or_function("competition.metric", name))
    if metric.judges is not None:
        return metric.judges == "decisions"
    labels = np.arange(40 * n_classes) % n_classes
    shares = np.random.default_rng(0).dirichlet(np.ones(n_classes), len(labels))
    shares = 0.8 * shares + 0.2 * np.eye(n_classes)[labels]

    def score(values: np.ndarray) -> float | None:
        # A user's function may well need the competition's own rows.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return metric(labels, values[:, 1] if n_classes == 2 else values)
        return None

    soft, hard = score(shares), score(np.eye(n_classes)[shares.argmax(axis=1)])
    if soft is None:
        return None if hard is None else True
    return soft == hard


def _spellings(found: list[object], sample: pd.DataFrame | None) -> list[object]:
    """One for each class. `found` are train's labels, the commonest first."""
    by_key: dict[str, list[object]] = {}
    for label in found:
        by_key.setdefault(label_key(label), []).append(label)
    twins = {key: each for key, each in by_key.items() if len(each) > 1}
    header = set() if sample is None else set(sample.columns)
    has_columns = any(len(header.intersection(each)) > 1 for each in twins.values())
    if has_columns or len(by_key) < 2 or sum(len(key) == 1 for key in twins) >= _ALPHABET:
        return found
    shown = _shown(sample, set(by_key))
    if len(shown) < len(by_key):  # A lone placeholder does not say how the others are spelt.
        shown = {key: label for key, label in shown.items() if label in by_key[key]}
    return [shown.get(key, each[0]) for key, each in by_key.items()]


def _shown(sample: pd.DataFrame | None, keys: set[str]) -> dict[str, str]:
    """The commonest spelling of each class in the sample's column of labels."""
    for _, column in () if sample is None else sample.select_dtypes("str").items():
        if set(map(label_key, column.iloc[:100].dropna())) <= keys:
            found = {label_key(label): label for label in column.value_counts().index[::-1]}
            if found and found.keys() <= keys:
                return found
    return {}


def _truth(label: object) -> bool | str:
    """YAML reads `yes` as true, and a file's `true` is read as 1."""
    key = label_key(label)
    return key in ("1", "true", "yes") or (key not in ("0", "false", "no") and key)


def _named_by(column: str | None, classes: Sequence[object], target: str) -> Positive | None:
    """As `Fraud`, `is_fraud`, `prob_0` and `status_late` do."""
    name = column or target
    is_target = words(name) == words(target)
    spare = _FILLERS if is_target else _FILLERS | set(words(target))
    named = []
    for label in classes:
        key = label_key(label)
        if is_target and (len(key) == 1 or key in _YES | _NO):
            continue  # A target called y or target_0 names no class.
        if key.startswith("-") and key not in name:
            continue
        own = words(key) if key.isdecimal() else words(str(label))
        rest = [word for word in words(name) if word in own or word not in spare]
        if key in (label_key(name), label_key(" ".join(rest))):
            named.append(label)
    return Positive(named[0], f"the column {name!r} names it") if len(named) == 1 else None


def _by_meaning(classes: Sequence[object]) -> Positive | None:
    first, second = classes
    found = [a for a, b in ((first, second), (second, first)) if _is_denied_by(a, b)]
    if len(found) != 1:
        return None
    other = second if found[0] == first else first
    return Positive(found[0], f"the other label, {str(other)!r}, means no")


def _is_denied_by(label: object, other: object) -> bool:
    ours, theirs = label_key(label), label_key(other)
    if ours in _YES or theirs in _NO or (ours in _PAIRED_YES and theirs in _PAIRED_NO):
        return ours not in _NO | _PAIRED_NO
    if ours == "1":
        return theirs.isalpha()
    parts = words(str(other))
    shorter = (parts[:at] + parts[at + 1 :] for at, part in enumerate(parts) if part in _NEGATIONS)
    is_prefixed = len(ours) > 2 and theirs in (negation + ours for negation in _NEGATIONS)
    return is_prefixed or ours in (label_key(" ".join(each)) for each in shorter)


def _tells_classes_apart(name: str) -> bool:
    """By trial: whether a score changes when the two classes change places."""
    random = np.random.default_rng(0)
    labels = (np.arange(400) % 3 == 0).astype(np.int64)
    guesses = 0.25 * labels + 0.75 * random.random(len(labels))
    try:
        metric = get_metric(name_or_function("competition.metric", name))
        return not np.isclose(metric(labels, guesses), metric(1 - labels, 1 - guesses))
    except ValueError:
        return True

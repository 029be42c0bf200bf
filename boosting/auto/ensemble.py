"""What a race leaves: the winners' models, their weights, and a record of the others."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boosting import storage
from boosting.arrays import Array
from boosting.model.checks import require
from boosting.model.entries import read_entry, zipped
from boosting.model.file_format import DAMAGE, replace_file
from boosting.model.model import FilePath, Model
from boosting.table.encoding import TableLike

_FORMAT, _VERSION, _DOCUMENT = "foldwise-ensemble", 1, "ensemble.json"


class Entrant(NamedTuple):
    """How one configuration fared.

    Attributes:
        name: What the portfolio calls it.
        is_finalist: Whether it got beyond the first fold.
        score: A finalist's own CV score, and otherwise NaN.
        weight: What its margins are multiplied by.
        model: Its fit on all rows, if it has any weight. `model.params` holds its parameters.
    """

    name: str
    is_finalist: bool = False
    score: float = math.nan
    weight: float = 0.0
    model: Model | None = None


@dataclass(frozen=True, eq=False)
class Ensemble:
    entrants: list[Entrant]  # The heaviest first.
    metric: str
    score: float
    classes: list[Any] | None

    @property
    def first(self) -> Model:
        """All models share its columns and its objective."""
        return next(self._members())[1]

    def margins(self, X: TableLike) -> Array:
        total, schema, table = np.zeros(1), None, None
        for weight, model in sorted(self._members(), key=lambda m: m[1].params.min_category_count):
            if model.schema != schema:  # They differ only in their rare categories.
                schema, table = model.schema, model.schema.encode(X)
            total = total + weight * model.margins(table)
        return total

    def contributions(self, X: TableLike) -> Array:
        return np.asarray(sum(weight * model.contributions(X) for weight, model in self._members()))

    def importances(self) -> Array:
        """The weighted mean of each column's share of a model's total gain."""
        total = np.zeros(len(self.first.schema))
        for weight, model in self._members():
            gains = np.array([*model.importance("total_gain").values()])
            total += weight * gains / (gains.sum() or 1.0)
        return total / (total.sum() or 1.0)

    def summary(self) -> str:
        lines = [f"{'':16}{'weight':>6} {self.metric:>10}"]
        for name, is_finalist, score, weight, model in self.entrants:
            fate = "" if model is None else f"{model.num_round} rounds at {model.params.eta:.2g}"
            figures = f"{weight:6.2f} {score:10.4g}" if is_finalist else " " * 17
            lines.append(f"{name:16}{figures}  {fate if is_finalist else 'out after one fold'}")
        lines.append(f"{'blend':22} {self.score:10.4g}")
        return "\n".join(map(str.rstrip, lines))

    def save(self, path: FilePath) -> None:
        document = vars(self) | {"entrants": [each[:-1] for each in self.entrants]}
        entries = {
            _DOCUMENT: json.dumps({"format": _FORMAT, "version": _VERSION} | document).encode()
        }
        for number, each in enumerate(self.entrants):
            if each.model is not None:
                entries[f"{number}.model"] = storage.dumps(each.model)
        replace_file(path, zipped(entries))

    def on_threads(self, count: int) -> "Ensemble":
        def moved(model: Model | None) -> Model | None:
            return model and replace(model, params=replace(model.params, nthread=count))

        return replace(self, entrants=[e._replace(model=moved(e.model)) for e in self.entrants])

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle names only `unpickle`, so that it opens in every later release."""
        return unpickle, (list(map(tuple, self.entrants)), self.metric, self.score, self.classes)

    def _members(self) -> Iterator[tuple[float, Model]]:
        return ((each.weight, each.model) for each in self.entrants if each.model is not None)


def unpickle(entrants: list[tuple[Any, ...]], *others: Any) -> Ensemble:
    return Ensemble([Entrant(*each) for each in entrants], *others)


def read_ensemble(path: FilePath) -> Ensemble:
    content = Path(path).read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = json.loads(read_entry(archive, _DOCUMENT))
            require(document["format"] == _FORMAT, "it is of another format")
            if document["version"] <= _VERSION:
                return _build(document, archive)
    except DAMAGE as error:
        raise ValueError(f"{path} is damaged or holds no AutoGBT estimator: {error}") from None
    raise ValueError(f"{path} has a newer format than this release reads. Upgrade Foldwise.")


def _build(document: dict[str, Any], archive: zipfile.ZipFile) -> Ensemble:
    entrants = []
    for number, (name, is_finalist, score, weight) in enumerate(document["entrants"]):
        model = storage.loads(read_entry(archive, f"{number}.model"), name)[0] if weight else None
        entrants.append(Entrant(str(name), bool(is_finalist), float(score), float(weight), model))
    models, classes = [each.model for each in entrants if each.model], document["classes"]
    tasks = [
        (each.schema.names, each.schema.kinds, each.objective.link, len(each.start))
        for each in models
    ]
    require(tasks and tasks.count(tasks[0]) == len(tasks), "its models do not belong together")
    count = max(2, len(models[0].start)) if models[0].objective.is_classification else 0
    require(len(classes or ()) == count, "its classes do not fit its models")
    return Ensemble(entrants, str(document["metric"]), float(document["score"]), classes)

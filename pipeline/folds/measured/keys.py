"""The keys whose values recur within train more than between train and test."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.data.column_names import is_named_as_key, is_time_name
from pipeline.data.sql import literal, quoted
from pipeline.data.values import is_whole
from pipeline.folds.groups import key_codes
from pipeline.folds.measured.sample import SIGMAS, Sample, excess

_NUMBER_OR_TIME = r"\d+|\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?"
_SEPARATORS = "_-|:/.#@ "
_MOST_SCREENED, _MOST_SPLIT, _MOST_COMBINED = 300, 8, 24  # columns
_MOST_PARTS, _MOST_KEYS = 4, 5
_FEWEST_VALUES = 10
_COMBINATIONS = 150  # that are tried of each size


@dataclass(frozen=True, eq=False)
class Key:
    expression: str
    codes: np.ndarray  # over the sample's table; -1 where missing
    in_train: float  # the share of train's rows whose value is in another of its rows
    in_test: float  # and of test's rows
    sigmas: float  # between the two

    @classmethod
    def of(cls, expression: str, codes: np.ndarray, n_train: int) -> "Key":
        counts = np.bincount(codes[:n_train] + 1, minlength=codes.max() + 2)
        counts[0], n_test = 0, len(codes) - n_train
        in_train = float(counts[counts > 1].sum() / n_train)
        in_test = np.count_nonzero(counts[codes[n_train:] + 1]) / max(n_test, 1)
        return cls(expression, codes, in_train, in_test, excess(in_train, n_train, in_test, n_test))

    @property
    def gap(self) -> float:
        return self.in_train - self.in_test if self.sigmas >= SIGMAS else 0.0


def column_keys(sample: Sample) -> list[Key]:
    """Each column with values that recur in train, the likeliest keys first."""
    table, n_train = sample.table, sample.n_train
    is_float = table.dtypes.map(lambda dtype: dtype.kind == "f")
    names = sorted(table, key=lambda name: (not is_named_as_key(name), is_float[name]))
    keys = [Key.of(name, key_codes(table[name]), n_train) for name in names[:_MOST_SCREENED]]
    return [key for key in keys if key.in_train and key.codes[:n_train].max() > 0]


def keys_apart(
    sample: Sample, columns: list[Key], pieces: list[str], may_combine: bool
) -> list[Key]:
    """Columns, `pieces` of labels such as the id, and several columns together."""
    parts = [Key.of(e, key_codes(sample.column(e)), sample.n_train) for e in pieces]
    keys = [key for key in parts if key.gap and key.codes[: sample.n_train].max() > 0]
    keys += [key for key in columns if key.gap and _names_something(key, sample)]
    widest = max((key.gap for key in keys), default=0)
    both = _combination(columns, sample.n_train) if may_combine and widest < 0.9 else None
    if both is not None and both.gap > 1.2 * widest and _names_something(both, sample):
        keys.append(both)

    def likelihood(key: Key) -> tuple[float, bool, bool, int]:
        """Of keys that set test as far apart, the coarsest keeps the others whole too."""
        is_float = key.expression in sample.table and sample.table[key.expression].dtype.kind == "f"
        return -round(key.gap, 1), not is_named_as_key(key.expression), is_float, key.codes.max()

    return [_without_filler(key, sample) for key in sorted(keys, key=likelihood)[:_MOST_KEYS]]


def unmatched_keys(sample: Sample) -> list[str]:
    """Keys that cannot be held against test's: it lacks them, or may number its own anew."""
    names = [*sample.train_only, *filter(is_named_as_key, sample.table)]
    names.sort(key=lambda name: not is_named_as_key(name))
    columns = (sample.train[name].dropna() for name in names[:_MOST_SCREENED])
    keys = [str(c.name) for c in columns if _FEWEST_VALUES <= c.nunique() < 0.9 * len(c)]
    return keys[:_MOST_KEYS]


def label_parts(sample: Sample) -> Iterator[str]:
    """SQL for the pieces of labels such as P0312_4, scan12b.png or 2024-03-01/17."""
    yield from _leading_digits(sample)
    texts = sample.train[sample.table.select_dtypes(["str", "category"]).columns[:100]]
    labels = {name: column.dropna().drop_duplicates() for name, column in texts.items()}
    names = sorted(labels, key=lambda name: -len(labels[name]))[:_MOST_SPLIT]
    for name in (name for name in names if len(labels[name]) >= _FEWEST_VALUES):
        probes, column = labels[name].iloc[:500].astype("str"), quoted(name)
        if probes.str.len().mean() > 80 or probes.str.fullmatch(_NUMBER_OR_TIME).all():
            continue
        for separator in _SEPARATORS:
            if count := _usual_count(probes, f"[{separator}]"):
                for number in range(1, min(count + 1, _MOST_PARTS) + 1):
                    yield f"split_part({column}, '{separator}', {number})"
                if count > 1:
                    yield f"regexp_replace({column}, '[{separator}][^{separator}]*$', '')"
        if not probes.str.fullmatch(r"\D*\d+").all():
            for number in range(1, min(_usual_count(probes, r"\d+"), 3) + 1):
                yield f"regexp_extract_all({column}, '[0-9]+')[{number}]"


def _usual_count(labels: pd.Series, pattern: str) -> int:
    """How often the pattern occurs in nine labels out of ten, at the least."""
    return int(np.quantile(labels.str.count(pattern).to_numpy(), 0.1))


def _leading_digits(sample: Sample) -> Iterator[str]:
    """Of ids such as 31204, for visit 4 of patient 312: the last digits stay low."""
    table = sample.table.iloc[: sample.n_train]
    for name in table.columns[:_MOST_SCREENED]:
        column = table[name]
        if column.dtype.kind not in "iu" and not (column.dtype == "str" and is_named_as_key(name)):
            continue
        if is_time_name(name) or not column.is_unique:
            continue
        numbers = pd.to_numeric(column, errors="coerce")
        for unit in (10**n for n in range(1, 5) if numbers.dtype.kind in "iu"):
            is_spaced = (numbers % unit).quantile(0.9) < 0.7 * unit
            if is_spaced and _FEWEST_VALUES <= (numbers // unit).nunique() < 0.9 * len(numbers):
                yield f"TRY_CAST({quoted(name)} AS BIGINT) // {unit}"
                break


def _names_something(key: Key, sample: Sample) -> bool:
    """Drift alone gives test some new measurements, and some new combinations of any columns."""
    if key.expression in sample.table:
        column = sample.table[key.expression]
        if column.dtype.kind != "f" or is_whole(column):
            return True
        train, test = column.iloc[: sample.n_train], column.iloc[sample.n_train :].dropna()
        if 1 - test.between(train.min(), train.max()).mean() > key.gap / 2:
            return False
    return key.in_test < key.in_train * (0.6 if key.in_train > 0.8 else 1 / 3)


def _combination(columns: list[Key], n_train: int) -> Key | None:
    """A beam search, which tries every pair or triple where columns are few."""
    columns = [key for key in columns if key.in_train > 0.1]
    columns.sort(key=lambda key: (not is_named_as_key(key.expression), -key.codes.max()))
    columns = columns[:_MOST_COMBINED]
    level = {frozenset([place]): key for place, key in enumerate(columns)}
    best: Key | None = None
    for size in range(2, 9):
        beam = sorted(level, key=lambda each: -level[each].sigmas * (level[each].sigmas > 2))
        grown: dict[frozenset[int], Key] = {}
        for places in (places for places in beam if level[places].in_train > 0.02):
            for place, key in enumerate(columns):
                if place not in places and (more := places | {place}) not in grown:
                    names = ", ".join(quoted(columns[each].expression) for each in sorted(more))
                    codes = (level[places].codes + 1) * (key.codes.max() + 2) + key.codes
                    grown[more] = Key.of(f"concat_ws('|', {names})", key_codes(codes), n_train)
            if len(grown) >= _COMBINATIONS:
                break
        leader = max((level := grown).values(), key=lambda key: key.gap, default=None)
        if leader is not None and leader.gap > (best.gap if best else 0) + 0.01:
            best = leader
        elif best or size >= 4:
            break
    return best


def _without_filler(key: Key, sample: Sample) -> Key:
    """A value such as `unknown`, which fills many rows of both train and test, names nobody."""
    counts = np.bincount(key.codes[key.codes >= 0])
    is_filler = key.codes == counts.argmax()
    is_shared = min(is_filler[: sample.n_train].mean(), is_filler[sample.n_train :].mean()) > 0.02
    if not is_shared or counts.max() < 10 * np.quantile(counts, 0.9):
        return key
    value = sample.column(key.expression).iloc[is_filler.argmax()]
    expression = f"nullif({sample.in_sql(key.expression)}, {literal(value)})"
    return Key.of(expression, np.where(is_filler, -1, key.codes), sample.n_train)

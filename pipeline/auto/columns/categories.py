"""Features of the main table's categories: their parts, their order and their encodings."""

from itertools import combinations

from pipeline.auto.main_table import MainTable
from pipeline.data.column_names import is_code_name
from pipeline.data.sql import number_in, quoted
from pipeline.data.values import evenly
from pipeline.errors import listing
from pipeline.settings.features import Step

_SEPARATORS = "/|_-:"
_FEWEST_VALUES = 30  # With fewer, models learn each value whole.
_MOST_PARTS = 4
_MOST_COLUMNS = 10
_PROBES = 5000
_MOST_PLAIN_VALUES = 64  # of a category that trees split on directly
_FEWEST_ENCODED_VALUES = 8
_MOST_CROSSED = 8
_FEWEST_ROWS_TO_CROSS = 3000


def split_compounds(main: MainTable) -> None:
    """The cabin B/12/P is a deck, a number and a side. Parts that repeat become columns."""
    query, names = main.config.competition.query.value, main.of_kind("category", "id")
    names = [n for n in names if n != query and main.kinds[n].n_unique >= _FEWEST_VALUES]
    parts = [part for n in names if main.both[n].dtype == "str" for part in _parts(main, n)]
    for name, expression in parts[:_MOST_COLUMNS]:
        main.derive(main.free_name(name), expression)


def _parts(main: MainTable, name: str) -> list[tuple[str, str]]:
    """The name and the SQL of each."""
    values = evenly(main.both[name].dropna().drop_duplicates(), _PROBES)
    for separator in _SEPARATORS:
        pieces = values.str.split(separator, n=_MOST_PARTS, expand=True, regex=False)
        if 1 < pieces.shape[1] <= _MOST_PARTS and pieces.notna().all(axis=None):
            break
    else:
        return []
    parts = []
    for number, (_, piece) in enumerate(pieces.items(), 1):
        if 1 < piece.nunique() <= len(values) / 2:
            part = f"split_part({quoted(name)}, '{separator}', {number})"
            is_number = piece.str.fullmatch("[0-9]{1,9}").all()
            parts.append((f"{name}_{number}", f"TRY_CAST({part} AS INT)" if is_number else part))
    return parts


def add_orders(main: MainTable) -> None:
    grades = {name: kind.order for name, kind in main.kinds.items() if kind.order}
    if grades := {n: order for n, order in grades.items() if f"{n}_ordinal" not in main.both}:
        why = f"{listing(grades)} are grades on a scale"
        if main.config.add_features("grades", Step("ordinal", {"order": grades}), why):
            main.unused |= dict.fromkeys(grades, "models get its grade")
    if numbered := [name for name, kind in main.kinds.items() if kind.is_numbered]:
        columns = {main.free_name(f"{name}_number"): number_in(name) for name in numbered}
        why = f"{listing(numbered)} are numbered labels, whose order may matter"
        main.config.add_features("numbers", Step("derive", {"columns": columns}), why)


def add_categories(main: MainTable) -> None:
    config, kinds = main.config, main.kinds
    names = [n for n in main.of_kind("category", "code") if not kinds[n].order and n != main.time]
    codes = [n for n in main.of_kind("code") if is_code_name(n) and n not in main.joined]
    if codes := [name for name in codes if kinds[name].n_unique <= _MOST_PLAIN_VALUES]:
        config.competition.categorical.decide(codes, "numbers that stand for categories")
    if not main.may_encode:
        return
    names.sort(key=lambda name: -kinds[name].n_unique)
    # On a few rows, the encoding of a few categories is only a noisy copy of the column.
    fewest = _FEWEST_ENCODED_VALUES if len(main.train) >= _FEWEST_ROWS_TO_CROSS else 30
    singles = [name for name in names if kinds[name].n_unique >= fewest]
    room = max(main.width // (main.n_outputs + 1), 2)
    columns: list[str | list[str]] = [*singles[:room]]
    if len(main.train) >= _FEWEST_ROWS_TO_CROSS:
        # Numbers that merely might be codes are crossed only if little else is there.
        sure = [n for n in singles if kinds[n].name == "category" or is_code_name(n)]
        crossed = singles if len(singles) > 0.6 * len(kinds) else sure
        columns += [list(pair) for pair in combinations(crossed[:_MOST_CROSSED], 2)]
    if not (columns := columns[:room]):
        return
    n_pairs = len(columns) - len(singles)
    what = listing(singles[:room]) + f" and {n_pairs} pairs of them" * (n_pairs > 0)
    if not main.cutoff:  # A count would take in later rows.
        count = Step("count", {"columns": columns}, prefix="n_")
        config.add_features("counts", count, f"how common each value is, of {what}")
    encode = Step("target_encode", {"columns": columns, "smoothing": 5}, prefix="mean_")
    why = f"the target's mean, fitted inside each fold, by {what}"
    if config.add_features("target_means", encode, why):
        for name in singles[:room]:
            if kinds[name].name == "category" and kinds[name].n_unique > _MOST_PLAIN_VALUES:
                main.unused[name] = "too many labels to split on, so models get its encodings"

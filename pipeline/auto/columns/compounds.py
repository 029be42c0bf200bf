"""Categories that are several facts in one, as the cabin B/12/P is a deck, a number and a side."""

from pipeline.auto.main_table import MainTable
from pipeline.data.sql import quoted
from pipeline.data.values import evenly

_SEPARATORS = "/|_-:"
_FEWEST_VALUES = 30  # With fewer, models learn each value whole.
_MOST_PARTS = 4
_MOST_COLUMNS = 10
_PROBES = 5000


def split_compounds(main: MainTable) -> None:
    """Parts that repeat become columns, which are then treated like any other."""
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

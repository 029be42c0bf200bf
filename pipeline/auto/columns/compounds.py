"""Labels that are several facts in one, as the cabin B/12/P is a deck, a number and a side."""

from pipeline.auto.main_table import MainTable
from pipeline.data.column_names import quoted

_SEPARATORS = "/|_-:"
_FEWEST_LEVELS = 30  # With fewer, models learn each label whole.
_MOST_PARTS = 4
_MOST_COLUMNS = 10
_PROBES = 5000


def split_compounds(rows: MainTable) -> None:
    """Parts that repeat become columns, which are then treated like any other."""
    names = [n for n in rows.named("category", "id") if rows.kinds[n].levels >= _FEWEST_LEVELS]
    names = [n for n in names if n != rows.draft.get("competition.query")]
    parts = [
        each for name in names if rows.both[name].dtype == "str" for each in _parts(rows, name)
    ]
    for name, expression in parts[:_MOST_COLUMNS]:
        rows.derive(rows.free_name(name), expression)


def _parts(rows: MainTable, name: str) -> list[tuple[str, str]]:
    """The name and the SQL of each."""
    labels = rows.both[name].dropna().drop_duplicates()
    labels = labels.iloc[:: max(1, len(labels) // _PROBES)]
    for separator in _SEPARATORS:
        pieces = labels.str.split(separator, n=_MOST_PARTS, expand=True, regex=False)
        if 1 < pieces.shape[1] <= _MOST_PARTS and pieces.notna().all(axis=None):
            break
    else:
        return []
    parts = []
    for number, (_, piece) in enumerate(pieces.items(), 1):
        if 1 < piece.nunique() <= len(labels) / 2:
            part = f"split_part({quoted(name)}, '{separator}', {number})"
            is_number = piece.str.fullmatch("[0-9]{1,9}").all()
            parts.append((f"{name}_{number}", f"TRY_CAST({part} AS INT)" if is_number else part))
    return parts

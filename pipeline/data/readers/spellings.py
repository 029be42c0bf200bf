"""Labels that one file spells otherwise than another, which would leave a model blind on test."""

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.readers.cells import Column, joined, map_distinct, sample
from pipeline.data.readers.columns import name_key

_WHOLE = r"^-?\d+(\.0)?$"


def in_common_spelling(labels: Column) -> pa.ChunkedArray:
    """Codes lose the `.0` that pandas adds beside a null, and later files take the first's case."""
    values = labels.values
    has_point = any(label.endswith(".0") for label in labels.sample())
    if has_point and pc.all(pc.match_substring_regex(values, _WHOLE)).as_py():
        return pc.replace_substring(values, ".0", "")
    first, *later = (part for _, part in labels.parts)
    return joined([first, *(_spelled_like(first, part) for part in later)])


def _spelled_like(first: pa.ChunkedArray, later: pa.ChunkedArray) -> pa.ChunkedArray:
    """Only where no label is common to the two, since case may be all that tells codes apart."""
    ours, theirs = set(sample(first)), set(sample(later))
    if ours & theirs or set(map(name_key, ours)).isdisjoint(map(name_key, theirs)):
        return later
    known = first.unique().drop_null().to_pylist()
    spellings = {name_key(label): label for label in known}
    if len(spellings) < len(known) or not set(known).isdisjoint(later.unique().to_pylist()):
        return later
    return map_distinct(later, lambda label: spellings.get(name_key(label), label), pa.string())

"""Which columns of a delimited file Arrow may parse as numbers, without making text of them.

The first rows suggest them. What only their text could tell, a leading zero, is then looked for in
the file's bytes.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.readers.numbers import MISSING

ABSENT = ["", *sorted(MISSING)]

_NOTHING = frozenset(ABSENT)
_WHOLE = re.compile(r"[-0-9\n]+")
_DECIMAL = re.compile(r"[-+0-9.eE\n]+")
_SIGN_INSIDE = re.compile(r"-(?<=[0-9]-)")  # as in a date
_LEADING_ZERO = re.compile(r"\n0[0-9]")
_SCANNED = 2**17  # bytes at a time, which fit the cache


def suggested_type(cells: Sequence[str]) -> pa.DataType:
    """Of a column that starts with these cells."""
    if not _NOTHING.isdisjoint(cells):
        cells = [cell for cell in cells if cell not in _NOTHING]
    text = "\n" + "\n".join(cells)
    if not cells or not _DECIMAL.fullmatch(text):
        return pa.string()
    if _SIGN_INSIDE.search(text) or _LEADING_ZERO.search(text):
        return pa.string()
    return pa.int64() if _WHOLE.fullmatch(text) else pa.float64()


def lost_leading_zeros(body: bytes, start: int, separator: str, table: pa.Table) -> bool:
    """Whether the bytes that `table` was parsed from have more of them than its text."""
    mark = separator.encode()
    if not (in_file := _leading_zeros(_blocks(body, start, mark), mark)):
        return False
    texts = (c for values in table.columns if values.type == pa.string() for c in values.chunks)
    lists = (pa.ListArray.from_arrays([0, len(chunk)], chunk) for chunk in texts)
    joined = (pc.binary_join(each, separator)[0].as_buffer().to_pybytes() for each in lists)
    return in_file != _leading_zeros(joined, mark)


def _blocks(body: bytes, start: int, separator: bytes) -> Iterator[bytes]:
    """Each is cut before a separator."""
    while (end := body.find(separator, start + _SCANNED)) >= 0:
        yield body[start:end]
        start = end
    yield body[start:]


def _leading_zeros(blocks: Iterable[bytes], separator: bytes) -> int:
    """How many words begin with a zero before a digit or a letter."""
    count, mark = 0, ord(separator)
    for block in blocks:
        text = np.frombuffer(separator + block.replace(b'"', b""), np.uint8)
        is_gap = (text <= ord(" ")) | (text == mark)
        is_more = (text >= ord("0")) & ~is_gap
        count += int(np.count_nonzero(is_gap[:-2] & (text[1:-1] == ord("0")) & is_more[2:]))
    return count

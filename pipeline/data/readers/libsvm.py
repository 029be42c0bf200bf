"""Reads LibSVM's lines, `label qid:7 1:0.5 4:2 # comment`, into a dense table."""

import io
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.data.readers.cells import Cells, Place
from pipeline.data.readers.data_file import DataFile, lines_of
from pipeline.data.readers.files import find_file

MOST_FEATURES = 50_000
MOST_CELLS = 2**30

_NUMBER = r"[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)"
_LINE = re.compile(rf"{_NUMBER}(\s+qid:\S+)?(\s+\d+:{_NUMBER})*", re.IGNORECASE)


def is_libsvm(content: bytes) -> bool:
    """A row of zeros is a bare label, so the first row with more than that decides."""
    for _, line in islice(_rows(content), 100):
        if not _LINE.fullmatch(line):
            return False
        if ":" in line:
            return True
    return False


def read_libsvm(content: bytes, file: DataFile, again: Callable[[], bytes]) -> Cells:
    """`again` gives the content once more, should a message need a line's number."""
    if (parsed := _parse(content.replace(b"\r", b"\n"))) is None:
        rows = list(_rows(content))
        texts = [line.encode() for _, line in rows]
        wrong = bisect_left(
            range(len(rows)), True, key=lambda last: not _parse(b"\n".join(texts[: last + 1]))
        )
        raise file.error(
            "this is not a LibSVM row like the others: a label, a whole qid if they have one, and "
            "INDEX:NUMBER pairs in rising order.",
            line=rows[wrong][0],
        )
    values, labels, queries = parsed
    if values.shape[1] > MOST_FEATURES or values.shape[0] * values.shape[1] > MOST_CELLS:
        raise file.error(
            f"it has {values.shape[0]:,} rows of {values.shape[1]:,} features. The limits "
            f"are {MOST_FEATURES:,} features and {MOST_CELLS:,} cells."
        )
    columns = {"label": labels.astype(np.int64) if np.all(labels == labels.round()) else labels}
    if len(queries) or len(queries := _queries_beside(file, len(labels))):
        columns["qid"] = queries
    dense = values.toarray(order="F")
    for index in range(values.indices.min(initial=1), dense.shape[1]):
        columns[f"f{index}"] = dense[:, index]
    return Cells(
        file,
        {name: pa.chunked_array([column]) for name, column in columns.items()},
        lambda row: Place(file, line=next(islice(_rows(again()), row, None))[0]),
        sparse=True,
    )


def _rows(content: bytes) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines_of(content), 1):
        if row := line.partition("#")[0].strip():
            yield number, row


def _parse(content: bytes) -> tuple[Any, np.ndarray, np.ndarray] | None:
    from sklearn.datasets import load_svmlight_file

    try:
        parsed = load_svmlight_file(io.BytesIO(content), zero_based=True, query_id=True)
    except (ValueError, OverflowError):
        return None
    _, labels, queries = parsed
    return parsed if len(queries) in (0, len(labels)) and np.isfinite(labels).all() else None


def _queries_beside(file: DataFile, length: int) -> np.ndarray:
    """LightGBM keeps the sizes of the queries in a second file."""
    folder = file.path if file.member else file.path.parent
    if (beside := find_file(folder, f"{file.plain_name}.query")) is None:
        return np.array([])
    words = beside.read_bytes().split()
    if not all(map(bytes.isdigit, words)) or sum(map(int, words)) != length:
        raise beside.error(f"it should hold sizes that add up to the {length} rows of {file}.")
    names = [f"{file.stem}:{index + 1}" for index in range(len(words))]
    return np.repeat(np.array(names, object), list(map(int, words)))

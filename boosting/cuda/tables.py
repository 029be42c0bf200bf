"""Tables on the device: sent a chunk at a time, and binned there at the host's cuts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from boosting.arrays import Array, offsets
from boosting.cuda import simt
from boosting.cuda.blocks import count_up_to
from boosting.cuda.histograms import GROUP_FEATURES, WORD_FEATURES
from boosting.cuda.memory import Arrays, Blank, Memory
from boosting.cuda.records import FEATURE
from boosting.cuda.simt import kernel
from boosting.data.binning import BYTE_BINS
from boosting.data.dataset import Features
from boosting.table.encoding import Table, is_sparse

CHUNK_CELLS = 2**22
_SAMPLE_ROWS = 64

# The training table, and then any eval sets. They become one table, under the first one's cuts.
Stack = Sequence[Features]


class Chunk(NamedTuple):
    """A run of a table's rows, and how the array `values` holds it."""

    start: int
    rows: int
    columns: int
    row_step: int
    column_step: int


def table_arrays(stacks: Sequence[Stack]) -> Arrays:
    """All have the same rows. Those with fewer columns than the widest leave the rest unused."""
    tables = [stack[0] for stack in stacks]
    shape = len(tables), max(len(table.schema) for table in tables)
    features, directions = np.zeros(shape, FEATURE), np.zeros(shape)
    first_cuts = offsets(np.array([len(table.cuts.values) for table in tables]))
    for number, table in enumerate(tables):
        own, cuts = features[number, : len(table.schema)], table.cuts
        own["bins"], own["cell"] = cuts.bin_counts, offsets(cuts.bin_counts)[:-1]
        own["cut"], own["levels"] = first_cuts[number] + cuts.starts[:-1], cuts.levels
        own["common"] = np.where(cuts.levels < 0, _middle_bins(table), -1)
        directions[number, : len(own)] = table.directions
    groups, rows = np.arange(0, shape[1], GROUP_FEATURES), sum(part.rows for part in stacks[0])
    kind = np.uint8 if features["bins"].max() <= BYTE_BINS else np.uint16
    return {
        "features": features,
        "directions": directions,
        "group_bins": np.maximum.reduceat(features["bins"], groups, axis=1).clip(1),
        "cuts": np.concatenate([table.cuts.values for table in tables]),
        "bins": Blank((len(tables), rows, len(groups) * GROUP_FEATURES), kind),
    }


def word_type(bin_type: DTypeLike) -> np.dtype:
    """What holds the bins of WORD_FEATURES features."""
    return np.dtype(f"u{WORD_FEATURES * np.dtype(bin_type).itemsize}")


def _dense(table: Table) -> Array:
    return np.asarray(table.toarray() if is_sparse(table) else table)


def _middle_bins(table: Features) -> list[int]:
    """The bin of each column's median, which is its commonest if one holds most of the rows.
    Small nodes' histograms leave it out, which affects only their speed."""
    step = -(-table.rows // _SAMPLE_ROWS)
    sample = np.sort(_dense(table.take(slice(None, None, step))), axis=0)
    cuts = np.split(table.cuts.values, table.cuts.starts[1:-1])
    return [
        int(own.searchsorted(middle, "right")) + 1 if middle == middle else 0
        for own, middle in zip(cuts, sample[len(sample) // 2], strict=True)
    ]


def send_chunks(memory: Memory, table: Table) -> Iterator[Chunk]:
    """Put one run of rows after another in the array `values`, and yield how to read it."""
    rows, columns = table.shape
    size = min(rows, max(1, CHUNK_CELLS // columns))
    memory.put({"values": Blank((size * columns,), table.dtype)})
    for start in range(0, rows, size):
        chunk = _dense(table[start : start + size])
        by_column = abs(chunk.strides[0]) < abs(chunk.strides[1])
        memory.write("values", chunk.ravel("F" if by_column else "C"))
        steps = (1, len(chunk)) if by_column else (columns, 1)
        yield Chunk(start, len(chunk), columns, *steps)
    memory.discard("values")


def bin_stack(memory: Memory, number: int, stack: Stack) -> None:
    memory.launch(clear_unused, table=number, columns=len(stack[0].schema))
    first_row = 0
    for part in stack:
        first_column = 0
        for piece in part.blocks:
            for chunk in send_chunks(memory, piece):
                memory.launch(bin_chunk, chunk=chunk, corner=(number, first_row, first_column))
            first_column += piece.shape[1]
        first_row += part.rows


@kernel()
def clear_unused(table: int, columns: int, bins: Array) -> None:
    """Histograms read whole groups of columns, and so also those after a table's own."""
    unused = bins.shape[2] - columns
    for cell in simt.grid_range(bins.shape[1] * unused):
        bins[table, cell // unused, columns + cell % unused] = 0


@kernel()
def bin_chunk(
    chunk: Chunk,
    corner: tuple[int, int, int],
    values: Array,
    features: Array,
    cuts: Array,
    bins: Array,
) -> None:
    """`corner` is the place in `bins` of the first cell of the chunk's table."""
    table, first_row, first_column = corner
    for cell in simt.grid_range(chunk.rows * chunk.columns):
        row, column = cell // chunk.columns, cell % chunk.columns
        value = values[row * chunk.row_step + column * chunk.column_step]
        feature = features[table, first_column + column]
        if value != value:
            found = 0
        elif feature.levels >= 0:
            found = int(value) + 1
        else:
            last = feature.cut + feature.bins - 2
            found = count_up_to(cuts, feature.cut, last, np.float64(value)) + 1
        bins[table, first_row + chunk.start + row, first_column + column] = found

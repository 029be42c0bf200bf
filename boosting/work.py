"""What a tree is expected to cost, for callers that share out a fixed amount of work."""

_CELL_SECONDS = 0.35e-9
_ROW_CELLS = 25  # Finding a row's gradient and its leaf costs as much as so many columns.
_NODE_ROWS = 200  # Searching a node costs as much as adding up so many rows.
_LEAF_ROWS = 20  # Deep trees have about so many in a leaf.


def tree_work(rows: int, columns: int, depth: int) -> float:
    """In seconds of one fast core. It reads no clock, so it is the same on every machine."""
    nodes = min(2.0 ** min(depth or 30, 30), rows / _LEAF_ROWS)
    return _CELL_SECONDS * (rows * (columns + _ROW_CELLS) + nodes * columns * _NODE_ROWS)

"""Bundles: few-valued features whose bins are coded together in one byte.

A row then costs one addition for the whole bundle, and each code's sum is spread over the features'
bins afterwards. Only the combinations that occur get a code, so one-hot columns bundle well.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.data.binned_columns import NARROW, BinnedColumns, column_data
from boosting.data.binning import BYTE_BINS
from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import pointer, widen


class Bundle(NamedTuple):
    features: list[int]
    codes: Array  # uint8 per row
    bins: Array  # (code, feature)


def find_bundles(columns: BinnedColumns, bin_counts: Array, most_codes: int) -> Iterator[Bundle]:
    """Each takes features, those with the fewest bins first, until its codes run out."""
    most_codes = min(most_codes, BYTE_BINS)
    fits = np.flatnonzero((columns.info["storage"] == NARROW) & (bin_counts <= most_codes))
    bundle = empty = Bundle([], np.zeros(columns.rows, np.uint8), np.empty((1, 0), np.int64))

    def extended(bundle: Bundle, feature: int) -> Bundle | None:
        known = np.full((len(bundle.bins), bin_counts[feature]), -1, np.int16)
        codes, pairs = np.empty(columns.rows, np.uint8), np.empty((most_codes, 2), np.int64)
        if not (count := _recode(columns, feature, bundle.codes, known, codes, pairs)):
            return None
        bins = np.column_stack([bundle.bins[pairs[:count, 0]], pairs[:count, 1]])
        return Bundle([*bundle.features, feature], codes, bins)

    for feature in fits[np.argsort(bin_counts[fits], kind="stable")].tolist():
        if (larger := extended(bundle, feature)) is None:
            yield bundle
        bundle = larger or extended(empty, feature) or empty
    if bundle.features:
        yield bundle


@kernel
def _recode(
    columns: BinnedColumns, feature: int, old: Array, known: Array, new: Array, pairs: Array
) -> int:
    """Give a new code to each pair of an old code and a bin. Returns how many, or 0 if too many."""
    bins, count = column_data(columns, feature), 0
    for row in range(columns.rows):
        code, found = widen(pointer(old, 0)[row]), widen(bins[row])
        entry = pointer(known, code * known.shape[1] + found)
        if entry[0] < 0:
            if count == len(pairs):
                return 0
            pairs[count, 0], pairs[count, 1], entry[0] = code, found, count
            count += 1
        pointer(new, 0)[row] = entry[0]
    return count

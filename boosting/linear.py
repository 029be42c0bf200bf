"""A trained linear model."""

from typing import NamedTuple

from boosting.arrays import Array


class Linear(NamedTuple):
    weights: Array
    bias: Array

"""What a fit is expected to cost, in seconds of one fast core. It reads no clock."""

from itertools import pairwise

from pipeline.models.learners.network.embedding import vector_width
from pipeline.models.learners.network.ensemble import most_steps
from pipeline.models.learners.network.optimizer import is_rotated
from pipeline.models.learners.network.params import NetworkParams
from pipeline.models.learners.network.trainee import count_batches

_PRODUCT_SECONDS = 1.5e-11  # to multiply and add, within BLAS
_UNIT_SECONDS, _WEIGHT_SECONDS, _LAYER_SECONDS = 1.5e-9, 1e-9, 15e-6  # of a step's other passes
_CELL_SECONDS = 1e-7  # to preprocess
_USUALLY_SPENT = 0.8  # of the effort


def fit_work(params: NetworkParams, rows: int, columns: int, outputs: int) -> float:
    """A category's indicators are taken to be as many as a number's inputs."""
    widths = [columns * (1 + vector_width(params, columns)), *params.layers, outputs]
    shapes, batch = list(pairwise(widths)), rows / count_batches(params, rows)
    weights = sum(a * b for a, b in shapes)
    turns = sum(a * a * b for a, b in shapes[:-1] if is_rotated(params, a))
    step = _PRODUCT_SECONDS * 3 * (batch * weights + turns) + _UNIT_SECONDS * batch * sum(widths)
    step += _WEIGHT_SECONDS * weights + _LAYER_SECONDS * len(shapes)
    steps = most_steps(params, rows) * (1 if params.epochs else _USUALLY_SPENT)
    return steps * step + _CELL_SECONDS * rows * columns

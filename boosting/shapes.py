"""The shape functions of an additive model, as arrays and as a picture."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from boosting.arrays import Array, offsets
from boosting.boosters.additive.shape_trees import shapes_of
from boosting.data.binning import Cuts
from boosting.model.model import Model
from boosting.table.kinds import TIME
from boosting.trees.forest import LEAF, Forest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 12
_MOST_LEVELS = 12
_LONGEST_NAME = 28
_PANELS_ACROSS = 3


class Shape(NamedTuple):
    """What one column adds to the margin. With several classes, effects have a last axis.

    Attributes:
        edges: A number x has the effect `values[searchsorted(edges, x, "right")]`.
        levels: The categories of a categorical column, in place of edges.
        values: The effect of each bin or category.
        missing: The effect of a missing value, and of a category that training did not see.
    """

    edges: Array | None
    levels: list[Any] | None
    values: Array
    missing: float | Array


def shape_functions(model: Model) -> dict[str, Shape]:
    """Each column's shape, by its name. Shapes average zero over the training rows.

    Args:
        model: A model trained with `booster="additive"`.
    """
    forest, outputs = _forest(model), len(model.start)
    cuts = _cuts(forest, model.schema.level_counts)
    values = shapes_of(forest, outputs, cuts).T
    effects = np.split(values[:, 0] if outputs == 1 else values, offsets(cuts.bin_counts)[1:-1])
    edges, shapes = np.split(cuts.values, cuts.starts[1:-1]), {}
    for column, (label, own) in enumerate(zip(model.schema.labels, effects, strict=True)):
        if column in model.schema.levels:
            shapes[label] = Shape(None, list(model.schema.levels[column]), own[1:], own[0])
        else:
            shapes[label] = Shape(edges[column], None, own[1:], own[0])
    return shapes


def plot_shapes(model: Model, columns: Sequence[str] | str | None = None) -> "Figure":
    """Draw shape functions, a panel for each column.

    Args:
        model: A model trained with `booster="additive"`.
        columns: The columns to draw. By default, the twelve with the largest effects.
    """
    from matplotlib.figure import Figure

    shapes, labels = shape_functions(model), model.schema.labels
    if columns is None:
        splits = _splits(_forest(model))
        sizes = np.bincount(splits["feature"], splits["gain"], len(labels))
        columns = [labels[column] for column in np.argsort(-sizes, kind="stable")[:_MOST_PANELS]]
    chosen = [columns] if isinstance(columns, str) else [str(column) for column in columns]
    if not chosen:
        raise ValueError("columns must name at least one column")
    if unknown := [label for label in chosen if label not in shapes]:
        raise ValueError(f"The model has no columns named {unknown[:10]}")
    across = min(len(chosen), _PANELS_ACROSS)
    down = math.ceil(len(chosen) / across)
    figure = Figure((4 * across + 0.5, 3 * down), layout="constrained")
    for place, label in enumerate(chosen):
        axes, shape = figure.add_subplot(down, across, place + 1), shapes[label]
        axes.set_title(_shortened(label), parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        if shape.levels is None:
            _draw_curve(axes, shape, model.schema.kinds[labels.index(label)] == TIME)
        else:
            _draw_levels(axes, shape)
    if (outputs := len(model.start)) > 1:
        names = [f"class {output}" for output in range(outputs)]
        figure.legend(figure.axes[0].lines[:outputs], names, loc="outside right upper")
    return figure


def _forest(model: Model) -> Forest:
    if not model.params.traits.has_shapes or not isinstance(model.body, Forest):
        raise ValueError(f"Shapes need booster='additive', not {model.params.booster!r}")
    return model.body


def _splits(forest: Forest) -> Array:
    return np.asarray(forest.nodes[forest.nodes["feature"] != LEAF])


def _cuts(forest: Forest, levels: Array) -> Cuts:
    """All thresholds in use. A model whose training was continued has those of each part."""
    splits = _splits(forest)
    splits = splits[(splits["level_count"] == 0) & (splits["threshold"] > -np.inf)]
    pairs = np.unique(np.column_stack([splits["feature"], splits["threshold"]]), axis=0)
    counts = np.bincount(pairs[:, 0].astype(np.intp), minlength=len(levels))
    return Cuts(pairs[:, 1].copy(), offsets(counts), levels)


def _draw_curve(axes: "Axes", shape: Shape, is_time: bool) -> None:
    edges = np.asarray(shape.edges)
    # The outer bins have no end, so they are drawn a little beyond the outer finite edges.
    finite = edges[np.abs(edges) < np.finfo(np.float32).max]
    low, high = (finite[0], finite[-1]) if len(finite) else (0.0, 0.0)
    margin = (high - low) / min(len(finite) - 1, 20) if high > low else 0.5
    ends = np.clip([-np.inf, *edges, np.inf], low - margin, high + margin)
    axes.step(ends, np.concatenate([shape.values, shape.values[-1:]]), where="post")
    for output, effect in enumerate(np.atleast_1d(shape.missing)):
        # Where training saw no missing value, its effect is zero but for rounding.
        if abs(effect) > 1e-3 * np.abs(shape.values).max():
            line = axes.axhline(effect, color=f"C{output}", linestyle=":")
            if not axes.get_legend():
                axes.legend([line], ["missing"], frameon=False)
    axes.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    axes.set_ylabel("effect on the margin")
    if is_time:
        axes.set_xlabel("seconds (for a date, since 1970)")


def _draw_levels(axes: "Axes", shape: Shape) -> None:
    levels, values = list(shape.levels or ()), shape.values
    wide = values if values.ndim == 2 else values[:, None]
    shown = np.argsort(-np.abs(wide).max(axis=1), kind="stable")[:_MOST_LEVELS]
    shown = shown[np.argsort(wide[shown, 0], kind="stable")]
    names = ["(missing)", *(_shortened(str(levels[level])) for level in shown)]
    axes.plot(np.vstack([np.atleast_1d(shape.missing), wide[shown]]), range(len(names)), "o")
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.axvline(0, color="0.8", linewidth=0.8, zorder=0)
    part = f" ({len(shown)} largest of {len(levels):,})" if len(shown) < len(levels) else ""
    axes.set_xlabel(f"effect on the margin{part}")


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"

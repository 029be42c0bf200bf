"""Small charts as inline SVG, which the page's style sheet completes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

_COLOURS = ["#2f6fde", "#e8772e", "#1b9e77", "#b04bc4", "#d6405c", "#8a7b2b", "#3aa8c9", "#7d8694"]
_WIDTH, _RIGHT, _ROW = 540, 515, 22
_LETTER = 7.3  # about the width of one
_MOST_LETTERS = 38
_MOST_POINTS = 300


class _Axis:
    """From values to pixels."""

    def __init__(self, values: ArrayLike, start: float, end: float) -> None:
        finite = np.asarray(values, float)[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        margin = (high - low) * 0.04 if high - low > 1e-12 * abs(high) else abs(high) * 0.04 or 1
        self._span, self._pixels = (low - margin, high + margin), (start, end)

    def __call__(self, value: Any) -> Any:
        return np.interp(value, self._span, self._pixels).round(1)

    def ticks(self) -> Iterator[tuple[float, str]]:
        low, high = self._span
        unit = 10 ** np.floor(np.log10((high - low) / 6))
        step = next(unit * size for size in (1, 2, 5, 10, 20) if (high - low) / (unit * size) <= 6)
        for number in range(int(np.ceil(low / step)), int(np.floor(high / step)) + 1):
            yield self(number * step), f"{number * step:.7g}"


def intervals(
    labels: Iterable[object], means: ArrayLike, lows: ArrayLike, highs: ArrayLike
) -> Markup:
    """A dot and a bar for each difference. Those whose interval holds zero are grey."""
    rows = list(zip(labels, np.asarray(means), np.asarray(lows), np.asarray(highs), strict=True))
    left = _margin(row[0] for row in rows)
    x, bottom = _Axis(np.r_[0, means, lows, highs], left, _RIGHT), _ROW * len(rows)
    parts = [*_grid(x, 0, bottom), _tag("line", x1=x(0), x2=x(0), y2=bottom, class_="guide")]
    for number, (label, mean, low, high) in enumerate(rows):
        y, colour = _ROW * (number + 0.5), _COLOURS[-1 if low <= 0 <= high else 0]
        parts += [
            _label(label, left - 8, y),
            _tag("line", x1=x(low), x2=x(high), y1=y, y2=y, stroke=colour, stroke_width=2),
            _tag("circle", _tag("title", f"{mean:.5g}"), cx=x(mean), cy=y, r=4, fill=colour),
        ]
    return _svg(parts, bottom + 24)


def bars(shares: Mapping[str, float]) -> Markup:
    """Shares of a whole, in the given order."""
    longest = max(map(abs, shares.values()), default=0) or 1
    left, parts = _margin(shares), []
    for number, (label, share) in enumerate(shares.items()):
        y, width = _ROW * (number + 0.5), round(abs(share) / longest * (_RIGHT - left - 30), 1)
        colour = _COLOURS[int(share < 0)]
        parts += [
            _label(label, left - 8, y),
            _tag("rect", x=left, y=y - 7, width=width, height=14, rx=2, fill=colour),
            _tag("text", f"{share:.1%}", x=left + width + 6, y=y, class_="soft"),
        ]
    return _svg(parts, _ROW * len(shares))


def plot(
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    x_title: str,
    y_title: str,
    joined: bool = True,
    guide: float | None = None,
) -> Markup:
    """Lines, or else dots, for named (x, y) pairs. `guide` is the slope of a line through 0."""
    xs, ys = (np.concatenate([np.asarray(pair[n]) for pair in series.values()]) for n in (0, 1))
    ends = np.array([xs.min(), xs.max()])
    x = _Axis(xs, 64, _RIGHT)
    y = _Axis(ys if guide is None else np.r_[ys, guide * ends], 250, 24)
    parts = [
        *_grid(x, 24, 250),
        _tag("text", x_title, x=290, y=282, text_anchor="middle", class_="soft"),
        _tag("text", y_title, x=64, y=10, class_="soft"),
    ]
    for place, text in y.ticks():
        parts.append(_tag("line", x1=64, x2=_RIGHT, y1=place, y2=place, class_="grid"))
        parts.append(_tag("text", text, x=58, y=place, text_anchor="end", class_="soft"))
    if guide is not None:
        (x1, x2), (y1, y2) = x(ends), y(guide * ends)
        parts.append(_tag("line", x1=x1, x2=x2, y1=y1, y2=y2, class_="guide"))
    for number, (colour, (name, pair)) in enumerate(zip(cycle(_COLOURS), series.items())):
        points = np.column_stack([x(pair[0]), y(pair[1])])
        parts += _marks(points[np.isfinite(points).all(axis=1)], colour, joined)
        if len(series) > 1:
            left, top = 70 + 160 * (number % 3), 302 + 18 * (number // 3)
            parts.append(_tag("circle", cx=left, cy=top, r=4, fill=colour))
            parts.append(_label(name, left + 9, top, "start", 20))
    return _svg(parts, 294 + (18 * -(-len(series) // 3) if len(series) > 1 else 0))


def heatmap(labels: Sequence[str], values: np.ndarray, form: str, lowest: float = 0) -> Markup:
    """A square matrix, shaded from `lowest` to 1. Columns are numbered where names are long."""
    heads = list(labels)
    if (max(map(len, labels)) + 1) * _LETTER * len(labels) > _WIDTH - _margin(labels):
        heads = [str(number + 1) for number in range(len(labels))]
        labels = [f"{label} ({head})" for label, head in zip(labels, heads, strict=True)]
    left = _margin(labels)
    width = min(max(90, (max(map(len, heads)) + 1) * _LETTER), (_WIDTH - left) / len(labels))
    height, parts = min(width, 30), []
    for row, label in enumerate(labels):
        y, x = 20 + height * row, left + width * (row + 0.5)
        parts.append(_label(label, left - 8, y + height / 2))
        parts.append(_tag("text", heads[row], x=x, y=9, text_anchor="middle", class_="soft"))
        for column, value in enumerate(np.nan_to_num(values[row])):
            x, text = left + width * column, format(value, form)
            shade = round(0.05 + 0.65 * max(0, value - lowest) / (1 - lowest or 1), 2)
            box = {"x": x, "y": y, "width": width - 1, "height": height - 1, "opacity": shade}
            parts.append(_tag("rect", _tag("title", text), fill=_COLOURS[0], **box))
            if width > _LETTER * len(text):
                centre = {"x": x + width / 2, "y": y + height / 2}
                parts.append(_tag("text", text, text_anchor="middle", **centre))
    return _svg(parts, 20 + height * len(labels))


def _marks(points: np.ndarray, colour: str, joined: bool) -> list[Markup]:
    if not joined:
        return [_tag("circle", cx=x, cy=y, r=2, fill=colour, opacity=0.35) for x, y in points]
    kept = points[np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).astype(int)]
    path = " ".join(f"{x},{y}" for x, y in kept)
    dots = [_tag("circle", cx=x, cy=y, r=3, fill=colour) for x, y in kept if len(kept) <= 25]
    return [_tag("polyline", points=path, fill="none", stroke=colour, stroke_width=2), *dots]


def _grid(x: _Axis, top: float, bottom: float) -> Iterator[Markup]:
    for place, text in x.ticks():
        yield _tag("line", x1=place, x2=place, y1=top, y2=bottom, class_="grid")
        yield _tag("text", text, x=place, y=bottom + 13, text_anchor="middle", class_="soft")


def _margin(labels: Iterable[object]) -> float:
    """The room for them, left of a chart with a row for each."""
    longest = max((len(str(label)) for label in labels), default=0)
    return round(16 + _LETTER * min(longest, _MOST_LETTERS))


def _label(
    label: object, x: float, y: float, anchor: str = "end", room: int = _MOST_LETTERS
) -> Markup:
    """A long one loses its middle, and shows it under the pointer."""
    text = str(label)
    short = text if len(text) <= room else f"{text[: room // 2]}…{text[-(room // 2) :]}"
    return _tag("text", _tag("title", text) + short, x=x, y=y, text_anchor=anchor)


def _svg(parts: Iterable[Markup], height: float) -> Markup:
    return _tag("svg", Markup().join(parts), viewBox=f"0 0 {_WIDTH} {height}", role="img")


def _tag(name: str, content: object = "", **attributes: object) -> Markup:
    """Whatever is not already markup is escaped."""
    pairs = Markup().join(
        Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), value)
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, content)

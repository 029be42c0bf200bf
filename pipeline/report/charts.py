"""Small charts as inline SVG, which the page's style sheet completes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from numpy.typing import ArrayLike

_COLOURS = ["#2f6fde", "#e8772e", "#1b9e77", "#b04bc4", "#d6405c", "#8a7b2b", "#3aa8c9", "#7d8694"]
_WIDTH, _RIGHT, _ROW = 540, 515, 22
_LETTER = 7.3  # about the width of one
_MOST_LETTERS = 38
_MOST_POINTS = 300
# NumPy's unit, the steps that ticks may take, and what makes them fall on Mondays or round years.
_CALENDAR = (
    ("s", (1, 2, 5, 15, 30), 0),
    ("m", (1, 2, 5, 15, 30), 0),
    ("h", (1, 2, 3, 6, 12), 0),
    ("D", (1, 2, 7, 14), 3),
    ("M", (1, 2, 3, 6), 0),
    ("Y", (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000), 1970),
)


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
        return ((self(value), f"{value:.7g}") for value in self._round_values())

    def _round_values(self) -> Iterator[float]:
        low, high = self._span
        unit = 10 ** np.floor(np.log10((high - low) / 6))
        step = next(unit * size for size in (1, 2, 5, 10, 20) if (high - low) / (unit * size) <= 6)
        for number in range(int(np.ceil(low / step)), int(np.floor(high / step)) + 1):
            yield number * step


class _TimeAxis(_Axis):
    """Of dates, or of numbers that stand for times and so must not be shortened."""

    def __init__(self, values: np.ndarray, start: float, end: float) -> None:
        self._are_dates = values.dtype.kind == "M"
        self._are_whole = not self._are_dates and bool((values % 1 == 0).all())
        super().__init__(self._numbers(values), start, end)

    def __call__(self, value: Any) -> Any:
        return super().__call__(self._numbers(np.asarray(value)))

    def ticks(self) -> Iterator[tuple[float, str]]:
        if self._are_dates:
            ticks = self._dates()
        else:
            values = (n for n in self._round_values() if not (self._are_whole and n % 1))
            ticks = [(self(value), f"{value:.12g}") for value in values]
            ticks = ticks[:: 1 + any(len(text) > 9 for _, text in ticks)]  # for lack of room
        return ((x, text) for x, text in ticks if x + len(text) * _LETTER / 2 < _WIDTH)

    def _dates(self) -> list[tuple[float, str]]:
        """The closest round dates whose labels have room."""
        low, high = np.array(self._span).astype("datetime64[s]")
        for unit, steps, shift in _CALENDAR:
            kind, shown = f"datetime64[{unit}]", "m" if unit == "h" else unit
            first, last = (int(each.astype(kind).astype(np.int64)) for each in (low, high))
            letters = len(str(low.astype(f"datetime64[{shown}]")))
            room = min(8, (self._pixels[1] - self._pixels[0]) / (_LETTER * (letters + 1)))
            for step in (step for step in steps if (last - first) / step <= room):
                numbers = np.arange(first + 1 + -(first + 1 + shift) % step, last + 1, step)
                dates = numbers.astype(kind).astype(f"datetime64[{shown}]")
                return [(self(date), str(date).replace("T", " ")) for date in dates]
        return []

    @staticmethod
    def _numbers(values: np.ndarray) -> np.ndarray:
        if values.dtype.kind != "M":
            return values
        return np.asarray(values.astype("datetime64[us]").astype(np.int64) / 1e6)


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
    parts = list(_frame(x, y, x_title, y_title))
    if guide is not None:
        (x1, x2), (y1, y2) = x(ends), y(guide * ends)
        parts.append(_tag("line", x1=x1, x2=x2, y1=y1, y2=y2, class_="guide"))
    colours = dict(zip(series, cycle(_COLOURS)))
    for name, pair in series.items():
        points = np.column_stack([x(pair[0]), y(pair[1])])
        parts += _marks(points[np.isfinite(points).all(axis=1)], colours[name], joined)
    return _with_legend(parts, colours)


def over_time(
    lines: Mapping[str, Sequence[pd.Series]],
    x_title: str,
    y_title: str,
    reference: str,
    from_zero: bool = False,
) -> Markup:
    """Named lines, each in pieces that are indexed by time. That of `reference` is grey."""
    lines = {name: [each for each in pieces if len(each)] for name, pieces in lines.items()}
    whole = pd.concat([piece for pieces in lines.values() for piece in pieces])
    x = _TimeAxis(whole.index.to_numpy(), 64, _RIGHT)
    y = _Axis(np.r_[whole, [0] * from_zero], 250, 24)
    parts, free = list(_frame(x, y, x_title, y_title)), cycle(_COLOURS)
    drawn = [name for name, pieces in lines.items() if pieces]
    colours = {name: _COLOURS[-1] if name == reference else next(free) for name in drawn}
    dotted = 25 if whole.index.nunique() <= 50 else 1  # In a crowd, only a lone point needs a dot.
    for name, colour in colours.items():
        for piece in lines[name]:
            points = np.column_stack([x(piece.index), y(piece)])
            parts += _marks(points, colour, True, dotted, 1.5 if name == reference else 2)
    return _with_legend(parts, colours)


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


def _frame(x: _Axis, y: _Axis, x_title: str, y_title: str) -> Iterator[Markup]:
    yield from _grid(x, 24, 250)
    yield _tag("text", x_title, x=290, y=282, text_anchor="middle", class_="soft")
    yield _tag("text", y_title, x=64, y=10, class_="soft")
    for place, text in y.ticks():
        yield _tag("line", x1=64, x2=_RIGHT, y1=place, y2=place, class_="grid")
        yield _tag("text", text, x=58, y=place, text_anchor="end", class_="soft")


def _with_legend(parts: list[Markup], colours: Mapping[str, str]) -> Markup:
    """A lone line needs none."""
    entries, legend = list(colours.items()) if len(colours) > 1 else [], []
    for number, (name, colour) in enumerate(entries):
        left, top = 70 + 160 * (number % 3), 302 + 18 * (number // 3)
        legend.append(_tag("circle", cx=left, cy=top, r=4, fill=colour))
        legend.append(_label(name, left + 9, top, "start", 20))
    return _svg([*parts, *legend], 294 + 18 * -(-len(entries) // 3))


def _marks(
    points: np.ndarray, colour: str, joined: bool, most_dots: int = 25, width: float = 2
) -> list[Markup]:
    if not joined:
        return [_tag("circle", cx=x, cy=y, r=2, fill=colour, opacity=0.35) for x, y in points]
    kept = points[np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).astype(int)]
    path = " ".join(f"{x},{y}" for x, y in kept)
    dots = [_tag("circle", cx=x, cy=y, r=3, fill=colour) for x, y in kept if len(kept) <= most_dots]
    return [_tag("polyline", points=path, fill="none", stroke=colour, stroke_width=width), *dots]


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

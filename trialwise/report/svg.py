"""Draws a chart's panel as SVG.

A report has hundreds of panels, and matplotlib needs a hundred times as long for each. These also stay
apart, so that a page can wrap them to its width and leave their text at its size.
"""

import math
import re
import textwrap
import unicodedata
from base64 import b64encode
from dataclasses import dataclass, field
from html import escape
from io import BytesIO
from typing import Any, Self

import numpy as np
from PIL import Image

from trialwise.arrays import Floats
from trialwise.report.wording import shown

# Okabe and Ito's colours, which stay apart under each kind of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7")
BLUE, ORANGE, GREEN, RED = COLOURS[:4]
INK, GREY = "#1f2933", "#9aa5b1"

# In pixels. Three panels fit a page, and one a phone.
WIDTH, _PLOT_HEIGHT, _LINE, _LETTER = 320, 150, 14, 6.6
_FONT = f'font-family="Arial, sans-serif" font-size="12" fill="{INK}"'
_NOT_IN_XML = re.compile("[\x00-\x1f\ufffe\uffff]")
# The path that is drawn at each point (none for a line through them), and its look.
_MARKS = {
    "dot": ("h.01", 'stroke-width="6" stroke-linecap="round" opacity=".55"'),
    "point": ("h.01", 'stroke-width="7" stroke-linecap="round"'),
    "cross": ("m-3-3l6 6m0-6l-6 6", 'stroke-width="1.5"'),
    "diamond": ("m0-5l5 5-5 5-5-5z", 'stroke-width="1.5" fill="white"'),
    "tick": ("m0-9v18", 'stroke-width="2"'),
    "line": ("", 'stroke-width="1.6"'),
    "dashes": ("", 'stroke-width="1.6" stroke-dasharray="5 3"'),
    "rule": ("", 'stroke-width=".8"'),
    "faint": ("", 'stroke-width=".8" opacity=".35"'),
    "bar": ("", 'stroke-width="10"'),
    "band": ("", 'stroke-width="0" fill="currentColor" opacity=".15"'),
}
Drawn = tuple[int, int, str]
"""A width, a height, and the elements that fill them."""


@dataclass
class Panel:
    """One pair of axes. With `rows`, the y axis counts them from the top."""

    title: Any = ""
    x: str = ""
    y: str = ""
    rows: list[Any] = field(default_factory=list)
    x_covers: tuple[float, ...] = ()
    y_covers: tuple[float, ...] = ()
    """Values that an axis reaches whatever the marks. A 0 among them gets a line."""
    image: Floats | None = None
    """Rows x columns x RGB, which fills the axes."""
    texts: list[tuple[float, float, str]] = field(default_factory=list)
    marks: list[tuple[str, Floats, Floats, str, str]] = field(default_factory=list)

    def add(self, kind: str, x: Any, y: Any, colour: str = BLUE, name: str = "") -> Self:
        """Draw points, or a line that breaks at each NaN. A `name` puts the mark into the key."""
        xs, ys = np.broadcast_arrays(np.array(x, dtype=float, ndmin=1), np.array(y, dtype=float, ndmin=1))
        self.marks.append((kind, xs.ravel(), ys.ravel(), colour, name))
        return self

    def join(self, kind: str, x: tuple[Any, Any], y: tuple[Any, Any], colour: str, name: str = "") -> Self:
        """Draw separate strokes, each from its first x and y to its second."""
        ends = np.array(np.broadcast_arrays(*x, np.nan, *y, np.nan), dtype=float).reshape(6, -1)
        return self.add(kind, ends[:3].T, ends[3:].T, colour, name)

    def limits(self, axis: int) -> tuple[float, float]:
        own = (mark[2] if axis else mark[1] for mark in self.marks)
        values = np.concatenate([self.y_covers if axis else self.x_covers, *own])
        values = values[np.isfinite(values)]
        return (float(values.min()), float(values.max())) if len(values) else (0, 0)


def wrapped(value: Any, width: int, most: int = 2) -> list[str]:
    """Fit a user's text to a figure.

    >>> wrapped("a" * 30, 8)
    ['aaaaaaaa', 'aaaaaaa…']
    """
    lines = textwrap.wrap(_NOT_IN_XML.sub(" ", shown(value)), width)
    return lines if len(lines) <= most else [*lines[: most - 1], lines[most - 1][: width - 1] + "…"]


def _text(lines: list[str], x: float, y: float, look: str = 'text-anchor="middle"') -> str:
    """Centre lines of text on the height `y`."""
    first = y + 4 - _LINE * (len(lines) - 1) / 2
    return "".join(
        f'<text x="{x:.0f}" y="{first + _LINE * place:.0f}" {look}>{escape(line)}</text>'
        for place, line in enumerate(lines)
    )


def _path(kind: str, x: Any, y: Any, colour: str) -> str:
    (glyph, look), steps, is_down = _MARKS[kind], [], False
    for across, down in zip(x, y, strict=True):
        if is_known := math.isfinite(across + down):
            steps.append(f"{'L' if is_down else 'M'}{across:.1f} {down:.1f}{glyph}")
        is_down = is_known and not glyph
    fill = "" if "fill" in look else ' fill="none"'
    return f'<path d="{"".join(steps)}" color="{colour}" stroke="currentColor" {look}{fill}/>'


def _axis(low: float, high: float) -> tuple[float, float, dict[float, list[str]]]:
    """Return an axis's ends, with some room to spare, and its labels at round numbers."""
    spare = 0.05 * (high - low if high - low > 1e-5 * abs(high) else abs(high) or 1)
    low, high = low - spare, high + spare
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * size for size in (1, 2, 5, 10, 20) if power * size * 5 >= high - low)
    ticks = (step * number for number in range(math.ceil(low / step), math.floor(high / step) + 1))
    return low, high, {tick: [f"{tick:.7g}"] for tick in ticks}


def _png(image: Floats) -> str:
    Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(file := BytesIO(), "png", compress_level=3)
    return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"


def draw(panel: Panel) -> Drawn:
    x_low, x_high, x_ticks = _axis(*panel.limits(0))
    y_low, y_high, y_ticks = _axis(*panel.limits(1))
    is_image, height, least = panel.image is not None, _PLOT_HEIGHT, 170
    if panel.image is not None:
        down, across = panel.image.shape[:2]
        x_low, x_high, y_low, y_high, height = 0.5, across + 0.5, down + 0.5, 0.5, 280
        x_ticks, y_ticks = (
            {t: s for t, s in _axis(1, n)[2].items() if t >= 1 and t % 1 == 0} for n in (across, down)
        )
        least = max(200, 34 * across * bool(panel.texts))
    if panel.rows:
        y_ticks = dict(enumerate(wrapped(name, *(44, 1) if is_image else (20, 2)) for name in panel.rows))
        y_low, y_high, height = len(panel.rows) - 0.5, -0.5, (18 if is_image else 32) * len(panel.rows)
    title, x_label, y_label = wrapped(panel.title, 44), wrapped(panel.x, 46, 3), wrapped(panel.y, 26, 4)
    lines = [line for name in y_ticks.values() for line in name]
    letters = [sum(1 + (unicodedata.east_asian_width(each) == "W") for each in line) for line in lines]
    left = round(14 + _LINE * len(y_label) + _LETTER * max(letters, default=0))
    width, top = max(WIDTH, left + least + 16), 12 + _LINE * len(title)
    right, bottom = width - 16, top + height

    def place(x: Any, y: Any) -> tuple[Any, Any]:
        across = left + (right - left) * (x - x_low) / (x_high - x_low)
        return across, bottom - height * (y - y_low) / (y_high - y_low)

    parts = [_text(title, 4, top / 2 - 2, 'font-weight="bold"')]
    if panel.image is not None:
        box = f'x="{left}" y="{top}" width="{right - left}" height="{height}" preserveAspectRatio="none"'
        parts.append(f'<image {box} image-rendering="pixelated" href="{_png(panel.image)}"/>')
    (x_zero, y_zero), gap = place(0, 0), math.nan
    rules = [(left, bottom), (right, bottom), (gap, gap)]
    rules += [(left, top), (left, bottom), (gap, gap)] * (not panel.rows)
    rules += [(x_zero, top), (x_zero, bottom), (gap, gap)] * (0 in panel.x_covers)
    rules += [(left, y_zero), (right, y_zero), (gap, gap)] * (0 in panel.y_covers)
    for tick, label in x_ticks.items():
        parts.append(_text(label, at := place(tick, 0)[0], bottom + 13))
        rules += [(at, bottom), (at, bottom + 4), (gap, gap)]
    for tick, label in y_ticks.items():
        parts.append(_text(label, left - 6, place(0, tick)[1], 'text-anchor="end"'))
    parts.append(_path("rule", *np.transpose(rules), GREY))  # type: ignore[call-arg]
    for kind, x, y, colour, _ in panel.marks:
        xs, ys = place(x, y)
        parts.append(_path(kind, xs.tolist(), ys.tolist(), colour))
    parts += [_text([text], *place(x, y)) for x, y, text in panel.texts]
    half = _LETTER / 2 * max(map(len, x_label), default=0)
    middle = min((left + right) / 2, width - half)
    parts.append(_text(x_label, middle, bottom + 24 + _LINE * len(x_label) / 2))
    turned = 'text-anchor="middle" transform="rotate(-90)"'
    parts.append(_text(y_label, -(top + bottom) / 2, 2 + _LINE * len(y_label) / 2, turned))
    return width, bottom + 34 + _LINE * len(x_label), "".join(parts)


def _key(panels: list[Panel]) -> list[Drawn]:
    named = {name: (kind, colour) for panel in panels for kind, _, _, colour, name in panel.marks if name}
    parts = []
    for place, (name, (kind, colour)) in enumerate(named.items()):
        xs, y = [28] if _MARKS[kind][0] else [16, 40], 20 * place + 16
        parts += [_path(kind, xs, [y] * len(xs), colour), _text(wrapped(name, 40, 1), 48, y, "")]
    return [(WIDTH, 20 * len(named) + 16, "".join(parts))] if named else []


def lay_out(panels: list[Panel]) -> Drawn:
    """Draw panels and their key, three to a row. Each is an SVG that can also stand alone."""
    drawn, parts, width, top = [*map(draw, panels), *_key(panels)], [], 0, 0
    for row in (drawn[start : start + 3] for start in range(0, len(drawn), 3)):
        left = 0
        for wide, high, body in row:
            box = f'x="{left}" y="{top}" width="{wide}" height="{high}" viewBox="0 0 {wide} {high}"'
            parts.append(f"<svg {box} {_FONT}>{body}</svg>")
            left += wide
        width, top = max(width, left), top + max(high for _, high, _ in row)
    return width, top, "".join(parts)

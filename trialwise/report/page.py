"""Makes a page's tables and pictures, and keeps their total size within bounds."""

import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from html import escape
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.report.blocks import Cell, Picture, Table
from trialwise.report.svg import Panel, lay_out
from trialwise.report.wording import LEVEL, in_units, left_off, p_value, probability, shown

# Columns that are not shown. A target makes the row's `peak` or `link` cell a button, a heading is the title
# and sentence above a run of rows, and "marked NAME" says which cells of the column NAME stand out.
TARGET, HEADING, MARKED = "target", "heading", "marked "

_MEDIA = {".svg": "image/svg+xml", ".png": "image/png"}
_PROBABILITIES = ("exceedance", "protected_exceedance", "over_baseline")
_MOST_COLUMNS, _MOST_PANELS = 40, 36
_MOST_CHARACTERS = 1000
_MARKUP_PER_CELL = 24


@dataclass
class Budget:
    """Bytes that may still go into the page."""

    left: int

    def spend(self, size: int) -> bool:
        """Take `size` bytes if they are there."""
        if fits := size <= self.left:
            self.left -= size
        return fits


@dataclass(frozen=True)
class Page:
    """Where figures are saved, and the room for each kind of content: 18 MB, leaving 7 for the rest."""

    folder: Path
    unit: str = "voxel"
    tables: Budget = field(default_factory=lambda: Budget(4_000_000))
    pictures: Budget = field(default_factory=lambda: Budget(5_000_000))
    maps: Budget = field(default_factory=lambda: Budget(9_000_000))
    _stems: set[str] = field(default_factory=set)

    def columns(self, frame: pd.DataFrame, titles: Mapping[str, str], most: int) -> dict[str, list[Cell]]:
        """Write the columns that `titles` names and that hold anything."""
        made = {title: _cells(frame, name, most) for name, title in titles.items() if name in frame}
        return {in_units(key, self.unit): own for key, own in made.items() if any(cell.text for cell in own)}

    def table(
        self, frame: pd.DataFrame, titles: Mapping[str, str] | None, file: str = "", most: int = 200
    ) -> Table:
        """Show a table's columns under their `titles`, or with None a user's own table."""
        if titles is None:
            columns = {name: _plain_cells(frame[name], most) for name in frame.columns[:_MOST_COLUMNS]}
        else:
            columns = self.columns(frame, titles, most)
        body = []
        for row in zip(*columns.values(), strict=True):
            text = "".join([cell.text + cell.target for cell in row])
            if not self.tables.spend(len(escape(text).encode()) + _MARKUP_PER_CELL * len(row)):
                break
            body.append(row)
        cuts = left_off(len(frame), len(body), "rows")
        cuts += left_off(frame.shape[1], _MOST_COLUMNS, "columns") * (titles is None)
        header = [Cell(title, any(cell.is_number for cell in cells)) for title, cells in columns.items()]
        headings = list(frame[HEADING]) if titles and HEADING in frame else []
        changes = {at: each for at, each in enumerate(headings) if not at or each != headings[at - 1]}
        return Table(header, body, cuts.strip(), file, changes)

    def figure(self, panels: list[Panel], name: str, caption: str) -> Picture:
        """Save a chart under figures/, and show it."""
        base = stem = re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")[:100]
        while stem in self._stems:
            stem = f"{base}_{len(self._stems)}{stem.removeprefix(base)}"
        self._stems.add(stem)
        file, (width, height, body) = f"figures/{stem}.svg", lay_out(panels[:_MOST_PANELS])
        caption += left_off(len(panels), _MOST_PANELS, "panels")
        (self.folder / "figures").mkdir(exist_ok=True)
        head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}">'
        (self.folder / file).write_bytes(f"{head}{body}</svg>".encode())
        return Picture(file, caption, panels=body if self.pictures.spend(len(body)) else None)

    def picture(self, root: Path, file: str, caption: str) -> Picture:
        """Show an image that has been written."""
        path = root / file
        address = f"data:{_MEDIA[path.suffix]};base64,{b64encode(path.read_bytes()).decode()}"
        return Picture(file, caption, address if self.pictures.spend(len(address)) else None)


def _plain_cells(column: pd.Series, most: int) -> list[Cell]:
    return list(map(_plain_cell, column.tolist()[:most], repeat(column.dtype.kind in "iuf")))


@lru_cache(maxsize=4096, typed=True)  # most cells repeat another
def _plain_cell(value: object, is_number: bool) -> Cell:
    text = shown(value)
    return Cell(text[:_MOST_CHARACTERS] + "…" * (len(text) > _MOST_CHARACTERS), is_number)


def _cells(frame: pd.DataFrame, name: str, most: int) -> list[Cell]:
    column = frame[name]
    if re.fullmatch("[pq](_.*)?", name):
        ps = deciding = column.to_numpy(dtype=float)[:most]
        # Where an adjusted p stands beside it, that one decides.
        for adjusted in ("p_holm", "p_family") * (name in ("p", "p_perm")):
            if adjusted in frame:
                own = frame[adjusted].to_numpy(dtype=float)[:most]
                deciding = np.where(np.isnan(own), deciding, own)
        return [Cell(p_value(p), True, mark < LEVEL) for p, mark in zip(ps, deciding, strict=True)]
    if name in _PROBABILITIES:
        return [Cell(probability(value), True) for value in column.to_numpy(dtype=float)[:most]]
    if name in ("peak", "link"):
        pairs = zip(column.tolist()[:most], frame[TARGET].tolist(), strict=False)
        return [Cell(shown(text), target=shown(to)) for text, to in pairs]
    cells = _plain_cells(column, most)
    if MARKED + name in frame:
        return [cell._replace(is_marked=on) for cell, on in zip(cells, frame[MARKED + name], strict=False)]
    return cells

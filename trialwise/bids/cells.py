"""A table file split into its header and cells, before any cell is given a type."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError

from trialwise.bids.columns import has_doubtful_points, is_missing, number, with_decimal_point
from trialwise.bids.text import read_text, unreadable
from trialwise.errors import InputError

Rows = dict[int, list[str]]

SPREADSHEETS = (".xlsx", ".xls", ".ods")
# The header is looked for in so many lines, and judged by so many rows below it.
_HEAD, _SAMPLE = 60, 8
# Headers with a fixed meaning, which are recognised in any letter case and with spaces for underscores.
_KNOWN_HEADERS = frozenset(
    {"onset", "duration", "trial_type", "response_time", "participant_id", "map", "run", "session"}
)
_TOTALS = frozenset({"total", "totals", "sum", "mean", "average"})
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas"}


@dataclass(frozen=True)
class Cells:
    """The text of each column, and the line of the file that each row starts on."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    joins: tuple[int, ...] = ()
    """The lines that repeat the header."""
    is_plain: bool = False
    """Whether it is a text table with its own participant_id, and so no log as a program saved it."""

    def take(self, rows: Sequence[int]) -> "Cells":
        """Return some of the rows, by position."""
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return Cells(self.path, columns, [self.lines[row] for row in rows])


def read_cells(path: Path) -> Cells:
    """Read a spreadsheet, or split a text at tabs, semicolons or commas, from its header down."""
    places, rows, joins = read_rows(path)
    named = {name: [row[at] for row in rows.values()] for name, at in places.items()}
    return Cells(
        path, named, list(rows), joins, "participant_id" in named and path.suffix.lower() not in SPREADSHEETS
    )


def read_rows(
    path: Path, name_columns: Callable[[int], Sequence[str]] | None = None
) -> tuple[dict[str, int], Rows, tuple[int, ...]]:
    """Return the place of each column, the rows by their lines, and the lines that repeat the header.

    With `name_columns`, which is given their number, the file may be a matrix of numbers without a header.
    """
    separator = "\t"
    if path.suffix.lower() in SPREADSHEETS:
        rows = _sheet(path)
    elif (text := read_text(path)).startswith("Scenario -"):
        rows = _presentation_events(text)
    elif name_columns and (rows := _matrix(text)):
        rows = {0: list(name_columns(len(rows[min(rows)])))} | rows
    else:
        rows = _rows(path, text, separator := _separator(path, text))
    if not rows:
        raise InputError(f"{path}: the file is empty. A table needs a header line and rows.")
    header_line = next(iter(rows)) if (found := _header_line(rows)) is None else found
    header = rows[header_line]
    # Tables joined end to end repeat their header.
    joins = tuple(line for line, row in rows.items() if line > header_line and row == header)
    rows = {line: row for line, row in rows.items() if line > header_line and row != header}
    width = max(index for index, name in enumerate(header) if name) + 1
    for line, row in rows.items():
        if len(row) < width or any(row[width:]):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells, but the header on line {header_line or 1} has "
                f"{width}. Separate cells with {_SEPARATORS[separator]} throughout, write n/a for a missing "
                "value, and remove any lines below the table."
            )
    _refuse_doubtful_points(path, rows, separator)
    _refuse_total(path, rows, width)
    places: dict[str, int] = {}
    for index, name in enumerate(map(_header, header[:width])):
        first = places.setdefault(name, index) if name else index
        if first != index and any(row[first] != row[index] for row in rows.values()):
            raise InputError(f'{path}, line {header_line}: two columns are named "{name}". Rename one.')
        # R and pandas write row numbers as a nameless first column.
        if not name and index > 0 and any(row[index] for row in rows.values()):
            raise InputError(
                f"{path}, line {header_line}: column {index + 1} has values but no name. "
                "Start the file with a header that names every column."
            )
    return places, rows, joins


def _sheet(path: Path) -> Rows:
    """Return the rows of a workbook's table, beside which it may have small sheets, such as a legend."""
    try:
        book = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    except OSError as error:
        raise unreadable(path, error) from error
    except (CalamineError, ValueError) as error:
        raise InputError(f"{path}: this is no readable spreadsheet ({error}). Save it again.") from error
    sheets = {name: _filled(enumerate(sheet.to_numpy().tolist(), 1)) for name, sheet in book.items()}
    largest, *others = sorted(sheets, key=lambda name: -sum(map(len, sheets[name].values())))
    rows = sheets[largest]
    for name in others:
        if any(row == rows[min(rows)] for row in sheets[name].values()) or 2 * len(sheets[name]) > len(rows):
            raise InputError(f'{path}: both "{largest}" and "{name}" hold a table. Give each sheet a file.')
    return rows


def _filled(rows: Iterable[tuple[int, list[str]]], padded: bool = True) -> Rows:
    """Return the rows that hold more than blanks and dashes, without the blanks around their cells."""
    stripped = ((line, list(map(str.strip, row))) for line, row in rows) if padded else rows
    return {line: row for line, row in stripped if "".join(row).strip("-")}


def _presentation_events(text: str) -> Rows:
    """Return the first table of a Presentation log, whose rows end at their last value."""
    rows = _filled(enumerate((line.split("\t") for line in text.split("\n")), 1))
    headers = [line for line, row in rows.items() if "Event Type" in row]
    if not headers:
        return {}
    # Its Duration is in tenths of a millisecond, and must not pass for the BIDS column.
    names = ["Stimulus Duration" if name == "Duration" else name for name in rows[headers[0]]]
    names = [f"{names[at - 1]} {name}" if name == "Uncertainty" else name for at, name in enumerate(names)]
    end = headers[1] if headers[1:] else max(rows) + 1
    events = {
        line: row + [""] * (len(names) - len(row)) for line, row in rows.items() if headers[0] < line < end
    }
    return {headers[0]: names} | events


def _matrix(text: str) -> Rows:
    """Return the rows of a text that starts with numbers, and none of any other."""
    if not all(_is_number(cell[0]) for cell in re.finditer(r"[^\s,;]+", _head(text, 1))):
        return {}
    # A comma marks decimals, unless points do, or there are only the zeros and ones of indicator columns.
    between = r"[\s,;]+" if "." in text or not re.search("[2-9]", text) else r"[\s;]+"
    return _filled(enumerate((re.split(between, line.strip()) for line in text.split("\n")), 1))


def _head(text: str, n_lines: int) -> str:
    """Return the first lines of a text without copying the rest, which may be megabytes."""
    return next(re.finditer(rf"\s*((?:.*\n?){{0,{n_lines}}})", text))[1]


def _is_number(cell: str) -> bool:
    return number(with_decimal_point(cell)) is not None


def _separator(path: Path, text: str) -> str:
    """Return the separator that gives the widest header, or else the one that the first line uses."""
    counts, head = Counter(re.sub(r'"[^"]*"|[^\t;,"]+', "", _head(text, 1))), _head(text, _HEAD + _SAMPLE)
    usual = "\t" if counts["\t"] else max(_SEPARATORS, key=counts.__getitem__)
    widths = {usual: 1}
    for separator in _SEPARATORS if any(other in head for other in _SEPARATORS.keys() - {usual}) else ():
        with suppress(InputError):
            if line := _header_line(rows := _rows(path, head, separator)):
                widths[separator] = sum(map(bool, rows[line]))
    return max(widths, key=widths.__getitem__)


def _header_line(rows: Rows) -> int | None:
    """Return the first line whose distinct words name each column that has values below it, if one does."""
    head = list(islice(rows.items(), _HEAD + _SAMPLE))
    for place, (line, row) in enumerate(head[:_HEAD]):
        names, below = list(filter(None, row)), [cells for _, cells in head[place + 1 :][:_SAMPLE]]
        filled = {index for cells in below for index, cell in enumerate(cells) if cell and index}
        if (
            len(set(names)) < len(names)
            or not all(index < len(row) and row[index] for index in filled)
            or 2 * sum(len(cells) < len(names) for cells in below) > len(below)
        ):
            continue
        # Below the first line, a row of data must not pass for the header.
        if not place or (
            len(names) > 1
            and not any(_is_number(name) or is_missing(name) for name in names)
            and (
                _KNOWN_HEADERS & set(map(_header, names)) or any(map(_is_number, chain.from_iterable(below)))
            )
        ):
            return line
    return None


def _rows(path: Path, text: str, separator: str) -> Rows:
    """Split a text into rows, by line number."""
    if '"' not in text:
        # Every run's confounds come this way, and plain splitting is much quicker than csv.
        padded = not text.isascii() or any(blank in text for blank in " \t" if blank != separator)
        return _filled(enumerate((line.split(separator) for line in text.split("\n")), 1), padded)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = {}, 1
    way_out = "Close each quotation mark within its cell, or remove it."
    try:
        for row in reader:
            if reader.line_num > line and any("\n" in c and c.count(separator) >= len(row) - 1 for c in row):
                raise InputError(f"{path}, line {line}: a quoted cell runs on over other rows. {way_out}")
            rows[line], line = row, reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: cannot be split into cells ({error}). {way_out}") from error
    return _filled(rows.items())


def _refuse_doubtful_points(path: Path, rows: Rows, separator: str) -> None:
    if has_doubtful_points(rows.values(), separator == ";"):
        line, cell = next((line, c) for line, row in rows.items() for c in row if "." in c and number(c))
        raise InputError(
            f'{path}, line {line}: the point in "{cell}" could mark decimals or thousands. '
            "Save the table with tabs, decimal points and no grouping of digits."
        )


def _refuse_total(path: Path, rows: Rows, width: int) -> None:
    """A spreadsheet's row of totals would pass for one more trial or person."""
    if rows:
        line, last = next(reversed(rows.items()))
        for index, cell in enumerate(last):
            if (
                cell.casefold() in _TOTALS
                and "" in last[:width]
                and sum(row[index] == cell for row in rows.values()) == 1
            ):
                raise InputError(
                    f'{path}, line {line}: "{cell}" looks like a summary of the rows. Remove it.'
                )


def _header(name: str) -> str:
    plain = re.sub(r"[\s-]+", "_", name.casefold())
    return plain if plain in _KNOWN_HEADERS else " ".join(name.split())

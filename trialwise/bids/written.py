"""The tables that trialwise writes, and reading them back."""

import csv
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic_core import to_json

from trialwise.arrays import Floats

# An apostrophe keeps a spreadsheet from running text. One already there is doubled, so reading can undo it.
_FORMULA = re.compile(r"\s*[-=+@]|['\t\r\n]|n/a\Z")
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})", re.ASCII)
_FLOAT = re.compile(r"-?(inf|(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?)", re.ASCII)
_LABEL_COLUMNS = frozenset(
    {
        "participant_id",
        "run_id",
        "session",
        "trial_type",
        "glm",
        "contrast",
        "test",
        "roi",
        "place",
        "message",
    }
)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV with n/a for missing values and every digit of each float. A named index is written too."""
    if any(name is not None and name not in table.columns for name in table.index.names):
        table = table.reset_index()
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(_cell(str(name)) for name in table.columns)
        if set(table.dtypes) == {np.dtype(float)} and _is_plain(numbers := table.to_numpy()):
            file.write(_digits(numbers)[2:-2].replace("],[", "\n").replace(",", "\t") + "\n")
        else:
            writer.writerows(zip(*(_cells(column) for _, column in table.items()), strict=True))


def _is_plain(numbers: Floats) -> bool:
    return numbers.size > 0 and not (np.abs(numbers) >= 1e15).any()


def _digits(numbers: Floats) -> str:
    """Floats are most of what is written, and this gives the digits of `repr` in a tenth of its time."""
    return to_json(numbers.tolist(), inf_nan_mode="null").decode().replace("null", "n/a")


def _cells(column: pd.Series) -> Iterable[str]:
    if column.dtype == np.float64 and _is_plain(numbers := column.to_numpy()):
        return _digits(numbers)[1:-1].split(",")
    return map(_cell if column.dtype == object else cache(_cell), column.tolist())


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "n/a" if value != value else repr(float(value))
    if value is None or value is pd.NA or value is pd.NaT:
        return "n/a"
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(value)
    text = re.sub(r"\r\n?", "\n", str(value))
    return f"'{text}" if _FORMULA.match(text) else text


def read_written_table(path: Path) -> pd.DataFrame:
    """Read what `write_table` wrote. Floats come back bit for bit."""
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    names = [name.removeprefix("'") for name in header]
    return pd.DataFrame(
        {name: _column(name, [row[index] for row in rows]) for index, name in enumerate(names)}
    )


def _column(name: str, cells: list[str]) -> pd.Series:
    present = set(cells) - {"n/a"}
    if name not in _LABEL_COLUMNS:
        if present and all(map(_INTEGER.fullmatch, cells)):
            return pd.Series([int(cell) for cell in cells], dtype="int64")
        if all(map(_FLOAT.fullmatch, present)):
            return pd.Series([np.nan if cell == "n/a" else float(cell) for cell in cells], dtype="float64")
        if present <= {"true", "false"}:
            return pd.Series([None if cell == "n/a" else cell == "true" for cell in cells], dtype="boolean")
    return pd.Series([None if cell == "n/a" else cell.removeprefix("'") for cell in cells], dtype="str")

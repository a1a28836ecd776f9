"""Reads an output folder back: for the report, for `[extras]`, and for users' own scripts."""

import json
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from itertools import groupby
from os import PathLike
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from trialwise.arrays import Floats
from trialwise.bids import read_image, read_written_table
from trialwise.errors import InputError, suggest
from trialwise.outputs.columns import TYPES
from trialwise.outputs.layout import Layout
from trialwise.outputs.tables import Row, rows

_NUMBER = "{:.5g}".format
_SHOWN = (
    (
        "Models",
        "behaviour/comparison.tsv",
        "comparison model n bic log_evidence pseudo_r2 protected_exceedance",
    ),
    ("Regions", "group/roi_tests.tsv", "glm contrast test roi estimate t p"),
)


@dataclass(frozen=True)
class Results:
    """The files in an output folder.

    `table`, `image`, `trials` and `has` look at the folder on every call. The others keep what they have
    read, so make a new `Results` after a rerun, and copy their tables before you change them.
    """

    root: Path
    _layout: Layout | None = field(default=None, repr=False, compare=False)
    """Given while the analysis is still running, since provenance.json is among the last files written."""
    _kept: dict[str, pd.DataFrame] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.root, str | PathLike):
            raise InputError(f"Results: give the path of an output folder, not {self.root!r:.40}.")
        object.__setattr__(self, "root", Path(self.root))

    @property
    def names(self) -> dict[str, str]:
        """The path of each table, by the name that `results[name]` takes, such as "parameters"."""
        found: dict[str, str] = {}
        for folder in ("", "behaviour", "group", "extras"):
            for path in sorted((self.root / folder).glob("*.tsv")):
                whole = path.relative_to(self.root).as_posix()
                found[whole.removesuffix(".tsv") if path.stem in found else path.stem] = whole
        return found

    def __iter__(self) -> Iterator[str]:
        return iter([*self.names, *["trials"] * self.has("runs.tsv")])

    def __getitem__(self, name: str) -> pd.DataFrame:
        """Read a table by its short name. "trials" gives everyone's trials."""
        if name == "trials":
            return self.trials()
        if name not in (names := self.names):
            raise InputError(f'there is no table "{name}". {suggest(str(name), self)}')
        return self.table(names[name])

    def _overview(self) -> tuple[list[str], dict[str, pd.DataFrame]]:
        lines = [f"Results of {len(self.people)} participants, in {self.root}"]
        notes, estimates = self.table_or_empty("notes.tsv"), self.table_or_empty("behaviour/estimates.tsv")
        lines += [f"! {row['place']}: {row['message']}" for row in rows(notes) if row["attention"]][:10]
        shown = {title: self.table_or_empty(path).filter(names.split())[:20] for title, path, names in _SHOWN}
        if len(estimates):
            quartiles = estimates.groupby(["model", "parameter"], sort=False)["estimate"].describe()
            shown["Estimates"] = quartiles[["25%", "50%", "75%"]].reset_index()
        lines.append(f"Tables, as results[name]: {', '.join(self) or 'none'}")
        return lines, {title: table for title, table in shown.items() if len(table)}

    def __repr__(self) -> str:
        lines, shown = self._overview()
        tables = (
            f"\n{title}\n{own.to_string(index=False, float_format=_NUMBER)}" for title, own in shown.items()
        )
        return "\n".join([*lines, *tables])

    def _repr_html_(self) -> str:
        lines, shown = self._overview()
        tables = (
            f"<h4>{title}</h4>{own.to_html(index=False, float_format=_NUMBER)}"
            for title, own in shown.items()
        )
        return "".join([*(f"<p>{escape(line)}</p>" for line in lines), *tables])

    def table(self, name: str) -> pd.DataFrame:
        """Read one table, such as "group/roi_values.tsv"."""
        table = read_written_table(self._existing(name))
        return table.astype(TYPES[name]) if name in TYPES else table

    def image(self, name: str | Path) -> tuple[Floats, Any]:
        """Read one map or mask, such as those listed in "group/tests.tsv", and its `Grid` or other space."""
        return read_image(self._existing(name))

    def trials(self) -> pd.DataFrame:
        """Read everyone's trials, with their derived columns and model variables."""
        return _read_together(map(self._existing, self.table("runs.tsv")["trials"]))

    def has(self, name: str | Path) -> bool:
        """Whether a file has been written."""
        return (self.root / name).is_file()

    def table_or_empty(self, name: str) -> pd.DataFrame:
        """Read a table that not every analysis writes. One that is absent has no rows and no columns."""
        if name not in self._kept:
            self._kept[name] = self.table(name) if self.has(name) else pd.DataFrame()
        return self._kept[name]

    def per_person(self, kind: str) -> pd.DataFrame:
        """Stack one kind of table, such as "diagnostics" or "cells", over people and designs."""
        if kind not in self._kept:
            names = (
                self.layout.participant_file(person, glm, f"{kind}.tsv")
                for person in self.people
                for glm in self.settings["glm"]
            )
            self._kept[kind] = _read_together(self.root / name for name in names if self.has(name))
        return self._kept[kind]

    def design_matrix(self, run_id: str, glm: str) -> pd.DataFrame:
        """Read one run's design matrix."""
        trials = self.table("runs.tsv").set_index("run_id")["trials"][run_id]
        return self.table(Path(trials).with_name(self.layout.design_name(run_id, glm)).as_posix())

    @cached_property
    def layout(self) -> Layout:
        """The names of the maps, as in `layout.statmap("sub-01", glm, contrast, "effect")`."""
        return self._layout or Layout(
            **{key: value for key, value in self.provenance.items() if key in Layout.__annotations__}
        )

    @cached_property
    def people(self) -> list[str]:
        """Everyone with trials. Maps that were made elsewhere have none."""
        return list(self.table_or_empty("participants.tsv").get("participant_id", []))

    @cached_property
    def settings(self) -> Row:
        """The analysis file with its defaults, and with file names in place of paths."""
        return dict(_without_paths(tomllib.loads(self._text("analysis.toml"))))

    @cached_property
    def designs(self) -> dict[str, Row]:
        """The settings of the designs that were fitted: `trialwise fit` fits none."""
        fitted = set(self.per_person("diagnostics").get("glm", []))
        return {name: glm for name, glm in self.settings["glm"].items() if name in fitted}

    @cached_property
    def description(self) -> Row:
        """The content of dataset_description.json."""
        return dict(json.loads(self._text("dataset_description.json")))

    @cached_property
    def provenance(self) -> Row:
        """The content of provenance.json."""
        return dict(json.loads(self._text("provenance.json")))

    def _text(self, name: str) -> str:
        return self._existing(name).read_text(encoding="utf-8")

    def _existing(self, name: str | Path) -> Path:
        if not self.has(name):
            alike = sorted(self.root.glob("*/*.nii.gz" if ".nii" in Path(name).suffixes else "*/*.tsv"))
            known = (path.relative_to(self.root).as_posix() for path in alike)
            raise InputError(f'{self.root}: "{name}" has not been written. {suggest(str(name), known)}')
        return self.root / name


def _without_paths(setting: Any) -> Any:
    if isinstance(setting, dict):
        return {key: _without_paths(value) for key, value in setting.items()}
    if isinstance(setting, list):
        return [_without_paths(value) for value in setting]
    is_path = isinstance(setting, str) and (
        PureWindowsPath(setting).root or setting.startswith(("../", "~/"))
    )
    return PureWindowsPath(setting).name if is_path else setting


def _read_together(paths: Iterable[Path]) -> pd.DataFrame:
    """Stack tables. Parsing thousands of small files one by one would take most of the report's time."""
    tables = []
    with TemporaryDirectory() as scratch:
        joined = Path(scratch, "joined.tsv")
        files = (path.read_bytes().partition(b"\n") for path in paths)
        for header, alike in groupby(files, key=lambda parts: parts[0]):
            joined.write_bytes(header + b"\n" + b"".join(body for _, _, body in alike))
            tables.append(read_written_table(joined))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

"""Each person's events files as one trial table."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trialwise.arrays import Floats, Ints
from trialwise.bids import Reading, Run
from trialwise.bids.cells import Cells, read_cells
from trialwise.bids.tables import absent_columns, pool_tables, require_columns
from trialwise.bids.tree import BEHAVIOUR
from trialwise.errors import InputError, Note
from trialwise.pipeline.inputs.ledger import Ledger

# A few identical rows can be two key presses in one instant. This share of them is a table pasted twice.
_MOST_COPIES = 0.25


def read_events(
    runs: Mapping[str, Sequence[Run]], excluded: Collection[str], reading: Reading, ledger: Ledger
) -> dict[str, pd.DataFrame]:
    """Return the trials of each person whose events can all be read, those of `excluded` runs aside."""
    every_run = [run for own in runs.values() for run in own]
    files: list[Cells] = []
    empty: set[Path] = set()
    faults: dict[Path | None, Sequence[str]] = {}
    for path in dict.fromkeys(run.events for run in every_run if run.events):
        try:
            if not (cells := read_cells(path)).lines:
                empty.add(path)
            require_columns(cells, [] if path.name.endswith(BEHAVIOUR) else ["onset"])
            files.append(cells)
        except InputError as error:
            faults[path] = error.faults
    pooled = pool_tables(files, reading)
    ledger.note(*pooled.notes)
    faults |= {files[index].path: found for index, found in pooled.faults.items()}
    position: dict[Path | None, int] = {file.path: index for index, file in enumerate(files)}
    headers = {file.path: header for file, header in zip(files, pooled.headers, strict=True)}
    # Trials that were not timed have no duration.
    headers |= {path: header | {"duration"} for path, header in headers.items() if "onset" not in header}
    absent, notes = absent_columns(
        every_run, headers, lambda name: reading.matters(name) or name == "duration"
    )
    ledger.note(*notes)
    faults |= {path: [*faults.get(path, ()), *found] for path, found in absent.items()}
    onsets = np.asarray(pooled.table.get("onset", np.full(len(pooled.table), np.nan)), dtype=np.float64)
    rows = _rows_by_onset(onsets, files)
    for file, positions in zip(files, rows, strict=True):
        if fault := _find_repeats(file, onsets[np.sort(positions)], ledger):
            faults[file.path] = [*faults.get(file.path, ()), fault]
    table = pooled.table.reset_index(drop=True)
    several_tasks = len({run.entities.get("task") for run in every_run}) > 1
    trials = {}
    for participant, own in runs.items():
        for run in own:
            if run.events in empty and run.bold is None and run.name not in excluded:
                ledger.exclude(participant, run.name, "all", "its events file has no rows")
                ledger.note(Note(run.name, "The events file has no rows, so no model learns from this run."))
            elif run.events in faults and run.name in excluded:
                ledger.exclude(
                    participant, run.name, "all", f"its events are unusable: {faults[run.events][0]}"
                )
            else:
                ledger.fail(participant, *faults.get(run.events, ()))
        readable = [run for run in own if run.events not in faults]
        if readable and participant not in ledger.failures:
            trials[participant] = _stack(
                table, readable, [rows[position[run.events]] for run in readable], own, several_tasks
            )
    return trials


def _find_repeats(file: Cells, onsets: Floats, ledger: Ledger) -> str | None:
    """Return the fault of a file that holds a run twice, which sorting by onset would shuffle into one."""
    timed = ~np.isnan(onsets)
    lines, times = np.array(file.lines)[timed], onsets[timed]
    for join in file.joins:
        before, after = times[lines < join], times[lines > join]
        if before.size and after.size and after[0] < before[-1]:
            return (
                f"{file.path}, line {join}: the header is repeated and the onsets start again, as when a "
                "task is restarted. Keep only the rows of the scanned run; if all are, remove this line."
            )
    first: dict[tuple[str, ...], int] = {}
    rows = compress(zip(file.lines, zip(*file.columns.values(), strict=True), strict=True), timed)
    copies = [(first[row], line) for line, row in rows if first.setdefault(row, line) != line]
    if not copies:
        return None
    place = f"lines {copies[0][0]} and {copies[0][1]}"
    if len(copies) >= _MOST_COPIES * len(lines):
        return f"{file.path}, {place}: {len(copies)} of {len(lines)} rows are copies of others. Remove them."
    ledger.note(
        Note(f"{file.path.name}, {place}", "Rows that are the same in every cell count as two events.")
    )
    return None


def _rows_by_onset(onsets: Floats, files: Sequence[Cells]) -> list[Ints]:
    """Return each file's rows of the pooled table. A row without an onset stays behind the row above it."""
    rows, start = list[Ints](), 0
    for file in files:
        own = onsets[start : start + len(file.lines)]
        latest = np.maximum.accumulate(np.where(np.isnan(own), 0, np.arange(own.size)))
        rows.append(start + np.argsort(np.nan_to_num(own[latest], nan=-np.inf), kind="stable"))
        start += own.size
    return rows


def _stack(
    table: pd.DataFrame, runs: Sequence[Run], rows: Sequence[Ints], every_run: Sequence[Run], tasks: bool
) -> pd.DataFrame:
    trials = table.take(np.concatenate(rows)).reset_index(drop=True)
    lengths = [len(part) for part in rows]
    numbers = [
        int(label) if (label := run.entities.get("run", "")).isdecimal() else _place(run, every_run)
        for run in runs
    ]
    added: dict[str, Any] = {
        "participant_id": runs[0].participant,
        "run_id": np.repeat([run.name for run in runs], lengths),
    }
    if "run" not in trials:
        added["run"] = np.repeat(numbers, lengths)
    for name, key, varies in (
        ("session", "ses", any("ses" in run.entities for run in runs)),
        ("task", "task", tasks),
    ):
        if varies and name not in trials:
            added[name] = pd.array([run.entities.get(key) for run in runs], dtype="str").repeat(lengths)
    return trials.assign(**added)


def _place(run: Run, runs: Sequence[Run]) -> int:
    """Number a run that has no run entity by its place in its session."""
    return 1 + [other for other in runs if other.entities.get("ses") == run.entities.get("ses")].index(run)

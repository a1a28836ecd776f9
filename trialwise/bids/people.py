"""What is known of people and their sessions: participants.tsv, phenotype/ and sessions.tsv."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from trialwise.bids.cells import Cells, read_cells
from trialwise.bids.names import participant_id, respell
from trialwise.bids.tables import Reading, pool_tables, require_columns
from trialwise.errors import InputError, Note, first_few

_KEYS = ["participant_id", "session_id"]


@dataclass(frozen=True, eq=False)
class Covariates:
    """Columns to join by identifier, and never by position."""

    people: pd.DataFrame
    """A row for each person asked for, indexed by participant_id."""
    sessions: Sequence[pd.DataFrame]
    """Tables indexed by participant_id and the session's label."""
    notes: Sequence[Note]
    files: Sequence[Path]

    def with_sessions(self, trials: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
        """Add the sessions' columns to one person's trials, given each run's session. Their own stay."""
        for table in self.sessions:
            keys = pd.MultiIndex.from_arrays([trials["participant_id"], trials["run_id"].map(labels)])
            added = table.drop(columns=trials.columns, errors="ignore").reindex(keys).set_axis(trials.index)
            trials = pd.concat([trials, added], axis=1)
        return trials


def read_covariates(
    root: Path, people: Sequence[str], reading: Reading, wanted: Callable[[str], bool]
) -> Covariates:
    """Read all columns of participants.tsv, and the `wanted` ones of the other tables. A file has none.

    A name that two of the others share becomes TABLE.NAME. Other people's rows are not looked at.
    """
    notes: list[Note] = []
    groups: dict[str, list[Cells]] = {}
    if os.path.lexists(path := root / "participants.tsv"):
        require_columns(cells := read_cells(path), ["participant_id"])
        groups[""] = [cells]
    taken = {name for files in groups.values() for name in files[0].columns}
    others = dict.fromkeys(sorted([*root.glob("phenotype/*.tsv"), *root.glob("sessions.tsv")]))
    own = {
        path: person for person in people if os.path.lexists(path := root / person / f"{person}_sessions.tsv")
    }
    for path, person in (others | own).items():
        try:
            cells = read_cells(path)
        except InputError as error:
            notes.append(Note(path.name, f"Its columns cannot be used. {error}"))
            continue
        columns = cells.columns | ({"participant_id": [person] * len(cells.lines)} if person else {})
        names = [
            name
            for name in columns
            if name not in {*taken, *_KEYS} and (wanted(name) or wanted(f"{path.stem}.{name}"))
        ]
        if names:
            kept = {name: columns[name] for name in [*_KEYS, *names] if name in columns}
            groups.setdefault("sessions" if person else path.stem, []).append(replace(cells, columns=kept))
    counts = Counter(
        name for files in groups.values() for name in {name for file in files for name in file.columns}
    )
    table, sessions = pd.DataFrame(index=pd.Index(list(people), name="participant_id", dtype="str")), []
    for stem, files in groups.items():
        shared = [
            name for name in counts.keys() - _KEYS if counts[name] > 1 or reading.matters(f"{stem}.{name}")
        ]
        full = {name: f"{stem}.{name}" for name in shared if stem}
        files = [
            replace(file, columns={full.get(a, a): b for a, b in file.columns.items()}) for file in files
        ]
        try:
            found = _indexed(files, people, reading, notes, by_session=bool(stem))
        except InputError:
            if not stem or any(
                reading.matters(name) for file in files for name in file.columns.keys() - _KEYS
            ):
                raise
        else:
            if found.index.nlevels > 1:
                sessions.append(found)
            else:
                table = pd.concat([table, found.reindex(table.index)], axis=1)
    return Covariates(table, sessions, notes, [file.path for files in groups.values() for file in files])


def _indexed(
    files: Sequence[Cells], people: Collection[str], reading: Reading, notes: list[Note], by_session: bool
) -> pd.DataFrame:
    """Index rows by person, and also by session where the table is one of sessions."""
    for file in files:
        require_columns(file, ["participant_id"])
    names = [list(map(participant_id, file.columns["participant_id"])) for file in files]
    spelled, path = respell((name for own in names for name in own), people), files[0].path
    names = [[spelled[name] for name in own] for own in names]
    listed = Counter(name for own in names for name in own)
    if changed := [f'"{a}" as "{b}"' for a, b in spelled.items() if a != b]:
        notes.append(Note(path.name, f"People are spelled otherwise here: read {first_few(changed, 3)}."))
    by_session = by_session and all("session_id" in file.columns for file in files)
    by_session = by_session and (path.name.endswith("sessions.tsv") or max(listed.values()) > 1)
    lines: dict[tuple[str, ...], int] = {}
    for file, own in zip(files, names, strict=True):
        for row, (name, line) in enumerate(zip(own, file.lines, strict=True)):
            key = (name, file.columns["session_id"][row].removeprefix("ses-")) if by_session else (name,)
            if name in people and (first := lines.setdefault(key, line)) != line:
                raise InputError(f"{file.path}, lines {first} and {line}: {name} has two rows. Keep one.")
    unlisted = [name for name in people if name not in listed]
    if len(files[0].columns) > 1 and not by_session:
        notes += [Note(name, f"No row in {path.name}, so its columns are missing.") for name in unlisted]
    rows = [[row for row, name in enumerate(own) if name in people] for own in names]
    pooled = pool_tables([file.take(own) for file, own in zip(files, rows, strict=True)], reading)
    if pooled.faults:
        raise InputError(*(fault for faults in pooled.faults.values() for fault in faults))
    notes += pooled.notes
    index = pd.MultiIndex.from_tuples(list(lines), names=_KEYS) if by_session else [key[0] for key in lines]
    keys = _KEYS[:1] if path.name == "participants.tsv" and not by_session else _KEYS
    return pooled.table.drop(columns=keys, errors="ignore").set_axis(index)

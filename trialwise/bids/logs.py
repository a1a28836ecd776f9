"""Plain tables and task logs, with a row for each trial, as people and runs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from trialwise.bids.cells import SPREADSHEETS, Cells, read_cells
from trialwise.bids.names import BidsFile, join_entities, loosely, participant_id, respell
from trialwise.bids.order import in_named_order
from trialwise.bids.records import Dataset, Run
from trialwise.bids.tables import Reading, absent_columns, pool_tables, require_columns
from trialwise.bids.trial_order import check_order, refuse_restart
from trialwise.errors import InputError, Note, first_few, suggest
from trialwise.levels import spell_level

TABLES = (".csv", ".tsv", *SPREADSHEETS, ".txt", ".log")
_COLUMNS = {"sub": "participant_id", "ses": "session", "task": "task", "run": "run"}
_PERSON = re.compile(r"(participant|subject|subj|sub|sbj)[\s_.]?(id|nr|no|num|number|code)?", re.IGNORECASE)


def logs_in(folder: Path) -> tuple[list[BidsFile], list[Note]]:
    """List the tables in a folder. Of one that is saved in several formats, only one is taken."""
    tables = [path for path in folder.iterdir() if path.suffix.lower() in TABLES]
    tables = [
        path for path in tables if not re.match(r"(?i)[.~]|participants\.|readme|licen[cs]e", path.name)
    ]
    # Presentation's .log is its table, but PsychoPy's lies beside one.
    tables = [path for path in tables if path.suffix.lower() != ".log"] or tables
    found: dict[str, Path] = {}
    notes = []
    for path in sorted(tables, key=lambda path: (path.stem, TABLES.index(path.suffix.lower()))):
        if (first := found.setdefault(path.stem, path)) != path:
            notes.append(Note(path.name, f"Not read, since there is a {first.suffix} file of this name."))
    return [BidsFile(path, {}, "events") for path in found.values()], notes


def read_logs(
    files: Sequence[BidsFile],
    reading: Reading,
    id_column: str | None,
    sort_by: Sequence[str] | None,
    tasks: Sequence[str],
    known: Collection[str],
) -> tuple[Dataset, dict[str, pd.DataFrame]]:
    """Return the runs in some logs, and each person's trials. A fault in a person's own file is only theirs.

    People are spelled as in `known`, or else alike in all logs, where one has lost or gained leading zeros.
    """
    notes: list[Note] = []
    tables, faults = _read_each(files, id_column, notes)
    pooled, fields = pool_tables(tables, reading), {file.path: file.entities for file in files}
    people = {cells.path: _people(cells) for cells in tables}
    people |= {path: [participant_id(fields[path]["sub"])] for path in faults}
    alone = sorted((own[0] for own in people.values() if len(own) == 1), key=len)
    longest, taken = {loosely(name): name for name in alone}, set(map(loosely, known))
    usual = [*known, *(name for key, name in longest.items() if key not in taken)]
    spelled = {path: respell(own, usual) for path, own in people.items()}
    runs, trials = defaultdict[str, list[Run]](list), defaultdict(list)
    for index, cells in enumerate(tables):
        path = cells.path
        keys = [key for key, name in _COLUMNS.items() if name in cells.columns]
        keys = [key for key in keys if key != "task" or key in fields[path]]
        try:
            if index in pooled.faults:
                raise InputError(*pooled.faults[index])
            table = pooled.table.xs(index)
            assert isinstance(table, pd.DataFrame)
            table = _labelled_rows(path, table, [_COLUMNS[key] for key in keys], reading)
            table["participant_id"] = table["participant_id"].map(cache(_person)).map(spelled[path])
            for person, rows in table.groupby("participant_id", sort=True):
                own, ordered = _into_runs(path, rows, keys, sort_by)
                if sort_by is None:
                    refuse_restart(path, ordered, cells.joins if files[1:] else ())
                    check_order(path, ordered, notes)
                runs[str(person)] += own
                trials[str(person)].append(ordered if "run" in keys else ordered.assign(run=1))
        except InputError as error:
            if len(files) == 1 or len(people[path]) > 1:
                raise
            faults[path] = error.faults
    for path in faults:
        person = spelled[path][people[path][0]]
        entities = {**fields[path], "sub": person.removeprefix("sub-")}
        runs[person].append(Run(person, join_entities(entities), entities, path))
    _require_usable_names(runs)
    every_run = [run for own in runs.values() for run in own]
    headers = dict(zip((cells.path for cells in tables), pooled.headers, strict=True))
    absent, remarks = absent_columns(every_run, headers, reading.matters)
    absent.update(faults.items())
    by_run = {run.name: tuple(absent[run.events]) for run in every_run if run.events in absent}
    by_run |= _logged_twice(every_run)
    found_runs = {person: _ranked(own, tasks, by_run) for person, own in sorted(runs.items())}
    dataset = Dataset(None, None, None, found_runs, by_run, (*pooled.notes, *notes, *remarks))
    is_plain = all(cells.is_plain for cells in tables)
    return replace(dataset, is_plain=is_plain), {
        person: pd.concat(trials[person], ignore_index=True) for person in sorted(trials)
    }


def _read_each(
    files: Sequence[BidsFile], id_column: str | None, notes: list[Note]
) -> tuple[list[Cells], dict[Path, Sequence[str]]]:
    """Return the logs that say whose they are, and the faults of those whose path does."""
    tables, faults = [], dict[Path, Sequence[str]]()
    for file in files:
        try:
            tables.append(_with_fields(read_cells(file.path), file, id_column, notes))
        except InputError as error:
            if "sub" not in file.entities:
                raise
            faults[file.path] = error.faults
    unread = [cells for cells in tables if not _people(cells)]
    if unread and len(unread) == len(tables):
        require_columns(tables[0], [])
        raise InputError(
            f"{tables[0].path}: no column is plainly the participant_id. Name it in [data] "
            "participant_column, or put {participant} in [data.files] events. "
            f"{suggest(id_column or 'participant', tables[0].columns)}"
        )
    message = "Not read, since it has no rows or no column that says whose they are."
    notes += [Note(cells.path.name, message) for cells in unread]
    return list(filter(_people, tables)), faults


def _person(cell: str) -> str:
    return participant_id(cell).removesuffix(".0")


def _people(cells: Cells) -> list[str]:
    return sorted({_person(cell) for cell in set(cells.columns.get("participant_id", ())) if cell})


def _with_fields(cells: Cells, file: BidsFile, id_column: str | None, notes: list[Note]) -> Cells:
    """Give a log its participant_id, and what its path says as columns."""
    columns = dict(cells.columns)
    stated = [name for name in columns if name.casefold() == (id_column or "participant_id").casefold()]
    if len(names := stated[:1] or ([] if id_column else list(filter(_PERSON.fullmatch, columns)))) == 1:
        columns["participant_id"] = columns[names[0]]
    else:
        columns.pop("participant_id", None)
    cells = replace(cells, columns=columns)
    if (label := file.entities.get("sub")) and (logged := _people(cells)):
        if len(set(map(loosely, logged))) > 1:
            raise InputError(
                f"{file.path}: its path names one person, but it holds {first_few(logged, 3)}. If they are "
                "several, write * for {participant} in [data.files] events; if not, correct the log."
            )
        # The pattern "s{participant}" gives 07 for the log of s07.
        if not loosely(logged[0]).endswith(f" {loosely(label)}"):
            message = "The participant in this log is not the one in its path. The path was believed."
            notes.append(Note(file.path.name, message))
    given = {_COLUMNS[key]: [value] * len(cells.lines) for key, value in file.entities.items()}
    return replace(cells, columns=columns | given)


def _labelled_rows(path: Path, table: pd.DataFrame, labels: list[str], reading: Reading) -> pd.DataFrame:
    """Drop rows that belong to no run and hold nothing in use, as PsychoPy writes for its instructions."""
    used = [
        name for name in table.columns if name not in labels and (name == "onset" or reading.matters(name))
    ]
    unlabelled = table[labels].isna().any(axis=1)
    needed = table[used].notna().any(axis=1) | table["participant_id"].isna() | bool(unlabelled.all())
    for name in labels:
        if (lacking := table[name].isna() & needed).any():
            raise InputError(f"{path}, line {lacking.idxmax()}: {name} is missing. Fill it in on every row.")
    return table[~unlabelled]


def _require_usable_names(runs: Mapping[str, Sequence[Run]]) -> None:
    seen: dict[str, str] = {}
    for name, (run, *_) in runs.items():
        if (other := seen.setdefault(name.casefold(), name)) != name:
            raise InputError(f'{run.events}: "{name}" and "{other}" differ only in case. Use one spelling.')
        if not re.fullmatch(r"sub-\w[\w+.-]{0,99}", name):
            raise InputError(
                f'{run.events}: "{name}" cannot name a participant, since it goes into file names. '
                "Use letters and digits."
            )


def _logged_twice(runs: Sequence[Run]) -> Iterator[tuple[str, tuple[str]]]:
    first: dict[str, Run] = {}
    for run in runs:
        if (other := first.setdefault(run.name, run)) is not run:
            fault = (
                f"both {other.events} and {run.events} hold {run.name}. If the task was restarted, move one "
                "away. If they are two runs, tell them apart with {run} or {session} in [data.files] events."
            )
            yield run.name, (fault,)


def _ranked(runs: Sequence[Run], tasks: Sequence[str], faulty: Collection[str]) -> tuple[Run, ...]:
    """Return each run once, and without events if it has a fault. One file's runs stay in its order."""
    places = {task.casefold(): place for place, task in enumerate(tasks)}
    ranked = [
        replace(
            run,
            events=None if run.name in faulty else run.events,
            rank=(places.get(run.entities.get("task", "").casefold(), 0), 0),
        )
        for run in {run.name: run for run in runs}.values()
    ]
    return in_named_order(ranked) if len({run.events for run in runs}) > 1 else tuple(ranked)


def _into_runs(
    path: Path, rows: pd.DataFrame, keys: Sequence[str], sort_by: Sequence[str] | None
) -> tuple[tuple[Run, ...], pd.DataFrame]:
    """Return one person's runs in a file, told apart by the columns of `keys`, and the trials in order."""
    for name in sort_by or ():
        if name not in rows:
            raise InputError(f'data.sort_by: {path} has no column "{name}". {suggest(name, rows.columns)}')
        if rows[name].isna().any():
            raise InputError(
                f'{path}, line {rows[name].isna().idxmax()}: "{name}" is missing. Fill it in, to sort by it.'
            )
    if sort_by:
        rows = rows.sort_values(list(sort_by), kind="stable")
    participant = rows["participant_id"].iloc[0]
    parts = {"sub": [participant.removeprefix("sub-")] * len(rows)}
    parts |= {key: [_label(key, value) for value in rows[_COLUMNS[key]].tolist()] for key in keys[1:]}
    labels = list(zip(*parts.values(), strict=True))
    entities = {own: dict(zip(parts, own, strict=True)) for own in dict.fromkeys(labels)}
    runs = {own: Run(participant, join_entities(named), named, path) for own, named in entities.items()}
    return tuple(runs.values()), rows.assign(run_id=[runs[own].name for own in labels])


def _label(key: str, value: object) -> str:
    text = spell_level(value, truth=("False", "True"))
    return re.sub(r"\W", "+", text.removeprefix(f"{key}-"))

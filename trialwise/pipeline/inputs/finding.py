"""Chooses the finders that `[data]` asks for."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from trialwise.arrays import Trials
from trialwise.bids import Dataset, Reading, find_runs
from trialwise.bids.layouts import add_companions, find_series, join_series
from trialwise.bids.logs import logs_in, read_logs
from trialwise.bids.names import BidsFile
from trialwise.bids.patterns import match_files, unmatched_beside
from trialwise.errors import InputError, Note, first_few
from trialwise.settings.data import Data


def find_data(source: Path, data: Data, reading: Reading, images: bool) -> tuple[Dataset, Trials | None]:
    """Return the runs, with their trials if these lie in logs, which must be read to know their runs."""
    if source.is_file():
        table = BidsFile(source, {}, "events")
        return read_logs([table], reading, data.participant_column, data.sort_by, (), ())
    patterns = data.files.model_dump(exclude_none=True)
    entities = {str(key): value for key, value in data.entities.items()}
    as_bids = partial(
        find_runs,
        source,
        derivatives=data.derivatives,
        space=data.space,
        entities=entities,
        folders=data.folders,
    )
    logs, unread, logged, series, tasks = [], list[Note](), None, None, data.tasks
    if data.files.events:
        logs = match_files(source, "events", data.files.events, tasks, entities)
        others = [pattern for kind, pattern in patterns.items() if kind not in ("bold", "mask")]
        if beside := [path.name for path in unmatched_beside(source, logs, others)]:
            unread = [Note("data.files.events", f"It passes over {first_few(beside, 3)}, beside the logs.")]
    elif not any(source.glob("sub-*/")):
        logs, unread = logs_in(source)
    if not logs:
        dataset = as_bids(tasks, images=images and not data.files.bold)
        tasks = tasks or (str(dataset.task),)
    # Logs spell people as their series do, also where only behaviour is fitted.
    with suppress(*(() if images else (InputError,))):
        if data.files.bold:
            series = find_series(source, data.files.bold, tasks, data.space, entities)
        elif logs:
            series = as_bids(tasks, events=False)
    if logs:
        known = {*(path.name for path in source.glob("sub-*/")), *(series.runs if series else ())}
        dataset, logged = read_logs(logs, reading, data.participant_column, data.sort_by, tasks, known)
        dataset = replace(dataset, task="+".join(tasks) or None, notes=(*dataset.notes, *unread))
    if not images or not (series or dataset).derivative:
        return dataset, logged
    completed = add_companions(series or dataset, source, patterns, tasks, data.derivatives)
    return join_series(dataset, completed) if series else completed, logged

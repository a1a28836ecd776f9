"""Runs whose files lie in any layout: series and their companions by pattern, joined to their events."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trialwise.bids.derivatives import find_derivative
from trialwise.bids.names import BidsFile, Entities, agree, join_entities, loosely, respell
from trialwise.bids.patterns import match_files
from trialwise.bids.records import Dataset, Run
from trialwise.bids.text import read_json
from trialwise.bids.tree import CONFOUNDS, Tree
from trialwise.errors import Faults, InputError, Note

UNSTATED_SPACE = "unstated"


def find_series(
    root: Path, pattern: str, tasks: Sequence[str], space: str | None, wanted: Entities
) -> Dataset:
    """Return a run, as yet without events, for each series that a pattern matches."""
    if "{participant}" not in pattern:
        raise InputError("data.files.bold: the pattern must say whose series it is. Put {participant} in it.")
    runs, faults, sidecars, raw = defaultdict(list), {}, [], Tree(root)
    by_run = defaultdict(list)
    for file in match_files(root, "bold", pattern, tasks, wanted):
        by_run[join_entities(file.entities)].append(file)
    for name, files in by_run.items():
        entities, paths = files[0].entities, tuple(file.path for file in files)
        run = Run(f"sub-{entities['sub']}", name, entities, None, paths[0])
        with (found := Faults()).gather(run.name):
            _require_one_series(paths)
            stem = re.sub(r"(\.func|\.[dp]tseries)?\.\w+(\.gz)?$", "", paths[0].name)
            sidecars.append(sidecar := paths[0].with_name(f"{stem}.json"))
            run = replace(
                run,
                volumes=paths if paths[1:] else (),
                metadata=read_json(sidecar) if sidecar.exists() else {},
                raw_metadata=raw.metadata({"task": tasks[0], **entities} if tasks else entities),
            )
        runs[run.participant].append(run)
        faults[run.name] = tuple(found.found)
    unstated = (
        "No space is stated, so series on one grid are taken to be in one template. State it, such as "
        '"IXI549Space" for SPM12 or "MNI152NLin6Asym" for FSL; "func" is each person\'s own space.'
    )
    notes = () if space else (Note("data.space", unstated),)
    found_runs = {person: tuple(own) for person, own in runs.items()}
    return Dataset(None, root, space or UNSTATED_SPACE, found_runs, faults, notes, (*sidecars, *raw.sidecars))


def _require_one_series(paths: Sequence[Path]) -> None:
    """A mean image, a second run or a lost volume among a run's files would shift every later volume."""
    parts = [re.split(r"(\d{1,18})", path.name) for path in paths]
    for path, own in zip(paths, parts, strict=True):
        if path.parent != paths[0].parent or own[::2] != parts[0][::2]:
            raise InputError(
                f"both {paths[0]} and {path} match [data.files] bold. Narrow the pattern, or tell the two "
                "apart with {run} or {session}."
            )
    steps = np.diff(np.array([own[1::2] for own in parts], dtype=np.int64), axis=0)
    if steps.size and not (even := (steps > 0) & (steps == np.median(steps, axis=0))).all(axis=0).any():
        gap = int(even.argmin(axis=0).max())
        raise InputError(
            f"the volumes are not numbered evenly: {paths[gap + 1].name} follows {paths[gap]}. Restore any "
            "that is missing, or tell runs apart with {run} in [data.files] bold."
        )


def add_companions(
    series: Dataset, root: Path, patterns: Mapping[str, str], tasks: Sequence[str], derivatives: Path | None
) -> Dataset:
    """Give each series the mask, confounds and regressors that patterns name, in place of BIDS's."""
    matched = {
        kind: match_files(root, kind, patterns[kind], tasks, {})
        for kind in ("mask", "confounds", "regressors")
        if kind in patterns
    }
    if "bold" in patterns and "confounds" not in patterns:
        with suppress(InputError):
            tree = find_derivative(root, derivatives)
            if found := [file for file in tree.all_files(CONFOUNDS) if _is_of(file, tasks)] if tree else []:
                matched["confounds"] = found
    for kind, files in matched.items():
        series = _with_files(series, kind, files)
    return series


def _with_files(series: Dataset, kind: str, files: Sequence[BidsFile]) -> Dataset:
    """Give each series the one file that fits it. A recording of one run never serves another."""
    by_person = defaultdict(list)
    for file in files:
        by_person[loosely(file.entities.get("sub", ""))].append(file)
    fitting = {
        run.name: [
            file.path
            for file in by_person[""] + by_person[loosely(run.entities["sub"])]
            if agree(file.entities, run.entities)
        ]
        for own in series.runs.values()
        for run in own
        if run.bold
    }
    served, faults, notes = Counter(path for own in fitting.values() for path in own), {}, []
    for name, paths in fitting.items():
        if not paths:
            faults[name] = (
                f"[data.files] {kind} matches no file of this run. Add it, or put the run in [exclude] runs."
            )
        elif paths[1:]:
            faults[name] = f"both {paths[0]} and {paths[1]} could be its {kind}. Narrow [data.files] {kind}."
        elif served[paths[0]] > 1 and kind == "regressors" and by_person[""]:
            notes.append(
                Note(f"data.files.{kind}", "It has no {participant}, so runs share their regressors.")
            )
        elif served[paths[0]] > 1 and kind != "mask":
            faults[name] = (
                f"{paths[0]} would serve several runs. Put {{participant}}, {{run}} or {{session}} in "
                f"[data.files] {kind}."
            )
    given: dict[str, Any] = {name: {kind: paths[0]} for name, paths in fitting.items() if name not in faults}
    runs = {
        person: tuple(replace(run, **given.get(run.name, {})) for run in own)
        for person, own in series.runs.items()
    }
    added = {name: (*series.faults.get(name, ()), f"{name}: {fault}") for name, fault in faults.items()}
    return replace(series, runs=runs, faults={**series.faults, **added}, notes=(*series.notes, *notes))


def _is_of(file: BidsFile, tasks: Sequence[str]) -> bool:
    return file.entities.get("desc") == "confounds" and (not tasks or file.entities.get("task") in tasks)


def join_series(events: Dataset, series: Dataset) -> Dataset:
    """Pair runs that have events with runs that have series, one to one, by the fields that both have."""
    runs, faults = {person: list(own) for person, own in events.runs.items()}, dict(events.faults)
    spelled = respell(series.runs, runs)
    for person, theirs in series.runs.items():
        own = runs.setdefault(spelled[person], [])
        logged, scanned = list(own), [run for run in theirs if run.bold]
        for run in scanned:
            partners = [other for other in logged if not other.aside and agree(other.entities, run.entities)]
            if not partners:
                own.append(replace(run, events=None))
                faults[run.name] = (
                    f"{run.name}: there is a series, {run.bold}, but no events for it (this person has: "
                    f"{', '.join(other.name for other in logged) or 'none'}). Add them, or put the run in "
                    "[exclude] runs.",
                )
                continue
            first, found = partners[0], series.faults.get(run.name, ())
            rivals = [other.name for other in scanned if agree(first.entities, other.entities)]
            if partners[1:] or rivals[1:]:
                found = (
                    f"the events of {' and '.join(other.name for other in partners)} cannot be paired with "
                    f"the series of {' and '.join(rivals)}. Put {{run}}, {{session}} or {{task}} in both "
                    "patterns of [data.files], or give the logs a column named run or session.",
                )
            kept = {key: getattr(first, key) for key in ("participant", "name", "entities", "events", "rank")}
            own[logged.index(first)] = replace(run, **kept)
            faults[first.name] = (*faults.get(first.name, ()), *found)
    return replace(
        events,
        derivative=series.derivative,
        space=series.space,
        runs={person: tuple(own) for person, own in sorted(runs.items()) if own},
        faults=faults,
        notes=(*events.notes, *series.notes),
        sidecars=series.sidecars,
        time_tables={**series.time_tables, **events.time_tables},
    )

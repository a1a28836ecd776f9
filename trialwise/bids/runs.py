"""Pairs each run's raw events with its preprocessed series, mask, confounds and sidecars."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trialwise.bids.derivatives import choose_series, find_derivative, labels
from trialwise.bids.names import (
    RUN_ENTITIES,
    BidsFile,
    Entities,
    RunKey,
    is_within,
    join_entities,
    run_entities,
    run_key,
)
from trialwise.bids.order import in_named_order
from trialwise.bids.records import Dataset, Run
from trialwise.bids.tree import (
    BEHAVIOUR,
    BOLD,
    CONFOUNDS,
    FOLDERS,
    MASK,
    SIDECAR,
    TIMES,
    TRIALS,
    Tree,
    applies,
)
from trialwise.errors import Faults, InputError, Note, suggest


def find_tasks(root: Path) -> list[str]:
    """Return the tasks that have events, the one with most files first."""
    return _tasks(Tree(root).all_files(TRIALS))


def find_runs(
    root: Path,
    task: str | Sequence[str] | None = None,
    *,
    derivatives: Path | None = None,
    space: str | None = None,
    entities: Entities | None = None,
    images: bool = True,
    folders: Sequence[str] = (),
    events: bool = True,
) -> Dataset:
    """Find the runs of some tasks from file names and sidecars. What is not given must be the only choice.

    `derivatives` is relative to `root`. `entities` chooses among files, such as `{"res": "2"}`, and `folders`
    among "func", "beh", "eeg" and the like. Without `images`, no series is chosen and no sidecar is read.
    Without `events`, the series are found by themselves.
    """
    raw, entities = Tree(root, folders or FOLDERS), entities or {}
    stated, derivative = [task] if isinstance(task, str) else task or (), None
    tasks = _choose_tasks(raw, list(raw.all_files(TRIALS)), stated) if events else ()
    # Without images, the derivative only shows which runs took place.
    with suppress(*(() if images else (InputError,))):
        derivative = find_derivative(root, derivatives, entities.get("desc", "preproc"))
    if not events:
        if derivative is None:
            return Dataset(None, None, None, {}, {})
        tasks = _choose_tasks(raw, list(derivative.all_files(BOLD)), stated)
    wanted = {key: value for key, value in entities.items() if key in RUN_ENTITIES}
    _require_entities(wanted, [tree for tree in (raw, derivative) if tree])
    described = join_entities({"task": "+".join(tasks)} | wanted)
    series: dict[tuple[str, str], list[BidsFile]] = defaultdict(list)
    imaged = derivative if images else None
    if imaged:
        candidates = [
            file
            for file in imaged.all_files(BOLD)
            if _is_wanted(file, wanted) and file.entities.get("task") in tasks
        ]
        if not candidates:
            raise InputError(
                f"{imaged.root} has no series of {described}. Preprocess it. "
                f"Its tasks are: {', '.join(labels(imaged.all_files(BOLD), 'task'))}."
            )
        space, chosen = choose_series(candidates, space, entities)
        for file in chosen:
            series[file.entities.get("sub", ""), file.entities["task"]].append(file)
    runs, faults, notes = {}, dict[str, tuple[str, ...]](), []
    for label in sorted({*raw.participants, *(derivative.participants if derivative else ())}):
        found = []
        for place, name in enumerate(tasks):
            pairing = _Pairing(raw, derivative, label, {"task": name} | wanted, events)
            found += pairing.runs(series[label, name], place, folders)
            faults |= {name: tuple(own.found) for name, own in pairing.faults.items() if own.found}
            notes += pairing.notes
        if found:
            runs[f"sub-{label}"] = in_named_order(found)
    if not runs:
        raise InputError(f"{root}: no sub-* folder has events or a series of {described}. Add them.")
    trees = [raw, imaged] if imaged else [raw]
    ignored = "Not read: the name is not BIDS, or contradicts its folder. If it is a run, rename it."
    notes += [Note(str(path.relative_to(tree.root)), ignored) for tree in trees for path in tree.misnamed]
    return Dataset(
        "+".join(tasks),
        imaged.root if imaged else None,
        space if imaged else None,
        runs,
        faults,
        tuple(notes),
        tuple(path for tree in trees for path in tree.sidecars),
        {name: tuple(file.path for file in raw.files(TIMES, name.removeprefix("sub-"))) for name in runs},
    )


def _tasks(files: Iterable[BidsFile]) -> list[str]:
    found = [file.entities["task"] for file in files if "task" in file.entities]
    return sorted(sorted(set(found)), key=found.count, reverse=True)


def _choose_tasks(raw: Tree, files: Sequence[BidsFile], stated: Sequence[str]) -> Sequence[str]:
    if not (tasks := _tasks(files)):
        misnamed = f" {raw.misnamed[0]} is not named as BIDS requires." if raw.misnamed else ""
        raise InputError(
            f"{raw.root}: there is no sub-*/*/sub-*_task-*_events.tsv or _beh.tsv here. Give the folder of a "
            f"raw BIDS data set or of logs, or say where the logs are in [data.files] events.{misnamed}"
        )
    for task in stated:
        if task not in tasks:
            raise InputError(f'data.task: no file has the task "{task}". {suggest(task, tasks)}')
    usual = _tasks(file for file in files if not file.aside) or tasks
    if not stated and len(usual) > 1:
        raise InputError(f"{raw.root} has several tasks: {', '.join(tasks)}. Name one in [data] task.")
    return list(dict.fromkeys(stated)) or usual


def _require_entities(wanted: Entities, trees: Sequence[Tree]) -> None:
    for key, value in wanted.items():
        known = labels((file for tree in trees for file in tree.all_files(TRIALS + BOLD)), key)
        if value not in known:
            raise InputError(
                f"data.entities: no file has {key}-{value}. {suggest(value, filter(None, known))}"
            )


def _is_wanted(file: BidsFile, wanted: Entities) -> bool:
    return all(file.entities.get(key, "") == value for key, value in wanted.items())


class _Pairing:
    """The runs of one participant, and the faults of each by its name."""

    def __init__(
        self, raw: Tree, derivative: Tree | None, label: str, wanted: Entities, events: bool
    ) -> None:
        self.raw, self.derivative, self.label, self.wanted = raw, derivative, label, wanted
        self.needs_events = events
        self.faults: dict[str, Faults] = defaultdict(Faults)
        self.notes: list[Note] = []
        self.events = [
            file
            for file in raw.files(TRIALS, label)
            if file.entities.get("task") == wanted["task"]
            and all(file.entities.get(key, value) == value for key, value in wanted.items())
        ]
        self.numbered = {file.path for file in self.events if "run" in file.entities}

    def runs(self, series: Sequence[BidsFile], place: int, folders: Sequence[str]) -> list[Run]:
        by_run = defaultdict(list)
        for file in series:
            by_run[run_key(file.entities)].append(file)
        runs = {key: self._with_images(files) for key, files in by_run.items()}
        if self.needs_events:
            self._refuse_shared_events(runs)
            self._add_runs_without_images(runs)
            self._add_runs_aside(runs, all_count=bool(folders))
        ranks = {name: rank for rank, name in enumerate(folders)}
        for key, run in runs.items():
            folder = run.events.parent.name if run.events else ""
            runs[key] = replace(run, rank=(place, ranks.get(folder, ranks.get("func", 0))))
        return list(runs.values())

    def _with_events(self, entities: Entities) -> Run:
        entities, found = run_entities(entities), Faults()
        events = None
        with found.gather():
            events = self.raw.events_of(entities) if self.needs_events else None
        if events and "run" in events.entities:
            entities["run"] = events.entities["run"]
        name = join_entities(entities)
        self.faults[name].add(*(f"{name}: {fault}" for fault in found.found))
        return Run(f"sub-{self.label}", name, entities, events.path if events else None)

    def _with_images(self, series: Sequence[BidsFile]) -> Run:
        assert self.derivative is not None
        bold = series[0]
        run = replace(self._with_events(bold.entities), bold=bold.path)
        faults = self.faults[run.name]
        if run.events is None and self.needs_events and not faults.found:
            others = ", ".join(f"{file.path.parent.name}/{file.path.name}" for file in self.events) or "none"
            faults.add(
                f"{run.name}: there is a BOLD series but no {run.name}_events.tsv "
                f"(this person has: {others}). Add it, name its folder in [data] folders, or put the run in "
                "[exclude] runs."
            )
        place = {key: bold.entities.get(key, "") for key in ("space", "cohort", "res")} | {"desc": "brain"}
        with faults.gather(run.name):
            _only(series)
            return replace(
                run,
                mask=self._beside(bold, MASK, place),
                confounds=self._beside(bold, CONFOUNDS, {"desc": "confounds"}),
                metadata=self.derivative.metadata(bold.entities),
                raw_metadata=self.raw.metadata(self._raw_entities(run)),
            )
        return run

    def _beside(self, bold: BidsFile, endings: tuple[str, ...], wanted: Entities) -> Path | None:
        assert self.derivative is not None
        key = run_key(bold.entities)
        files = self.derivative.files(endings, self.label)
        files = [file for file in files if _is_wanted(file, wanted) and run_key(file.entities) == key]
        files = [file for file in files if file.entities.get("part", "mag") == "mag"]
        files = [file for file in files if file.entities.get("part") == bold.entities.get("part")] or files
        return _only([file for file in files if "echo" not in file.entities] or files)

    def _raw_entities(self, run: Run) -> Entities:
        """Return the entities of a run's raw series, with the first echo's where there are several."""
        files = self.raw.files(BOLD + SIDECAR, self.label) + self.raw.files(SIDECAR, None)
        for file in files:
            is_part = {"echo", "part"} & file.entities.keys()
            if is_part and is_within(run_entities(file.entities), run.entities):
                return {**file.entities, **run.entities}
        return run.entities

    def _refuse_shared_events(self, runs: dict[RunKey, Run]) -> None:
        """Two versions of one run would make the model learn from the same trials twice."""
        seen: dict[object, Run] = {}
        for place, run in runs.items():
            same = run.events if run.events in self.numbered else run_key({**run.entities, "rec": ""})
            if (other := seen.setdefault(same, run)) is not run:
                key = next(key for key in RUN_ENTITIES if other.entities.get(key) != run.entities.get(key))
                value = run.entities.get(key, "")
                runs[place] = replace(run, events=None)
                self.faults[run.name].add(
                    f"{run.name}: its events are also those of {other.name}. Give each run its own events "
                    f'file, or choose a version: [data] entities = {{ {key} = "{value}" }}.'
                )

    def _add_runs_without_images(self, runs: dict[RunKey, Run]) -> None:
        """Add the runs known from other files, and then those known only from their events."""
        others = self.raw.files(BOLD, self.label)
        if self.derivative:
            others += self.derivative.files(BOLD + CONFOUNDS, self.label)
        known = {run_key({**run.entities, "rec": ""}) for run in runs.values()}
        for file in others:
            key = run_key({**file.entities, "rec": ""})
            if _is_wanted(file, self.wanted) and key not in known:
                known.add(key)
                if (run := self._with_events(file.entities)).events not in self.numbered:
                    runs[run_key(file.entities)] = run
        for file in sorted(self.events, key=lambda file: -len(file.entities)):
            if not file.aside and not any(applies(file, run.entities) for run in runs.values()):
                runs[run_key(file.entities)] = self._with_events(file.entities)

    def _add_runs_aside(self, runs: dict[RunKey, Run], all_count: bool) -> None:
        """Add the trials of other folders. Files with one run's name usually record the same trials."""
        aside = [
            (FOLDERS.index(file.aside), file.ending in BEHAVIOUR, file) for file in self.events if file.aside
        ]
        for *_, file in sorted(aside, key=lambda each: each[:2]):
            entities = run_entities(file.entities)
            namesake = runs.get(key := run_key(entities))
            if namesake and namesake.events is None:
                runs[key] = replace(namesake, events=file.path, aside=True)
                continue
            if namesake and namesake.events and all_count and namesake.events.parent != file.path.parent:
                entities = run_entities(entities | {"acq": f"{file.aside}{entities.get('acq', '')}"})
            if (key := run_key(entities)) not in runs:
                runs[key] = Run(f"sub-{self.label}", join_entities(entities), entities, file.path, aside=True)
            else:
                message = (
                    "Not read, since another file has this run's trials. To read other folders, or both in "
                    'the order in which they took place, set [data] folders, such as ["beh", "func"].'
                )
                self.notes.append(Note(file.path.relative_to(self.raw.root).as_posix(), message))


def _only(files: Sequence[BidsFile]) -> Path | None:
    if len(files) > 1:
        raise InputError(
            f"{files[0].path} and {files[1].path.name} are two files for one purpose. Remove one."
        )
    return files[0].path if files else None

"""Reads a data set, a folder of logs or a plain trial table as the analysis file asks."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from trialwise.arrays import Trials
from trialwise.bids import Dataset, Run, Scan, read_json
from trialwise.bids.images import OWN_SPACES
from trialwise.bids.order import order_runs
from trialwise.bids.people import Covariates, read_covariates
from trialwise.errors import InputError, Note, located
from trialwise.pipeline.inputs.events import read_events
from trialwise.pipeline.inputs.exclusions import apply_lists, apply_missed, run_patterns
from trialwise.pipeline.inputs.finding import find_data
from trialwise.pipeline.inputs.ledger import Ledger
from trialwise.pipeline.inputs.reading import reading_for, require_declared_columns
from trialwise.pipeline.inputs.scans import read_scans
from trialwise.settings.data import Exclude
from trialwise.settings.file import Analysis

Runs = Mapping[str, tuple[Run, ...]]
_STRUCTURE = {"participant_id", "run_id", "session", "task", "run", "onset", "duration"}


@dataclass(frozen=True)
class Inputs:
    """What was found. `people`, `runs` and `trials` hold the same people; `scans` holds some of them."""

    name: str
    task: str | None
    space: str | None
    """None where no images were looked for or found."""
    people: pd.DataFrame
    """Indexed by participant_id, with the columns of participants.tsv and phenotype/."""
    runs: Runs
    """The runs that have trials, in the order in which they took place."""
    trials: Trials
    scans: Mapping[str, tuple[Scan, ...]]
    """The runs to analyse, which leaves out the lost and the excluded."""
    failures: Mapping[str, tuple[str, ...]]
    """Faults by person. Such a person has no scans, and has trials only if the fault lies in the images."""
    exclusions: pd.DataFrame
    """participant_id, run_id (missing for a whole person), scope ("images" or "all") and reason."""
    notes: tuple[Note, ...]
    files: tuple[Path, ...]
    private: frozenset[str] = frozenset()
    """Columns of `trials` that are not copied into the results: logs hold names and dates, for instance."""

    @property
    def has_common_space(self) -> bool:
        """Whether a voxel is the same place in everyone, as a group analysis needs."""
        return self.space is not None and self.space not in OWN_SPACES


def load_inputs(source: Path, analysis: Analysis, images: bool) -> Inputs:
    """Read tables, sidecars and headers, and no voxel. Faults that are not one person's raise InputError."""
    if not source.exists():
        raise InputError(f"{source}: there is no such folder or file. Give a folder, or a table of trials.")
    data, ledger, reading = analysis.data, Ledger(), reading_for(analysis)
    dataset, logged = find_data(source, data, reading, images)
    ledger.note(*dataset.notes)
    listed, excluded = apply_lists(analysis.exclude, dataset.runs, ledger)
    runs = _having_events(dataset, listed, excluded, ledger)
    runs = _in_order(dataset, runs, analysis, ledger, logs=logged is not None)
    if logged is None:
        trials = read_events(runs, excluded, reading, ledger)
    else:
        trials = _of_runs(logged, runs, ledger)
    own_columns = {name for table in trials.values() for name in table.columns}
    runs, trials = _apply_rules(analysis.exclude, runs, trials, excluded, ledger)
    if not trials:
        faults = dict.fromkeys(fault for _, own in sorted(ledger.failures.items()) for fault in own)
        raise InputError(*faults or ["exclude: nobody is left. Loosen its rules, or shorten its lists."])
    used = analysis.column_names()
    # Near misses are read too, so that a misspelled name gets its suggestion.
    covariates = read_covariates(
        source, list(trials), reading, lambda name: bool(difflib.get_close_matches(name, used, cutoff=0.8))
    )
    for person, table in trials.items():
        trials[person] = _with_sessions(table, runs[person], covariates, used, ledger)
    ledger.note(*covariates.notes)
    columns = {name for table in trials.values() for name in table.columns}
    require_declared_columns(data, sorted({*columns, *covariates.people.columns}))
    scans = read_scans(dataset, runs, excluded, analysis, ledger) if dataset.derivative else {}
    if images and source.is_dir() and not dataset.derivative:
        ledger.note(Note("derivatives", "No preprocessed images were found, so only the events were read."))
    if source.is_file() and excluded and analysis.exclude.runs_teach:
        ledger.note(
            Note("exclude", "Excluded runs still teach the models. To drop them, set runs_teach = false.")
        )
    if dataset.space in OWN_SPACES:
        ledger.note(
            Note("data.space", f"{dataset.space} is each person's own space, so maps cannot be pooled.")
        )
    failures = {person: tuple(dict.fromkeys(faults)) for person, faults in sorted(ledger.failures.items())}
    files = [
        *covariates.files,
        *dataset.sidecars,
        *(path for name in runs for path in dataset.time_tables.get(name, ())),
    ]
    files += [run.events for own in runs.values() for run in own if run.events]
    for scan in (scan for own in scans.values() for scan in own):
        files += filter(None, (*scan.series_files, scan.run.mask, *scan.confound_files))
    # Events files and tables that were put together for trialwise are copied whole.
    shared = own_columns if logged is None or (source.is_file() and dataset.is_plain) else _STRUCTURE
    return Inputs(
        _name(source),
        dataset.task,
        dataset.space,
        covariates.people,
        runs,
        trials,
        scans,
        failures,
        ledger.exclusions(),
        ledger.notes(),
        tuple(path for path in dict.fromkeys(files) if path.exists()),
        frozenset(columns - shared - used),
    )


def _of_runs(logged: Trials, runs: Runs, ledger: Ledger) -> dict[str, pd.DataFrame]:
    """Return the logged trials of some runs. Those from several files are put in the order of the runs."""
    trials = {}
    for person, own in runs.items():
        if own and person not in ledger.failures:
            place = logged[person]["run_id"].map({run.name: index for index, run in enumerate(own)}).dropna()
            if len({run.events for run in own}) > 1:
                place = place.sort_values(kind="stable")
            trials[person] = logged[person].loc[place.index].reset_index(drop=True)
    return trials


def _with_sessions(
    trials: pd.DataFrame, runs: Sequence[Run], covariates: Covariates, used: Collection[str], ledger: Ledger
) -> pd.DataFrame:
    joined = covariates.with_sessions(trials, {run.name: run.entities.get("ses", "") for run in runs})
    for name in (name for name in joined if name not in trials and name in used):
        lacking = joined.loc[joined[name].isna(), "run_id"].unique()
        ledger.note(
            *(Note(run, f'No table gives "{name}" for this session, so it is missing.') for run in lacking)
        )
    return joined


def _having_events(dataset: Dataset, runs: Runs, excluded: Collection[str], ledger: Ledger) -> Runs:
    for participant, own in runs.items():
        for run in own:
            if run.events is None and dataset.faults.get(run.name) and run.name not in excluded:
                ledger.fail(participant, *dataset.faults[run.name])
            elif run.events is None:
                ledger.exclude(participant, run.name, "all", "no events file of its own")
                ledger.note(
                    Note(run.name, "This run was scanned but has no events, so no model learns from it.")
                )
    return {participant: tuple(run for run in own if run.events) for participant, own in runs.items()}


def _in_order(dataset: Dataset, runs: Runs, analysis: Analysis, ledger: Ledger, logs: bool) -> Runs:
    with located("data.run_order"):
        stated = run_patterns(analysis.data.run_order, dataset.runs)
    behaviour = analysis.behaviour
    carries_over = behaviour is not None and (
        behaviour.reset != "run" or any(fit.reset not in (None, "run") for fit in behaviour.fits.values())
    )
    ordered = {}
    for participant, own in runs.items():
        ordered[participant], unsettled = own, None
        if logs and len({run.events for run in own}) == 1:
            continue  # a log has the order of its rows
        with ledger.charging(participant) if carries_over else suppress(InputError):
            ordered[participant], unsettled = order_runs(
                own, stated, dataset.time_tables.get(participant, ())
            )
        if unsettled and carries_over:
            ledger.fail(
                participant,
                f"{unsettled[0].name} and {unsettled[1].name}: learning carries from run to run, but nothing "
                'says which came first. List them in [data] run_order, such as ["ses-pre", "ses-post"]; give '
                'acq_time in scans.tsv; or set [behaviour] reset = "run".',
            )
    if carries_over:
        ledger.note(*_skipped_runs(dataset.runs))
    return ordered


def _skipped_runs(runs: Runs) -> Iterator[Note]:
    """Point out a run that most people have, and that left no file for someone who has a later one."""
    numbers = {
        participant: {
            (run.entities.get("ses"), int(label))
            for run in own
            if (label := run.entities.get("run", "")).isdecimal()
        }
        for participant, own in runs.items()
    }
    counts = Counter(place for own in numbers.values() for place in own)
    usual = [place for place, count in counts.items() if 2 * count > len(runs)]
    for participant, own in numbers.items():
        if any(
            (session, number) not in own and any(ses == session and later > number for ses, later in own)
            for session, number in usual
        ):
            yield Note(
                participant,
                "A run that most people have is absent before a later one, and learning carries across the "
                "gap. If that run took place, add its events file, which needs no images.",
            )


def _apply_rules(
    exclude: Exclude, runs: Runs, trials: Trials, excluded: set[str], ledger: Ledger
) -> tuple[Runs, dict[str, pd.DataFrame]]:
    """Return the runs and trials that remain, and add the runs that missed too many trials to `excluded`."""
    kept_runs, kept = {}, {}
    for participant, table in trials.items():
        careless = apply_missed(exclude, table, excluded, ledger)
        if careless is None:
            continue
        excluded |= careless
        names = set(table["run_id"].unique())
        if not exclude.runs_teach:
            names -= excluded
            table = table[table["run_id"].isin(names)].reset_index(drop=True)
        if names:
            kept_runs[participant] = tuple(run for run in runs[participant] if run.name in names)
            kept[participant] = table
    return kept_runs, kept


def _name(source: Path) -> str:
    description = source / "dataset_description.json"
    name = read_json(description).get("Name") if description.exists() else None
    if isinstance(name, str) and name.strip():
        return name
    return source.stem if source.is_file() else source.resolve().name

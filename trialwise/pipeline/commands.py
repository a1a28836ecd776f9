"""Each command as a list of stages. This is the only place that gives their order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from trialwise.behaviour.recovery.refitting import Recovery
from trialwise.bids.names import participant_id
from trialwise.errors import InputError, Note, suggest
from trialwise.outputs import Results
from trialwise.outputs.layout import Layout
from trialwise.pipeline import (
    behaviour,
    columns,
    compare,
    description,
    designs,
    export,
    extras,
    figures,
    first_level,
    given_maps,
    images,
    recovery,
    regions,
    report,
    screen,
    single_trials,
    statistics,
    sweeps,
    time_courses,
    trials,
)
from trialwise.pipeline import group as group_tests
from trialwise.pipeline.description import occupying, record_basis
from trialwise.pipeline.failures import require_everyone
from trialwise.pipeline.folder_store import FolderStore
from trialwise.pipeline.identity import Identity, claim, require_apart
from trialwise.pipeline.inputs import Inputs, load_inputs
from trialwise.pipeline.job import Job
from trialwise.pipeline.records import InputFiles
from trialwise.pipeline.runner import Stages, check_stages, run_stages, stage_name
from trialwise.pipeline.steps import saving
from trialwise.pipeline.store import IDENTITY, Store, scope_of
from trialwise.pipeline.workers import Workers
from trialwise.settings.file import Analysis, find_analysis, given_analysis, load_analysis
from trialwise.settings.record import recorded_text, unapplied

TO_TRIALS = (columns, screen, behaviour, trials)
TO_DESIGNS = (*TO_TRIALS, screen, designs)
RUN = (
    description,
    columns,
    screen,
    behaviour,
    images,
    trials,
    screen,
    designs,
    first_level,
    group_tests,
    regions,
    time_courses,
    single_trials,
    compare,
    sweeps,
    statistics,
    figures,
    extras,
    report,
)
FIT = (description, *TO_TRIALS, statistics, extras, report)
GROUP = (description, given_maps, group_tests, regions, statistics, figures, extras, report)

Level = Literal["participant", "group"]
Given = Path | dict[str, Any] | None
"""An analysis file, its content, or nothing for the one beside the data."""


def run(
    source: Path, out: Path, given: Given, level: Level | None, labels: Sequence[str], workers: Workers
) -> Results:
    """Run one level, or both. People's failures are raised after everyone else has finished."""
    file, analysis = _load_work(source, given)
    inputs = load_inputs(source.resolve(), analysis, images=bool(analysis.glm))
    _require_images(source, inputs, analysis, level)
    alone = level == "participant"
    job = _folder_job("run", source, out, analysis, inputs, workers, choose(inputs, labels, or_nobody=alone))
    job.people_only = alone
    # Participant jobs may join each other and a whole run, but not a report on only some people.
    with occupying(job, file, *job.people if labels and not alone else ()):
        check_stages(job, RUN)
        if level == "group":
            require_everyone(job.failures)
            _require_first_levels(job)
        gone = set(job.store.people()) - {*inputs.trials, *inputs.failures}
        if alone:  # it may have been given a copy of the data set that holds only its own person
            gone &= set(inputs.exclusions["participant_id"])
        run_stages(job, RUN, gone=sorted(gone))
        record_basis(job, job.people)
    if alone:
        job.tell(*_exclusion_notes(inputs, labels), *(note for note in job.notes if note.attention))
    return Results(job.store.root)


def check(source: Path, file: Path | None, labels: Sequence[str]) -> Job:
    """Check an analysis with quick fits, writing nothing."""
    _, analysis = _load_work(source, file)
    inputs = load_inputs(source.resolve(), analysis, images=True)
    job = job_for(analysis, inputs, Store(), Workers(), choose(inputs, labels))
    job.only_checking = True
    job.note(*unapplied(analysis, "run", _unread(source, analysis)))
    check_stages(job, RUN)
    return job


def fit(
    source: Path, out: Path, given: Given, labels: Sequence[str], workers: Workers, page: bool = True
) -> Results:
    """Fit and compare the models, and test per-person values."""
    file, analysis, inputs = _load_behaviour(source, given)
    # The extras of an imaging analysis would look for maps.
    skipped = ["extras"] if analysis.glm else []
    stages = [stage for stage in FIT if stage_name(stage) not in skipped]
    job = _folder_job("fit", source, out, analysis, inputs, workers, choose(inputs, labels), *skipped)
    job.with_page = page
    with occupying(job, file, "fit", *job.people):
        # The tables are written whole, so whoever is in them already is fitted along with those named.
        if others := sorted({*job.store.people()} & {*choose(inputs)} - {*job.people}):
            job.tell(Note("--participant-label", f"The {len(others)} others in this folder are fitted too."))
        _keep_only(job, sorted([*job.people, *others]))
        check_stages(job, stages)
        run_stages(job, stages, gone=sorted(set(job.store.people()) - set(job.people)))
        record_basis(job, job.people)
    return Results(job.store.root)


def group(maps: Path, out: Path, file: Path | None, space: str | None, workers: Workers) -> Results:
    """Test contrast maps that were made elsewhere. Without an analysis file, against zero."""
    found = find_analysis(maps, file)
    file = found if file or found.exists() else None
    analysis = load_analysis(file) if file else Analysis()
    space = space or analysis.data.space
    if space is not None and not (space.isascii() and space.isalnum()):
        raise InputError(f'space: "{space}" is no BIDS label. Give a template such as MNI152NLin2009cAsym.')
    require_apart(out, maps)
    identity = Identity("group", str(maps.parent.resolve() / maps.name), maps.stem, None)
    job = Job(analysis, Layout(None, space), FolderStore(out), workers)
    job.provide(identity, InputFiles(maps, [maps]))
    _say_unapplied(job, "group")
    with occupying(job, file, "group"):
        check_stages(job, GROUP)
        run_stages(job, GROUP)
    return Results(job.store.root)


def recover(source: Path, out: Path, file: Path | None, labels: Sequence[str], workers: Workers) -> Recovery:
    """Simulate and refit agents on the user's own design."""
    _, analysis, inputs = _load_behaviour(source, file)
    job = _folder_job("recover", source, out, analysis, inputs, workers, choose(inputs, labels))
    _keep_only(job, job.people)
    with occupying(job, None):
        _add_beside(job, [columns, screen], recovery, "behaviour/recovery_analysis.toml")
        if job.store.has_written("report.html"):
            report.draw(job)
    job.tell(*(note for note in job.notes if note.attention))
    return job[Recovery]


def export_regressors(source: Path, out: Path, file: Path | None, workers: Workers) -> list[Note]:
    """Write the fitted regressors for SPM, FSL and BIDS Stats Models."""
    analysis = load_analysis(find_analysis(source, file))
    inputs = load_inputs(source.resolve(), analysis, images=True)
    job = _folder_job("export", source, out, analysis, inputs, workers, choose(inputs))
    with occupying(job, None):
        _add_beside(job, TO_DESIGNS, export, "export/analysis.toml")
    return list(job.notes)


def job_for(analysis: Analysis, inputs: Inputs, store: Store, workers: Workers, people: Sequence[str]) -> Job:
    grid = next((own[0].grid for own in inputs.scans.values()), None)
    job = Job(
        analysis, Layout(inputs.task, inputs.space).on(grid), store, workers, people, failures=inputs.failures
    )
    job.provide(inputs)
    job.note(*inputs.notes)
    return job


def checked_in_memory(analysis: Analysis, inputs: Inputs, workers: Workers, stages: Stages) -> Job:
    """Fit and check everyone as `run` does, and leave no files: those of an earlier run stay as they are."""
    job = job_for(analysis, inputs, Store(), workers, choose(inputs))
    check_stages(job, stages)
    require_everyone(job.failures)
    return job


def choose(inputs: Inputs, labels: Iterable[str] = (), or_nobody: bool = False) -> list[str]:
    """Return the people that `--participant-label` names, or everyone. The excluded are passed over."""
    present = sorted({*inputs.trials, *inputs.failures})
    wanted = set(map(participant_id, labels))
    if unknown := sorted(wanted - {*present, *inputs.exclusions["participant_id"]}):
        raise InputError(
            *(f"--participant-label: {name} has no trials here. {suggest(name, present)}" for name in unknown)
        )
    if not (chosen := [person for person in present if person in wanted or not wanted]) and not or_nobody:
        raise InputError("--participant-label: everyone named is excluded. Name others, or change [exclude].")
    return chosen


def _folder_job(
    command: Literal["run", "fit", "recover", "export"],
    source: Path,
    out: Path,
    analysis: Analysis,
    inputs: Inputs,
    workers: Workers,
    people: Sequence[str],
    *skipped: str,
) -> Job:
    """`skipped` names further sections of the analysis that the command passes over."""
    require_apart(out, source, inputs.files)
    owner = command if command in ("run", "fit") else None
    job = job_for(analysis, inputs, FolderStore(out), workers, people)
    job.provide(Identity(owner, str(source.resolve()), inputs.name, inputs.task))
    job.provide(InputFiles(source, inputs.files))
    _say_unapplied(job, command, _unread(source, analysis), *skipped)
    return job


def _add_beside(job: Job, checks: Stages, stage: ModuleType, record: str) -> None:
    """Run a stage whose files lie beside the results. What the checks fit stays in memory."""
    folder, job.store = job.store, Store()
    check_stages(job, checks)
    require_everyone(job.failures)
    job.store, job.stage = folder, stage_name(stage)
    with folder.lock(IDENTITY):
        claim(job)
    # The folder's analysis.toml may be that of other settings, so these files get their own.
    text = recorded_text(job.analysis, (folder.root / record).parent, job[InputFiles].folder)
    job.run(saving("settings", {record: text}))
    run_stages(job, [stage])
    record_basis(job, [stage_name(stage)])


def _unread(source: Path, analysis: Analysis) -> str:
    """Return the keys that only the other kind of input has use for."""
    if source.is_dir():
        return "" if analysis.data.files.events else "data.sort_by data.participant_column"
    return "data.task data.entities data.files data.folders"


def _say_unapplied(job: Job, command: str, *more: str) -> None:
    for note in unapplied(job.analysis, command, *more):
        job.note(note)
        job.tell(*[] if note.attention else [note])  # the closing summary gives those for attention


def _exclusion_notes(inputs: Inputs, labels: Sequence[str]) -> Iterator[Note]:
    for person, run_id, scope, reason in inputs.exclusions.fillna("").itertuples(index=False):
        if not labels or person in map(participant_id, labels):
            what = "all analyses" if scope == "all" else "imaging"
            yield Note(run_id or person, f"Excluded from {what}: {reason}.")


def _load_work(source: Path, given: Given) -> tuple[Path | None, Analysis]:
    """Refuse a file that asks for nothing, such as an empty one: running it would clear the output folder."""
    file, analysis = given_analysis(source, given)
    sections = ("behaviour", "glm", "columns", "measures", "statistics", "extras")
    if not any(getattr(analysis, key) for key in sections):
        raise InputError(
            f"{file or 'analysis'}: this file asks for no analysis. Add [behaviour] or a "
            "[glm.NAME.events.EVENT] table; `trialwise init BIDS` prints a start."
        )
    return file, analysis


def _load_behaviour(source: Path, given: Given) -> tuple[Path | None, Analysis, Inputs]:
    """Read an analysis that has models, and everyone's trials."""
    file, analysis = given_analysis(source, given)
    if analysis.behaviour is None:
        raise InputError(
            f"{file or 'analysis'}: there is no model to fit. Add [behaviour] with `models` and `inputs`."
        )
    return file, analysis, load_inputs(source.resolve(), analysis, images=False)


def _keep_only(job: Job, people: Sequence[str]) -> None:
    """Let the models see nobody else."""
    inputs = job[Inputs]
    job.people, job.failures = people, {name: own for name, own in job.failures.items() if name in people}
    if not (kept := {person: table for person, table in inputs.trials.items() if person in people}):
        require_everyone(job.failures)
    job.provide(replace(inputs, trials=kept, people=inputs.people.loc[list(kept)], failures=job.failures))


def _require_images(source: Path, inputs: Inputs, analysis: Analysis, level: Level | None) -> None:
    if analysis.glm and inputs.space is None:
        raise InputError(
            f"{source}: the analysis has designs, but no preprocessed images were found. Name their "
            "folder in [data] derivatives or the series in [data.files] bold, or use "
            "`trialwise fit` for behaviour alone."
        )
    if analysis.glm and inputs.failures and not inputs.scans:
        require_everyone(inputs.failures)
    if level != "participant" and len(inputs.scans) > 1 and not inputs.has_common_space:
        raise InputError(
            f"data.space: {inputs.space} is each person's own space, so maps cannot be pooled. Choose a "
            "template space, or run the participant level only."
        )


def _require_first_levels(job: Job) -> None:
    cause = (
        f"there is no first level in {job.store.root}. Run the participant level first, or list them in "
        "[exclude] participants."
    )
    # Every fit of a design leaves its diagnostics, as it did in 0.1.0, whose steps had other names.
    owners = job.store.owners().items()
    fitted = {scope_of(step) for path, step in owners if path.endswith("_diagnostics.tsv")}
    unfitted = [name for name in job.people if name in job[Inputs].scans and name not in fitted]
    require_everyone(dict.fromkeys(unfitted, (cause,)))

"""`trialwise power`: from a data set's events to power/<design>_<contrast>.tsv and its figure."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.behaviour.fitted import FittedBehaviour
from trialwise.bids import Run
from trialwise.bids.names import label
from trialwise.bids.timing import MAX_TR_S
from trialwise.bids.tree import Tree
from trialwise.design import Acquisition, DesignPlan, ParticipantDesign, build_design
from trialwise.design.bases import LENGTH_S
from trialwise.errors import InputError, Note, suggest
from trialwise.glm.first_level.combining import Combination
from trialwise.pipeline import commands
from trialwise.pipeline.design_calls import Acquired, design_call
from trialwise.pipeline.execution import run_steps
from trialwise.pipeline.failures import require_everyone
from trialwise.pipeline.folder_store import FolderStore
from trialwise.pipeline.identity import require_apart
from trialwise.pipeline.inputs import Inputs, load_inputs
from trialwise.pipeline.job import Job
from trialwise.pipeline.records import Designs, TrialTables
from trialwise.pipeline.steps import Call, Keyed, Output, Step, saving
from trialwise.pipeline.workers import Workers
from trialwise.settings.file import Analysis, find_analysis, load_analysis
from trialwise.settings.record import unapplied
from trialwise.simulate.power.curves import (
    ALPHA,
    TESTS,
    Assumptions,
    draw_power,
    power_curves,
    standard_error,
)

_TR_S = (0.05, MAX_TR_S)
# One person this much less precise than the median one weighs as much as 25 others.
_IMPRECISE = 5


@dataclass(frozen=True, eq=False)
class Power:
    """The curves, where they were written, and what they rest on."""

    curves: pd.DataFrame
    path: Path
    notes: tuple[Note, ...]

    def overview(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield a titled table of effects x sample sizes for each test."""
        for column, test in TESTS.items():
            wide = self.curves.pivot(index=["effect", "d"], columns="people", values=column)
            table = (100 * wide).round().astype(int).add_prefix("n = ").reset_index().round({"d": 2})
            yield f"Power in percent: {test}", table


def estimate_power(
    source: Path,
    out: Path,
    contrast: str,
    file: Path | None,
    tr: float | None,
    assumed: Assumptions,
    workers: Workers,
) -> Power:
    """Take the people of `source` as typical of future ones, and work out the power of "DESIGN.CONTRAST"."""
    analysis = load_analysis(find_analysis(source, file))
    glm, name = _find_contrast(analysis, contrast)
    analysis = analysis.model_copy(update={"glm": {glm: analysis.glm[glm]}})
    inputs = load_inputs(source.resolve(), analysis, images=True)
    require_apart(out, source, inputs.files)
    job = commands.checked_in_memory(analysis, inputs, workers, commands.TO_DESIGNS)
    designs, timing = _designs(source, job, glm, tr)
    combine_runs = analysis.glm[glm].first_level.combine_runs
    steps = {
        person: [Step("", _error, design, name, combine_runs, assumed)] for person, design in designs.items()
    }
    found = {person: own[""] for person, own in job.preview(steps, "Designs").items()}
    require_everyone(job.failures)
    if not (errors := {person: error for person, error in found.items() if not isinstance(error, str)}):
        reason = next(iter(found.values()))
        raise InputError(f"{contrast}: nobody can estimate it, so change its cells. For instance, {reason}")
    two_sided = analysis.group.tail == "both"
    curves = power_curves(np.array(list(errors.values())), assumed, two_sided, analysis.seed)
    record = asdict(assumed) | {"contrast": contrast, "alpha": ALPHA, "two_sided": two_sided}
    record |= {"timing": timing, "standard_errors": errors}
    stem, figure = f"power/{label(glm)}_{label(name)}", draw_power(curves, contrast)
    files = saving("", {f"{stem}.tsv": curves, f"{stem}.json": record, f"{stem}.svg": figure})
    run_steps(FolderStore(out), Workers(), {stem: files}, "")
    notes = (
        *(note for note in job[FittedBehaviour].notes if note.attention),
        Note("timing", timing, attention=False),
        *unapplied(analysis, "power"),
        *_notes(contrast, assumed, two_sided, errors, len(designs)),
    )
    return Power(curves, out / f"{stem}.tsv", notes)


def _find_contrast(analysis: Analysis, contrast: str) -> tuple[str, str]:
    known = {".".join(source): source for source in analysis.t_contrasts()}
    if not known:
        raise InputError("--contrast: the analysis has no t contrast. Add one under [glm.NAME.contrasts].")
    if contrast not in known:
        raise InputError(f'--contrast: there is no t contrast "{contrast}". {suggest(contrast, known)}')
    return known[contrast]


def _error(
    output: Output, design: ParticipantDesign, name: str, combine_runs: Combination, assumed: Assumptions
) -> float | str:
    """Return one person's standard error of a contrast, or why they cannot estimate it."""
    for contrast in design.contrasts:
        if contrast.name == name:
            return assumed.noise * standard_error(design, contrast, combine_runs, assumed.autocorrelation)
    return design.left_out[name]


def _designs(
    source: Path, job: Job, glm: str, tr: float | None
) -> tuple[dict[str, Call[ParticipantDesign]], str]:
    """Return everyone's design, and a sentence on where its timing came from."""
    if job.analysis.glm[glm].seeds:
        raise InputError(
            f"--contrast: power in glm.{glm} depends on its seeds' signals. Name another design."
        )
    if job[Inputs].scans and tr is None:
        timing = "The runs' lengths, TRs and confounds are those of the preprocessed images."
        return {person: own[glm] for person, own in job[Designs].built.items()}, timing
    runs, plan, designs = _runs_to_scan(job[Inputs]), Keyed(job[Designs].plans[glm]), {}
    trs = _stated_trs(source, [run for own in runs.values() for run in own], tr, job.analysis.data.tr)
    for person, own in runs.items():
        trials = job[TrialTables].trials[person]
        scans = Call(_scans_to_come, plan, trials, {run.name: trs[run.name] for run in own})
        designs[person] = design_call(f"glm.{glm}", plan, trials, scans)
    return designs, (
        f"Runs have a TR of {' or '.join(f'{each:g}' for each in sorted(set(trs.values())))} s and no "
        f"confounds, and end {LENGTH_S / 2:g} s after their last event."
    )


def _runs_to_scan(inputs: Inputs) -> dict[str, list[Run]]:
    excluded = set(inputs.exclusions["run_id"].dropna())
    runs = {person: [run for run in own if run.name not in excluded] for person, own in inputs.runs.items()}
    if not any(runs.values()):
        raise InputError("exclude: no run is left to scan. Loosen its rules, or shorten its lists.")
    return {person: own for person, own in runs.items() if own}


def _stated_trs(
    source: Path, runs: Sequence[Run], option: float | None, setting: float | None
) -> dict[str, float]:
    stated, tree = (setting if option is None else option), Tree(source) if source.is_dir() else None
    trs = {}
    for run in runs:
        tr = tree.metadata(run.entities).get("RepetitionTime") if stated is None and tree else stated
        if tr is None:
            raise InputError(f"{run.name}: nothing gives its TR. State it in seconds with --tr.")
        if isinstance(tr, bool) or not isinstance(tr, int | float) or not _TR_S[0] <= tr <= _TR_S[1]:
            raise InputError(
                f"{run.name}: a TR of {tr!r} is out of range. Give --tr in seconds, {_TR_S[0]} to {_TR_S[1]}."
            )
        trs[run.name] = float(tr)
    return trs


def _scans_to_come(plan: DesignPlan, trials: pd.DataFrame, trs: Mapping[str, float]) -> Acquired:
    """Make up scans that go on until the last event's response has passed its peak and fallen."""
    scans = []
    for run in build_design(plan, trials[trials["run_id"].isin(trs)]).runs:
        end = max(((each.onsets + each.durations).max() for each in run.conditions), default=0)
        tr = trs[run.name]
        scans.append(Acquisition(run.name, math.ceil((max(end, 0) + LENGTH_S / 2) / tr), tr, tr / 2))
    return Acquired(scans)


def _notes(
    contrast: str, assumed: Assumptions, two_sided: bool, errors: Mapping[str, float], n_people: int
) -> Iterator[Note]:
    usual = float(np.median(list(errors.values())))
    yield Note(
        "assumed",
        f"Noise of {assumed.noise:g}% in a smoothed voxel, with autocorrelation {assumed.autocorrelation:g} "
        f"and FWHM {assumed.smoothness_mm:g} mm. The effect fills a sphere of radius {assumed.radius_mm:g} "
        f"mm, and its SD between people is {assumed.between:g} of its mean. "
        f"{'Two' if two_sided else 'One'}-sided tests at {ALPHA}.",
        attention=False,
    )
    yield Note(
        contrast,
        f"The median person's standard error at a voxel is {usual:.3g}. Effects have the unit of the "
        "contrast's maps: for a slope, percent signal per unit of the modulator. d is the effect over the "
        "SD of people's ROI means.",
        attention=False,
    )
    if lacking := n_people - len(errors):
        yield Note(
            contrast, f"{lacking} of {n_people} people cannot estimate it, and n counts only those who can."
        )
    for person, error in errors.items():
        if error > _IMPRECISE * usual:
            yield Note(
                person, f"The standard error is over {_IMPRECISE} times the median one, and costs power."
            )

"""Puts the task, the participants and the planted effects together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trialwise.simulate import Options, Person, PlannedRun, Region, Study, draw_hrf
from trialwise.studies.adaptive_coding import effects, population, task
from trialwise.studies.packaged import analysis_files, packaged_text

DEFAULTS = Options(participants=27)

_PACKAGE = "trialwise.studies.adaptive_coding"


def build_study(
    options: Options, regions: Sequence[Region] = effects.REGIONS, tick_s: float = 0.001
) -> Study:
    """Draw the participants and plan their runs, in memory. Events fall on whole ticks of the stimulus clock.

    For one seed, behaviour and noise are the same under every coding, voxel size and field of view.
    """
    options.check(effects.CODINGS)
    rng = np.random.default_rng(options.seed)
    ids = options.participant_ids
    parameters = population.draw_parameters(len(ids), rng)
    digit_spans = 3 + rng.binomial(6, 0.5, len(ids))
    schedules = [task.draw_schedule(position, rng) for position in range(len(ids))]
    played = population.play(schedules, parameters, rng)
    people, true_trials = [], {}
    for row, participant in enumerate(ids):
        own = {name: float(parameters[name][row]) for name in parameters.columns}
        brain = effects.draw_brain(options.coding, own["nu"], rng)
        true_trials[participant] = trials = effects.with_responses(played[row], brain)
        people.append(
            Person(
                participant,
                traits={"digit_span": digit_spans[row]},
                truth=own | brain.summary(),
                hrf=draw_hrf(rng, options.hrf_variation),
                runs=tuple(_plan_run(run, brain, rng, tick_s) for _, run in trials.groupby("run")),
                noise_seed=int(rng.integers(2**63)),
            )
        )
    truth = pd.concat(true_trials, names=["participant_id", None]).reset_index(0).reset_index(drop=True)
    head = options.head(regions)
    return Study(
        title="Adaptive prediction error coding",
        task=task.TASK,
        options=options,
        people=tuple(people),
        head=head,
        rois={region.name: head.core(region) for region in effects.ERROR_REGIONS if region in regions},
        event_columns=task.EVENT_COLUMNS,
        trait_columns={
            "digit_span": "The longest list of digits repeated in reverse. Nothing depends on it."
        },
        truth={"trials": truth.round(5), "slopes": _true_slopes(truth)},
        files=analysis_files(_PACKAGE),
    )


def build_example(options: Options, regions: Sequence[Region]) -> Study:
    """Return the study with a short analysis: one design, and none of the paper's own figures."""
    files = {"analysis.toml": packaged_text(_PACKAGE, "example.toml")}
    return replace(build_study(options, regions), files=files)


def _plan_run(
    trials: pd.DataFrame, brain: effects.Brain, rng: np.random.Generator, tick_s: float
) -> PlannedRun:
    timed, timing = task.time_trials(trials, rng, tick_s)
    return PlannedRun(task.log_events(timed), timing, effects.plant(timed, brain))


def _true_slopes(trials: pd.DataFrame) -> pd.DataFrame:
    """Each person's slope in each region, SD and sign of error, averaged over those trials."""
    answered = trials.dropna(subset="rpe")
    regions = {f"{region.name}_slope": region.name for region in effects.ERROR_REGIONS}
    cells = answered.assign(sign=np.where(answered["rpe"] >= 0, "pos", "neg")).rename(columns=regions)
    means = cells.groupby(["participant_id", "sd", "sign"])[list(regions.values())].mean()
    return means.melt(var_name="region", value_name="slope", ignore_index=False).reset_index()

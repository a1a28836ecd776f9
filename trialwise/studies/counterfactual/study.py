"""Puts the task, the participants and the planted effects together."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from trialwise.simulate import Options, Person, PlannedRun, Study, draw_hrf
from trialwise.studies.counterfactual import effects, population, task
from trialwise.studies.packaged import analysis_files

# At 4 mm, the 640 runs would take twice the time and the disk.
DEFAULTS = Options(participants=sum(population.GROUP_SIZES.values()), coding="counterfactual", voxel_mm=5.0)


def build_study(options: Options) -> Study:
    """Draw the participants and plan their runs, in memory.

    For one seed, behaviour and noise are the same with and without planted effects.
    """
    options.check(effects.CODINGS)
    rng = np.random.default_rng(options.seed)
    ids = options.participant_ids
    groups = population.allocate(population.GROUP_SIZES, len(ids))
    recruits = population.recruit(groups, rng, counterfactual=options.coding != "standard")
    people, true_trials = [], {}
    for participant, group, (parameters, trials) in zip(ids, groups, recruits, strict=True):
        learner = task.is_learner(trials)
        slopes = effects.draw_slopes(options.coding, group, learner, rng)
        true_trials[participant] = trials
        people.append(
            Person(
                participant,
                traits={"group": group},
                truth=parameters | {"learner": learner} | {f"{name}_slope": slopes[name] for name in slopes},
                hrf=draw_hrf(rng, options.hrf_variation),
                runs=_plan_runs(trials, None if options.coding == "null" else slopes, rng),
                noise_seed=int(rng.integers(2**63)),
            )
        )
    truth = pd.concat(true_trials, names=["participant_id", None]).reset_index(0).reset_index(drop=True)
    regions = (*effects.REGIONS, effects.STRIATUM)
    head = options.head(regions)
    return Study(
        title="Counterfactual Q-learning",
        task=task.TASK,
        options=options,
        people=tuple(people),
        head=head,
        rois={region.name: head.core(region) for region in regions},
        event_columns=task.EVENT_COLUMNS,
        trait_columns={"group": "placebo, or the depleted transmitter: dopamine or serotonin."},
        truth={"trials": truth.round(5), "slopes": _true_slopes(people)},
        files=analysis_files("trialwise.studies.counterfactual"),
    )


def _plan_runs(
    trials: pd.DataFrame, slopes: Mapping[str, float] | None, rng: np.random.Generator
) -> tuple[PlannedRun, ...]:
    runs = []
    for (_, run), ratings in zip(trials.groupby("run"), population.rate_states(trials, rng), strict=True):
        timed, timing = task.time_trials(run, rng)
        activity = () if slopes is None else effects.plant(timed, slopes)
        runs.append(PlannedRun(task.log_events(timed, ratings, timing), timing, activity))
    return tuple(runs)


def _true_slopes(people: list[Person]) -> pd.DataFrame:
    """Each person's slope in each region, with the variable that it is a slope on."""
    variables = {effect.region.name: effect.variable for effect in effects.EFFECTS}
    rows = [
        (person.participant_id, region, variable, person.truth[f"{region}_slope"])
        for person in people
        for region, variable in variables.items()
    ]
    return pd.DataFrame(rows, columns=["participant_id", "region", "variable", "slope"])

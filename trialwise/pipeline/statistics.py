"""The stage of `[statistics]`: gathers the per-person values and their origins, and tests them."""

from collections.abc import Iterable, Set

import pandas as pd

from trialwise.behaviour.fitted import FittedBehaviour
from trialwise.behaviour.unshrunk import Refits, refit_inputs
from trialwise.expressions.definitions import split_at_fit
from trialwise.outputs.columns import lay_out
from trialwise.pipeline.inputs.regions import tested_rois
from trialwise.pipeline.job import Job
from trialwise.pipeline.records import GroupFindings, People, RoiValues, map_sources
from trialwise.pipeline.steps import Keyed, Output, Step
from trialwise.roi.peak_values import HELD_OUT
from trialwise.roi.statistics.analyse import Requests, analyse_values, checked_samples
from trialwise.roi.statistics.origins import Origins
from trialwise.settings.group import ONE_SAMPLE

Selections = dict[str, str | None]
"""For each ROI value, how its peak was selected; None for a value of the whole ROI."""


def check(job: Job) -> None:
    """Raise every fault of names, types and weights. ROI values need not exist yet."""
    checked_samples(job.analysis.statistics, _with_columns(job[People].table, _expected_roi_values(job)))


def steps(job: Job) -> None:
    """Where no stage has looked at images, tests that need ROI values are left out."""
    if not (tests := job.analysis.statistics):
        return
    people, selections = job[People].table.loc[list(job.people)], _expected_roi_values(job)
    if RoiValues in job:
        people = pd.concat([people, job[RoiValues].table.reindex(people.index)], axis=1)
        selections = {**job[RoiValues].selections, **selections}
    people = _with_columns(people, sorted(selections))
    origins = _origins(job, people.columns, selections)
    used = sorted(set(people.columns) & {name for test in tests.values() for name in test.names})
    refits = _refits(job, origins.sources(text for test in tests.values() for text in test.expressions))
    job.run(Step("", _test, tests, Keyed(people, people[used]), origins, job.analysis.seed, refits))


def _refits(job: Job, names: Set[str]) -> Keyed[Refits] | None:
    if FittedBehaviour not in job or not names & (fitted := job[FittedBehaviour]).pooled:
        return None
    _, columns = split_at_fit(job.analysis.columns, job.analysis.fits)
    fits = {name.partition(".")[0] for name in names if "." in name}
    used = [item for item in fitted.solutions if item.problem.plan.name in fits]
    return Keyed(Refits(used, fitted.trials, columns, job.analysis.measures), refit_inputs(used))


def _test(
    output: Output, tests: Requests, people: pd.DataFrame, origins: Origins, seed: int, refits: Refits | None
) -> None:
    found = analyse_values(tests, people, origins, seed, refits)
    for path, table in ("group/statistics.tsv", found.results), ("group/statistic_values.tsv", found.values):
        output.save(path, lay_out(path, table))
    output.note(*found.notes)


def _with_columns(people: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    return people.reindex(columns=[*people.columns, *(name for name in names if name not in people)])


def _variances(job: Job) -> dict[str, "pd.Series[float]"]:
    """For each ROI mean that a test uses, the first-level variances by which [group] has weighed people."""
    if GroupFindings not in job:
        return {}
    used = {name for test in job.analysis.statistics.values() for name in test.names}
    known = job[GroupFindings].roi_values.dropna(subset="voxel_variance").set_index("participant_id")
    named = known.groupby(["glm", "contrast", "roi"])["voxel_variance"]
    return {name: own for key, own in named if (name := ".".join(map(str, key))) in used}


def _origins(job: Job, columns: Iterable[str], selections: Selections) -> Origins:
    # A fit's columns are named "fit.parameter" or "fit.parameter.level".
    fitted = {name: name.split(".") for name in columns if "." in name and name not in selections}
    return Origins(
        definitions=job.analysis.columns | job.analysis.measures,
        estimates={name for name, parts in fitted.items() if parts[-1] not in ("slope", "intercept")},
        pooled=job[FittedBehaviour].pooled if FittedBehaviour in job else set(),
        circular={name for name, selection in selections.items() if selection not in (None, HELD_OUT)},
        held_out={name for name, selection in selections.items() if selection == HELD_OUT},
        variances=_variances(job),
        lacking_images=set() if RoiValues in job else set(selections),
    )


def _expected_roi_values(job: Job) -> Selections:
    """List the ROI values that the analysis will give, as far as that is known before the group tests run."""
    analysis = job.analysis
    means = [
        f"{glm}.{contrast}.{region}" for glm, contrast in map_sources(job) for region in tested_rois(analysis)
    ]
    endings = {"": None, ".percent": None, f".{HELD_OUT}": HELD_OUT}
    peaks = {
        f"{mean}.peak_{test}": f"peak_{test}"
        for mean in means
        for test in (ONE_SAMPLE, *analysis.group.tests)
    }
    # A group test's effects, such as "drug.placebo", are named after levels that the data decide.
    used = sorted({name for test in analysis.statistics.values() for name in test.names})
    effects = {name: peaks[peak] for name in used for peak in peaks if name.startswith(f"{peak}.")}
    return {mean + ending: how for mean in means for ending, how in endings.items()} | peaks | effects

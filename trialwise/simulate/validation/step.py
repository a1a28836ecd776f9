"""`trialwise validate`: runs the cohorts that are not done yet, and writes the tables."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from trialwise.errors import InputError
from trialwise.pipeline.execution import run_steps
from trialwise.pipeline.folder_store import FolderStore
from trialwise.pipeline.steps import Keyed, Output, Step, saving
from trialwise.pipeline.workers import Workers
from trialwise.simulate.validation.findings import Finding, run_cohort
from trialwise.simulate.validation.scenario import Scenario
from trialwise.simulate.validation.verdicts import MISSED, REPORTED, judge

MAX_STUDIES = 100_000


@dataclass(frozen=True, eq=False)
class Validation:
    """What `validate` writes under validation/."""

    summary: pd.DataFrame
    """A row for each figure, with its interval, its target and a verdict."""
    studies: pd.DataFrame
    """A row for each study, claim and volume."""

    @property
    def missed(self) -> pd.DataFrame:
        return self.summary[self.summary["verdict"] == MISSED]

    @property
    def conclusion(self) -> str:
        judged = (self.summary["verdict"] != REPORTED).sum()
        return f"{len(self.missed)} of {judged} judged figures missed their targets."

    def overview(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield a titled table for each test in each scenario."""
        for _, own in self.summary.groupby(["scenario", "glm", "contrast", "test"], sort=False):
            title = "{scenario}: {contrast} in design {glm}, test {test}, {studies} studies"
            table = own.loc[:, "volume":"verdict"].drop(columns=["studies", "design_effect"])
            yield title.format_map(own.iloc[0]), table.round(3)


def validate(
    scenarios: Sequence[Scenario], out: Path, studies: int, seed: int, workers: Workers
) -> Validation:
    """Run each scenario's share of `studies`. Cohorts that an earlier call finished in `out` are reused."""
    if not 1 <= studies <= MAX_STUDIES:
        raise InputError(f"--studies: {studies} is out of range. Give 1 to {MAX_STUDIES}.")
    if seed < 0:
        raise InputError(f"--seed: {seed} is negative. Give 0 or more.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file, and the results need a folder. Choose another name.")
    store = FolderStore(out)
    cohorts = [cohort for scenario in scenarios for cohort in _cohorts(scenario, studies, seed)]
    # Scenarios advance together, so that an interrupted run holds a whole smaller one.
    steps = {step.name: step for _, step in sorted(cohorts, key=lambda cohort: cohort[0])}
    done = run_steps(store, workers, steps, "Cohorts")
    found = pd.DataFrame(row for cohort in done.values() for row in cohort.value)
    summary = pd.DataFrame(row for scenario in scenarios for row in judge(scenario, found))
    tables = saving("", {"validation/summary.tsv": summary, "validation/studies.tsv": found})
    run_steps(store, Workers(), {"validation/tables": tables}, "")
    return Validation(summary, found)


def _cohorts(scenario: Scenario, studies: int, seed: int) -> Iterator[tuple[float, Step[list[Finding]]]]:
    """Yield each cohort's step, after the number of studies asked for from which it is needed."""
    total, name = max(1, round(studies * scenario.share)), zlib.crc32(scenario.name.encode())
    # A scenario holds functions with their arguments, which `fingerprint` does not take.
    keyed = Keyed(scenario, joblib.hash(scenario))
    for first in range(0, total, scenario.repeats):
        count = min(scenario.repeats, total - first)
        own_seed = int(np.random.default_rng([seed, name, first]).integers(2**48))
        step = Step(
            f"validation/cohorts/{scenario.name}/{own_seed}", _findings, keyed, own_seed, first, count
        )
        yield first / scenario.share, step


def _findings(output: Output, scenario: Scenario, seed: int, first: int, count: int) -> list[Finding]:
    """`first` is the number of the cohort's first study, from 0."""
    return [
        {"scenario": scenario.name, "cohort": seed, "study": first + row.pop("repeat") + 1} | row
        for row in run_cohort(scenario, seed, count)
    ]

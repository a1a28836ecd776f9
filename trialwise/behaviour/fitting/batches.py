"""The costly part of fitting, in pieces that a caller may remember or send to other processes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trialwise.arrays import Floats
from trialwise.behaviour.fitting.estimators import (
    Estimate,
    PersonFit,
    fit_likelihood,
    fit_posterior,
    quick_evidence,
)
from trialwise.behaviour.fitting.hierarchical import Population, fit_hierarchical
from trialwise.behaviour.fitting.problems import Problem
from trialwise.behaviour.inputs.history import History
from trialwise.behaviour.models.base import Task
from trialwise.behaviour.models.catalogue import find_model
from trialwise.behaviour.models.learner import running

# A batch has a fixed cost like that of 150 people, so a small one wastes more than a worker gains.
_PEOPLE_PER_BATCH = 400


@dataclass(frozen=True)
class BatchResult:
    """What a batch found for each of its histories."""

    fits: list[PersonFit]
    """By maximum likelihood. Empty under a prior."""
    modes: list[Estimate]
    """Under a prior. Empty for maximum likelihood."""
    population: Population | None = None
    evidence: list[float] = field(default_factory=list)
    """Where nothing else was asked for."""


@dataclass(frozen=True, eq=False)
class Batch:
    """All that decides the estimates of some people, and nothing else, so that equal work gets one key.

    It names the model, since a class from the user's file cannot be sent to another process.
    """

    model: str
    code: Path | None
    response: str
    task: Task
    arguments: Mapping[str, Any]
    estimator: str
    starts: int
    seed: int
    histories: Sequence[History]
    fits: Sequence[PersonFit]
    """The maximum-likelihood fits that a search under a prior starts from."""
    design: Floats | None
    """The terms of a hierarchical prior's mean."""

    def compute(self) -> BatchResult:
        kind = find_model(self.model, self.code, [self.response])
        with running(kind):
            model = kind(self.task, **self.arguments)
        if self.estimator == "mle":
            return BatchResult(fit_likelihood(model, self.histories, self.starts, self.seed), [])
        if self.estimator == "map":
            return BatchResult([], fit_posterior(model, self.histories, self.fits, self.starts, self.seed))
        if self.estimator == "evidence":
            return BatchResult([], [], evidence=quick_evidence(model, self.histories, self.seed))
        return BatchResult([], *fit_hierarchical(model, self.histories, self.fits, self.design))


RunBatches = Callable[[Sequence[Batch], str], Sequence[BatchResult]]
"""Takes batches and a title for their progress, and returns their results in order."""


def run_serially(batches: Sequence[Batch], title: str) -> list[BatchResult]:
    return [batch.compute() for batch in batches]


def make_batches(
    problem: Problem,
    estimator: str,
    seed: int,
    fits: Sequence[PersonFit] = (),
    design: pd.DataFrame | None = None,
) -> list[Batch]:
    """Divide a problem's parts into even batches. A learnt prior needs everyone in one."""
    plan, model, n = problem.plan, problem.model, len(problem.parts)
    count = 1 if estimator == "hierarchical" else -(-n // _PEOPLE_PER_BATCH)
    source = plan.model, plan.code, model.response, model.task, plan.arguments(model.task)
    spans = [slice(places[0], places[-1] + 1) for places in np.array_split(np.arange(n), count)]
    people = [part.person for part in problem.parts]
    terms = design.loc[people].to_numpy() if design is not None and estimator == "hierarchical" else None
    return [
        Batch(*source, estimator, plan.starts, seed, problem.histories[at], fits[at], terms) for at in spans
    ]

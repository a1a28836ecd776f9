"""Solves problems: by maximum likelihood first, and then by each plan's estimator or table of parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from trialwise.arrays import Bools, Floats
from trialwise.behaviour.fitting.batches import Batch, BatchResult, RunBatches, make_batches
from trialwise.behaviour.fitting.estimators import (
    Estimate,
    PersonFit,
    find_confounded,
    find_idle,
    score_parameters,
)
from trialwise.behaviour.fitting.hierarchical import Population
from trialwise.behaviour.fitting.likelihood import Likelihood
from trialwise.behaviour.fitting.problems import Problem
from trialwise.behaviour.fitting.refits import Draws, draw_likelihoods
from trialwise.behaviour.inputs.task import labels, numbers
from trialwise.behaviour.models.parameters import centre, map_columns
from trialwise.errors import Faults, InputError, located

ReadTable = Callable[[Path, Sequence[str]], pd.DataFrame]
"""Reads a table that must have these columns. Labels stay text, and people are spelt as in the trials."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A problem's results. Each list follows the order of its parts."""

    problem: Problem
    fits: Sequence[PersonFit]
    """By maximum likelihood, whatever the estimator."""
    estimates: Sequence[Estimate]
    """By the plan's estimator."""
    population: Population | None = None

    @property
    def values(self) -> Floats:
        """The estimates, a row per part."""
        return np.array([estimate.values for estimate in self.estimates])

    @property
    def reported(self) -> Floats:
        """The same, with NaN for a parameter that has no effect on a part."""
        return self.where_used(self.values)

    @property
    def errors(self) -> Floats:
        """The standard errors of `reported`."""
        return self.where_used(np.array([item.errors for item in self.estimates]))

    @cached_property
    def draws(self) -> Draws:
        """What a hierarchical fit needs in order to be refitted with other terms."""
        assert self.population
        return draw_likelihoods(self.problem.model, self.problem.histories, self.population)

    @cached_property
    def confounded(self) -> Bools:
        """Whether a part's trials cannot tell each parameter from some others."""
        return find_confounded(Likelihood(self.problem.model, self.problem.histories), self.values)

    def where_used(self, values: Floats) -> Floats:
        """Put NaN in the place of each parameter that has no effect on a part."""
        return np.where([fit.idle for fit in self.fits], np.nan, values)


def solve(
    problems: Sequence[Problem],
    seed: int,
    read: ReadTable,
    run: RunBatches,
    design: pd.DataFrame | None = None,
) -> list[Solution]:
    """Fit each problem with its plan's estimator. `design` holds people's terms in a hierarchical prior."""
    # These come first, so that a fault does not wait for the fits.
    given = {item: _given(item, read) for item in problems if item.plan.estimator == "table"}
    solutions = apply_priors(maximise(problems, seed, run), seed, run, design)
    return [replace(item, estimates=given.get(item.problem, item.estimates)) for item in solutions]


def without_search(problem: Problem, read: ReadTable) -> Solution | None:
    """Take the given parameters or else, unless they break the model, arbitrary ones."""
    model, histories = problem.model, problem.histories
    unit = np.random.default_rng(0).uniform(0.3, 0.7, (len(histories), len(model.fitted)))
    values, is_given = map_columns(model.fitted, "from_unit", unit), problem.plan.estimator == "table"
    estimates = _given(problem, read) if is_given else score_parameters(model, histories, values)
    fits = [
        PersonFit(estimate, idle.tolist(), int(history.scored.sum()), np.nan, np.nan)
        for estimate, idle, history in zip(
            estimates, find_idle(Likelihood(model, histories)), histories, strict=True
        )
    ]
    return Solution(problem, fits, estimates) if np.isfinite([item.nll for item in estimates]).all() else None


def maximise(problems: Sequence[Problem], seed: int, run: RunBatches) -> list[Solution]:
    """Fit by maximum likelihood."""
    batches = [make_batches(problem, "mle", seed) for problem in problems]
    solutions = []
    for problem, results in zip(problems, _run_together(batches, "Fitting models", run), strict=True):
        fits = [fit for result in results for fit in result.fits]
        estimates = [fit.estimate for fit in fits]
        _require_finite(problem, estimates, "at any starting point")
        solutions.append(Solution(problem, fits, estimates))
    return solutions


def apply_priors(
    likeliest: Sequence[Solution], seed: int, run: RunBatches, design: pd.DataFrame | None = None
) -> list[Solution]:
    """Go on from maximum likelihood, where the plan's estimator has a prior."""
    chosen = [item for item in likeliest if item.problem.plan.estimator in ("map", "hierarchical")]
    batches = [
        make_batches(item.problem, item.problem.plan.estimator, seed, item.fits, design) for item in chosen
    ]
    refitted = {}
    for item, results in zip(chosen, _run_together(batches, "Applying priors", run), strict=True):
        modes = [mode for result in results for mode in result.modes]
        refitted[item] = replace(item, estimates=modes, population=results[0].population)
    return [refitted.get(item, item) for item in likeliest]


def _run_together(rows: Sequence[Sequence[Batch]], title: str, run: RunBatches) -> list[list[BatchResult]]:
    results = iter(run([batch for row in rows for batch in row], title))
    return [[next(results) for _ in row] for row in rows]


def _require_finite(problem: Problem, estimates: Sequence[Estimate], where: str) -> None:
    if broken := [
        part.name for part, item in zip(problem.parts, estimates, strict=True) if not np.isfinite(item.nll)
    ]:
        raise InputError(
            f"{problem.plan.place}: the likelihood of {', '.join(broken)} is not finite {where}. Look in the "
            "model for a division by 0, or for arithmetic on an input that is sometimes missing."
        )


def _given(problem: Problem, read: ReadTable) -> list[Estimate]:
    """Take each part's parameters from a table. A `parameters.tsv` that trialwise wrote will serve."""
    plan = problem.plan
    assert plan.given is not None
    with located(f"{plan.place}, fit"):
        keys = ["participant_id", "level"] if plan.apart else ["participant_id"]
        table = read(plan.given, [*keys, *problem.model.fitted])
    with located(f"{plan.place}, fit: {plan.given}"):
        if "model" in table:
            table = table[table["model"] == plan.name]
        levels = labels(table["level"]) if plan.apart else [None] * len(table)
        found = list(zip(table["participant_id"], levels, strict=True))
        wanted = [(part.person, part.level) for part in problem.parts]
        if wrong := [
            part.name for part, key in zip(problem.parts, wanted, strict=True) if found.count(key) != 1
        ]:
            which = f' with model "{plan.name}"' if "model" in table else ""
            raise InputError(
                f"there is not exactly one row{which} for {', '.join(wrong)}. Give each one row."
            )
        values = _checked(problem, table.iloc[[found.index(key) for key in wanted]])
    estimates = score_parameters(problem.model, problem.histories, values)
    _require_finite(problem, estimates, "at the table's parameters")
    return estimates


def _checked(problem: Problem, rows: pd.DataFrame) -> Floats:
    model, faults = problem.model, Faults()
    for name, held in model.held.items():
        if name in rows and not np.allclose(numbers(rows[name].dropna()), held):
            faults.add(
                f"it gives other values for {name} than {held:g}, at which the model holds it. "
                f'Add "{name}" to `free`.'
            )
    values = np.array([numbers(rows[name]) for name in model.fitted]).reshape(-1, len(rows)).T
    # A parameter that does nothing for a person may be left out of their row.
    unneeded = np.isnan(values) & find_idle(Likelihood(model, problem.histories))
    values = np.where(unneeded, centre(model.fitted), values)
    for column, (name, parameter) in zip(values.T, model.fitted.items(), strict=True):
        if (outside := np.flatnonzero(~((column >= parameter.low) & (column <= parameter.high)))).size:
            faults.add(
                f"{name} of {problem.parts[outside[0]].name} is {column[outside[0]]:g}, not a number from "
                f"{parameter.low:g} to {parameter.high:g}. Correct it, or widen the range with `bounds`."
            )
    faults.raise_any()
    return values

"""Tables of each person's parameters, and the notes on fits that deserve a look."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trialwise.arrays import Floats
from trialwise.behaviour.comparison import beats_chance, person_scores, score_fit
from trialwise.behaviour.fitting.problems import Part
from trialwise.behaviour.fitting.solutions import Solution
from trialwise.behaviour.inputs.task import in_order
from trialwise.behaviour.models.parameters import map_columns
from trialwise.errors import Note, first_few

SCORES = ("nll", "aic", "bic", "log_evidence", "pseudo_r2")
_STATUS = {
    "unused": "has no effect on the trials of",
    "confounded": "cannot be told from other parameters for",
    "on_bound": "lies on a bound for",
    "on_prior": "rests on its prior for",
    "flat": "is not determined by the responses of",
}
_MANY, _MOST = 0.15, 0.5
_FLAGS = {
    "not_converged": "The search did not converge for",
    "chance": "The fit is no better than chance for",
}


def _findings(solution: Solution) -> Iterator[tuple[int, Part, list[str], dict[str, str]]]:
    """Yield each part with its position, the flags of its fit and the status of each parameter."""
    model, estimated = solution.problem.model, solution.problem.plan.estimator != "table"
    for row, part in enumerate(solution.problem.parts):
        fit, estimate = solution.fits[row], solution.estimates[row]
        passed = estimate.converged and fit.estimate.converged, beats_chance(model, fit)
        flags = [flag for flag, good in zip(_FLAGS, passed, strict=True) if not good]
        flat = ~(np.array(estimate.errors) <= [item.high - item.low for item in model.fitted.values()])
        tied = estimated & solution.confounded[row]
        found = fit.idle, tied, estimate.on_bound, estimate.on_prior, estimated & flat
        statuses = np.select([np.array(item, dtype=bool) for item in found], list(_STATUS), "ok").tolist()
        yield row, part, flags, dict(zip(model.fitted, statuses, strict=True))


def estimate_table(solutions: Sequence[Solution]) -> pd.DataFrame:
    """One row per person, fit, level and parameter."""
    rows = []
    for solution in solutions:
        problem, values, errors = solution.problem, solution.reported, solution.errors
        for row, part, _, statuses in _findings(solution):
            for at, (name, parameter) in enumerate(problem.model.fitted.items()):
                numbers = values[row, at], errors[row, at], parameter.low, parameter.high
                rows.append((part.person, problem.plan.name, part.level, name, *numbers, statuses[name]))
    columns = ["participant_id", "model", "level", "parameter", "estimate", "se", "low", "high", "status"]
    return pd.DataFrame(rows, columns=columns)


def parameter_table(solutions: Sequence[Solution]) -> pd.DataFrame:
    """One row per person, fit and level, with a column per parameter."""
    names = dict.fromkeys(name for solution in solutions for name in solution.problem.model.fitted)
    table = pd.DataFrame(row for solution in solutions for row in _rows(solution))
    level = ["level"] if table["level"].notna().any() else []
    first = ["participant_id", "model", *level, *names, "nll", "aic", "bic"]
    last = [f"{name}_se" for name in names]
    return table[[*first, *(name for name in table if name not in (*first, *last, "level")), *last]]


def _rows(solution: Solution) -> Iterator[dict[str, Any]]:
    model, estimator = solution.problem.model, solution.problem.plan.estimator
    values, errors = solution.reported, solution.errors
    log_prior = np.where(np.isnan(values), 0, map_columns(model.fitted, "log_prior", values)).sum(axis=1)
    for row, part, flags, statuses in _findings(solution):
        estimate, score = solution.estimates[row], score_fit(model, [solution.fits[row]])
        flags += [f"{status}:{name}" for name, status in statuses.items() if status != "ok"]
        yield {
            "participant_id": part.person,
            "model": solution.problem.plan.name,
            "level": part.level,
            **dict(zip(model.fitted, values[row], strict=True)),
            **score,
            "nll": estimate.nll,
            "nll_mle": score["nll"],
            "neg_log_posterior": estimate.nll - log_prior[row] if estimator in ("map", "table") else np.nan,
            "estimator": estimator,
            "flags": " ".join(flags) or None,
            **{f"{name}_se": error for name, error in zip(model.fitted, errors[row], strict=True)},
        }


def column_name(fit: str, parameter: str, level: str | None) -> str:
    return f"{fit}.{parameter}" if level is None else f"{fit}.{parameter}.{level}"


def parameter_columns(solution: Solution, rows: Floats) -> pd.DataFrame:
    """Turn a row of parameters per part into a row per person, as measures and group tests name them."""
    problem, name = solution.problem, solution.problem.plan.name
    levels = in_order(part.level for part in problem.parts) or (None,)
    columns: dict[str, dict[str, float]] = {
        column_name(name, parameter, level): {} for parameter in problem.model.fitted for level in levels
    }
    for part, values in zip(problem.parts, rows, strict=True):
        for parameter, value in zip(problem.model.fitted, values, strict=True):
            columns[column_name(name, parameter, part.level)][part.person] = value
    return pd.DataFrame(columns)


def score_columns(solution: Solution) -> pd.DataFrame:
    """Return the criteria in the same form. `nll` is that of the plan's own estimator."""
    people = [part.person for part in solution.problem.parts]
    nll = pd.Series([item.nll for item in solution.estimates]).groupby(people).sum()
    scores = person_scores(solution).reindex(columns=SCORES).assign(nll=nll)
    return scores.add_prefix(f"{solution.problem.plan.name}.")


def model_table(
    solutions: Sequence[Solution], terms: str, variables: Sequence[Sequence[str]]
) -> pd.DataFrame:
    """One row per fit and parameter: its bounds and prior, or the value at which it is held."""
    rows: list[dict[str, Any]] = []
    for solution, columns in zip(solutions, variables, strict=True):
        plan, model, population = solution.problem.plan, solution.problem.model, solution.population
        about = {
            "model": plan.name,
            "response": " ".join(model.response_inputs) or None,
            "distribution": " ".join(type(kind).__name__ for kind in model.distributions.values()) or None,
            "observes": int(bool(model.observes or plan.learn_without_response)) if model.feedback else None,
            "estimator": plan.estimator,
            "regressors": plan.regressors,
            "population": terms if population and terms else None,
            "variables": ", ".join(columns) or None,
        }
        for place, (name, item) in enumerate(model.fitted.items()):
            prior = f"{item.prior.family}({item.prior.first:g}, {item.prior.second:g})"
            learnt = {
                f"population_{key}": getattr(population, key)[place] if population else np.nan
                for key in ("median", "low", "high")
            }
            own = {"parameter": name, "held_at": np.nan, "low": item.low, "high": item.high, "prior": prior}
            rows.append(about | own | learnt)
        rows += [about | {"parameter": name, "held_at": value} for name, value in model.held.items()]
    return pd.DataFrame(rows)


def flag_notes(solution: Solution) -> list[Note]:
    """Say which fits are on a bound, on the prior, unconverged or no better than chance."""
    problem = solution.problem
    # Each finding comes with the share of the fits above which it needs attention.
    found: dict[tuple[str, float], list[str]] = {}
    for _, part, flags, statuses in _findings(solution):
        for flag in flags:
            share = _MANY if flag == "chance" and problem.plan.apart else 0
            found.setdefault((_FLAGS[flag], share), []).append(part.name)
        if tied := [name for name, status in statuses.items() if status == "confounded"]:
            start = f"Hold one of {' and '.join(tied)} with `fixed`: they cannot be told apart for"
            found.setdefault((start, _MOST), []).append(part.name)
        for name, status in statuses.items():
            if status not in ("ok", "confounded"):
                share = _MANY if status == "on_bound" else _MOST
                found.setdefault((f"{name} {_STATUS[status]}", share), []).append(part.name)
    notes = [
        Note(
            problem.plan.place,
            f"{start} {len(names)} of {len(problem.parts)}: {first_few(names, 8)}."
            + (" See parameters.tsv." if names[8:] else ""),
            len(names) > share * len(problem.parts),
        )
        for (start, share), names in found.items()
    ]
    if solution.population and not solution.population.converged:
        notes.append(
            Note(problem.plan.place, 'The hierarchical prior did not settle. Compare it with fit = "map".')
        )
    return notes

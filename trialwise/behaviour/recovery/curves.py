"""What people did, beside what the model expects and what its agents do."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialwise.arrays import Floats, Trials
from trialwise.behaviour.fitting.likelihood import Likelihood
from trialwise.behaviour.fitting.problems import Problem
from trialwise.behaviour.fitting.solutions import Solution
from trialwise.behaviour.inputs.task import labels
from trialwise.behaviour.plan import RecoveryPlan
from trialwise.behaviour.recovery.rules import unstated_inputs
from trialwise.behaviour.recovery.simulation import simulate
from trialwise.expressions import parse

_AGENTS = 300
_BINS = 10
_SERIES = ["observed", "predicted", "simulated"]


def curve_tables(
    solutions: Sequence[Solution], trials: Trials, settings: RecoveryPlan, seed: int
) -> dict[str, pd.DataFrame]:
    """Return `curves` and `calibration` of each first response. Without rules, `simulated` is missing."""
    each = [_tables(item, trials, settings, seed) for item in solutions if item.problem.model.responses]
    stems = each[0] if each else ()
    return {stem: pd.concat([tables[stem] for tables in each], ignore_index=True) for stem in stems}


def curve_inputs(
    solutions: Sequence[Solution], trials: Trials, settings: RecoveryPlan, seed: int
) -> dict[str, object]:
    """Return all that `curve_tables` depends on, in a form that can be fingerprinted."""
    ruled = sorted({name for text in settings.rule.values() for name in parse(text).names})
    return {
        "models": [(item.problem.plan, item.problem.model.task) for item in solutions],
        "inputs": [[(part.name, part.table) for part in item.problem.parts] for item in solutions],
        "estimates": [item.values for item in solutions],
        "task": (settings.rule, settings.replay, [trials[person].filter(ruled) for person in sorted(trials)]),
        "seed": seed,
    }


def _tables(solution: Solution, trials: Trials, settings: RecoveryPlan, seed: int) -> dict[str, pd.DataFrame]:
    problem, values, name = solution.problem, solution.values, solution.problem.model.response
    traces = Likelihood(problem.model, [part.whole for part in problem.parts]).trace(values)
    repeats, responses = -(-_AGENTS // len(values)), None
    if not unstated_inputs(problem, settings):
        parts = [part for part in problem.parts for _ in range(repeats)]
        rng = np.random.default_rng(seed)
        agents = simulate(problem, parts, np.repeat(values, repeats, axis=0), trials, settings, rng)
        responses = agents.responses[name].reshape(-1, len(values), repeats)
    rows = _rows(problem, [forecast[name] for forecast, _ in traces], responses)
    model, predicted = problem.model, rows["predicted"].dropna()
    low, high = (0, 1) if name in model.choices else model.task.scale
    if name not in (*model.choices, *model.on_scale):
        low, high = predicted.min(), max(predicted.max(), predicted.min() + 1e-12)
    bins = np.clip((predicted - low) / (high - low) * _BINS, 0, _BINS - 1).astype(int) + 1
    # An agent's trial has its own prediction, so agents have no place in bins of the person's.
    calibration = _average(rows.loc[predicted.index].assign(bin=bins), ["bin"]).drop(columns="simulated")
    tables = {"curves": _average(rows, ["context", "option", "trial"]), "calibration": calibration}
    for table in tables.values():
        table.insert(0, "model", problem.plan.name)
    return tables


def _rows(problem: Problem, forecasts: Sequence[Floats], responses: Floats | None) -> pd.DataFrame:
    """One row per trial with a response and, in a choice task, per option on offer."""
    model, parts = problem.model, problem.parts
    table = pd.concat([part.table for part in parts], ignore_index=True)
    sizes = [len(part.table) for part in parts]
    owner, firsts = np.repeat(np.arange(len(parts)), sizes), np.cumsum([0, *sizes[:-1]])
    places = np.concatenate([first + part.whole.rows for first, part in zip(firsts, parts, strict=True)])
    # Missed trials keep their number, so that a trial is the same trial for everyone.
    keys = [table[name] for name in ("context", "block") if name in table]
    number = table.groupby([owner, *keys]).cumcount().to_numpy()[places].astype(int) + 1
    observed = np.concatenate([part.whole.inputs[model.response] for part in parts])[:, None]
    keep = np.concatenate([part.whole.counted(model, model.response) for part in parts])[:, None]
    drawn = np.full(observed.shape, np.nan)
    if responses is not None:
        timed = np.concatenate([np.argsort(np.argsort(part.whole.rows)) for part in parts])
        drawn = responses[timed, owner[places]]
    made, options = drawn[:, None], model.task.options if model.response in model.choices else [None]
    if model.response in model.choices:
        each = np.arange(len(options))
        observed, made = (observed == each) * 1.0, made if responses is None else made == each[:, None]
        keep = keep & np.concatenate([part.whole.inputs["offered"] for part in parts])
    trial, option = np.nonzero(keep)
    contexts = pd.Categorical(labels(table["context"]) if "context" in table else [None] * len(table))
    series = np.broadcast_arrays(observed, np.concatenate(forecasts).reshape(keep.shape), made.mean(axis=2))
    people = pd.factorize(np.array([part.person for part in parts]))[0][owner]
    rows = pd.DataFrame({key: own[keep] for key, own in zip(_SERIES, series, strict=True)})
    rows = rows.assign(person=people[places[trial]], context=contexts[places[trial]], trial=number[trial])
    return rows.assign(option=pd.Categorical(options)[option])


def _average(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Average within each person, then over people."""
    people = rows.groupby([*keys, "person"], dropna=False)[_SERIES].mean().groupby(keys, dropna=False)
    table = people.mean()
    table.insert(0, "n", people.size())
    table.insert(2, "observed_se", people["observed"].sem())
    return table.reset_index()

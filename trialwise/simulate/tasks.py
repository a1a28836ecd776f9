"""A task for each built-in model, on which simulated people can be fitted before any data exist."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike

from trialwise.arrays import Floats, Ints
from trialwise.behaviour import Task
from trialwise.behaviour.fitting.problems import pose_problem
from trialwise.behaviour.recovery.simulation import simulate
from trialwise.behaviour.variables import trace_variables
from trialwise.errors import InputError, suggest
from trialwise.settings.file import parse_analysis

__all__ = ["SimulatedTask", "simulate_task"]

_RUNS = 4
_MOST_PEOPLE, _FEWEST_TRIALS, _MOST_TRIALS = 999, 16, 2000
Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class _Task:
    trials: int
    inputs: str
    """The columns that are inputs. Those that the design lacks are responses, or follow from `rules`."""
    design: Callable[[Ints, Generator], Mapping[str, Any]]
    """Gives one person's columns from the trials' numbers."""
    rules: Mapping[str, str] = field(default_factory=dict)
    scale: tuple[float, float] | None = (0, 1)
    n_options: int = 2


def _walk(t: Ints, rng: Generator, sd: float, low: float, high: float) -> Floats:
    """A Gaussian random walk, reflected at its ends."""
    width = high - low
    free = rng.uniform(0, width) + rng.normal(0, sd, len(t)).cumsum()
    return np.asarray(low + abs(free % (2 * width) - width))


def _restless(t: Ints, rng: Generator) -> dict[str, Any]:
    return {f"mean{arm}": _walk(t, rng, 2.8, 15, 85) for arm in range(4)}


def _by_number(index: str, stem: str) -> str:
    return " + ".join(f"({index} == {number}) * {stem}{number}" for number in range(4))


def _volatile(t: Ints, rng: Generator) -> dict[str, Any]:
    return {"winner": rng.random(len(t)) < np.where(t < 0.4 * len(t), 0.75, 0.2 + 0.6 * (t // 30 % 2))}


def _conditioning(t: Ints, rng: Generator) -> dict[str, Any]:
    cue = rng.permutation(t % 2)
    return {"context": cue, "outcome": (cue == (t >= len(t) / 2)) & (rng.random(len(t)) < 0.6)}


def _estimation(t: Ints, rng: Generator) -> dict[str, Any]:
    sd = np.array([5, 10, 15])[t // 21 % 3]
    return {"context": t // 21, "sd": sd, "outcome": rng.normal(35 + 30 * (t // 21 % 2), sd)}


def _helicopter(t: Ints, rng: Generator) -> dict[str, Any]:
    mean, sd = rng.uniform(30, 270, len(t) + 1)[(rng.random(len(t)) < 0.1).cumsum()], 10 + 15 * (t // 60 % 2)
    return {"sd": sd, "outcome": rng.normal(mean, sd)}


def _lotteries(t: Ints, rng: Generator) -> dict[str, Any]:
    hidden = t % 2 * rng.choice([0.25, 0.5, 0.75], len(t))
    chance = np.where(hidden, 0.5, rng.choice([0.25, 0.5, 0.75], len(t)))
    return {
        "amount": rng.choice([5, 8, 12, 20, 34, 65], len(t)),
        "probability": chance,
        "ambiguity": hidden,
        "safe": 5,
    }


def _gambles(t: Ints, rng: Generator) -> dict[str, Any]:
    mixed, gain = t % 4 > 0, rng.integers(10, 41, len(t))
    sure = ~mixed * np.rint(gain * rng.uniform(0.2, 0.7, len(t)))
    return {"gain": gain, "loss": mixed * rng.integers(5, 21, len(t)), "certain": sure}


def _bets(t: Ints, rng: Generator) -> dict[str, Any]:
    market = rng.normal(np.array([0.1, -0.1, 0.05, -0.05])[t % 4], 0.15)
    return {"state": t % 4, "next_state": np.where(t % 4 < 3, t % 4 + 1, np.nan), "market": market}


_WINS = "(random.uniform < where(simulated.choice == better, 0.75, 0.25))"
_OTHER_WINS = "(random.uniform2 < where(simulated.choice == better, 0.25, 0.75))"
_REVERSAL = _Task(200, "choice outcome", lambda t, _: {"better": t // 25 % 2}, {"outcome": _WINS})
_TIMED_REVERSAL = _Task(200, "choice rt outcome", _REVERSAL.design, _REVERSAL.rules)
_PAIRS = _Task(
    240,
    "choice outcome forgone context",
    lambda t, _: {"context": t // 20, "better": t // 20 % 2, "stake": 1 + 9 * (t // 40 % 2)},
    {"outcome": f"stake * {_WINS}", "forgone": f"stake * {_OTHER_WINS}"},
    (0, 10),
)
_COMPLETE = _Task(200, "choice outcome forgone", _REVERSAL.design, {"outcome": _WINS, "forgone": _OTHER_WINS})
_GAINS_AND_LOSSES = _Task(
    240,
    "choice outcome forgone context",
    lambda t, _: {"context": t // 20, "better": t // 20 % 2, "losing": t // 40 % 2, "complete": t // 80 % 2},
    {"outcome": f"{_WINS} - losing", "forgone": f"{_OTHER_WINS} - losing"},
    (-1, 1),
)
_TWO_STEP = _Task(
    201,
    "first state second outcome",
    lambda t, rng: {f"chance{number}": _walk(t, rng, 0.025, 0.25, 0.75) for number in range(4)},
    {
        "state": "where(random.uniform < 0.7, simulated.first, 1 - simulated.first)",
        "outcome": f"random.uniform2 < {_by_number('2 * simulated.state + simulated.second', 'chance')}",
    },
)
_GO = _Task(
    240,
    "choice outcome context",
    lambda t, rng: {"context": rng.permutation(t % 4)},
    {"outcome": "(random.uniform < where(simulated.choice == context % 2, 0.8, 0.2)) - (context >= 2)"},
    (-1, 1),
)
_RESTLESS = _Task(
    300,
    "choice outcome",
    _restless,
    {"outcome": f"{_by_number('simulated.choice', 'mean')} + 4 * random.normal"},
    (0, 100),
    4,
)
_DELAYS = _Task(
    144,
    "choice sooner later delay",
    lambda t, rng: {
        "sooner": 20,
        "later": rng.integers(21, 80, len(t)),
        "delay": rng.integers(1, 181, len(t)),
    },
    scale=None,
)
_WORK = _Task(
    75,
    "choice reward effort baseline",
    lambda t, rng: {"reward": 2 + 2 * rng.permutation(t % 5), "effort": 2 + t % 5, "baseline": 1},
    scale=None,
)
_DOTS = _Task(200, "choice rt evidence", lambda t, rng: {"evidence": rng.choice([-1, -0.5, 0.5, 1], len(t))})
_VOLATILE = _Task(290, "choice winner", _volatile)
_CONDITIONING = _Task(80, "response outcome context", _conditioning)
_ESTIMATION = _Task(126, "response outcome context sd", _estimation, scale=(0, 100))
_BETS = _Task(240, "choice state next_state market", _bets, scale=(-0.5, 0.5), n_options=4)

# True parameters are uniform within these ranges. A learning rate that is not named takes `_RATE`.
_RATE = (0.1, 0.7)
_USUAL: Ranges = {
    "beta": (2, 8),
    "sigma": (2, 8),
    "boundary": (1, 2.2),
    "non_decision": (0.2, 0.5),
    "start": (0.35, 0.65),
}
_REGRET: Ranges = {"beta": (4, 14), "alpha_plus": (0, 0.2), "alpha_minus": (0, 0.4)}
_WEIGHTS: Ranges = {
    "beta_mb": (0, 8),
    "beta_mf": (0, 5),
    "beta2": (2, 7),
    "lam": (0, 1),
    "stickiness": (0, 1.5),
}
_AROUSAL: Ranges = {"value_weight": (0.5, 1.5), "associability_weight": (0.2, 1), "sigma": (0.1, 0.3)}
TASKS: Mapping[str, tuple[_Task, Ranges]] = {
    "rescorla_wagner": (_REVERSAL, {}),
    "two_rates": (_REVERSAL, {}),
    "pearce_hall": (_ESTIMATION, {}),
    "adaptive_pearce_hall": (_ESTIMATION, {"nu": (0, 1)}),
    "bayesian_mean": (_ESTIMATION, {"noise_ratio": (0.5, 6)}),
    "forgetting": (_REVERSAL, {"forgetting": (0, 0.5)}),
    "fictitious": (_REVERSAL, {}),
    "hidden_state": (_REVERSAL, {"switch": (0.02, 0.3), "reliability": (0.6, 0.9)}),
    "temporal_difference": (_CONDITIONING, _AROUSAL),
    "associability": (_CONDITIONING, _AROUSAL),
    "two_step": (_TWO_STEP, _WEIGHTS),
    "gain_loss": (
        _Task(256, "choice gain loss", lambda t, rng: _gambles(4 * t + 1, rng), scale=None),
        {"loss_aversion": (1, 3), "beta": (0.1, 0.5), "bias": (-2, 2)},
    ),
    "prospect": (
        _Task(140, "choice gain loss certain", _gambles, scale=None),
        {"rho": (0.6, 1.1), "loss_aversion": (1, 3), "beta": (8, 30)},
    ),
    "ambiguity": (
        _Task(180, "choice amount probability ambiguity safe", _lotteries, scale=None),
        {"rho": (0.4, 1), "ambiguity_aversion": (0, 1), "beta": (7, 21)},
    ),
    "hyperbolic": (_DELAYS, {"k": (0.003, 0.05), "beta": (0.1, 0.8)}),
    "exponential": (_DELAYS, {"k": (0.002, 0.025), "beta": (0.1, 0.8)}),
    "hgf": (_VOLATILE, {"omega": (-5.5, -2), "beta": (0.8, 3)}),
    "bayesian_volatility": (_VOLATILE, {"beta": (0.8, 3)}),
    "volatile_kalman": (_VOLATILE, {"noise": (0.05, 2), "beta": (0.8, 3)}),
    "kalman": (_RESTLESS, {"drift_sd": (1, 6), "bonus": (-0.5, 1.5), "beta": (0.08, 0.3)}),
    "go_nogo": (_GO, {"go_bias": (-0.5, 1.5), "pavlovian": (0, 0.8), "lapse": (0, 0.2)}),
    "diffusion": (_DOTS, {"drift": (0.5, 3)}),
    "rl_diffusion": (_TIMED_REVERSAL, {"drift": (1, 4)}),
    "change_point": (_Task(240, "response outcome sd", _helicopter, scale=(0, 300)), {"hazard": (0.02, 0.5)}),
    "confirmation_bias": (_COMPLETE, {}),
    "relative_value": (_GAINS_AND_LOSSES, {}),
    "range_adaptation": (_PAIRS, {}),
    "effort": (_WORK, {"k": (0.08, 0.5), "beta": (0.4, 2)}),
    "q_learning": (_BETS, _REGRET),
    "counterfactual_q": (_BETS, _REGRET),
    "counterfactual_q_avoided_loss": (_BETS, _REGRET),
}


@dataclass(frozen=True, eq=False)
class SimulatedTask:
    """Simulated people on a model's built-in task."""

    trials: pd.DataFrame
    """A row per trial, with the inputs, the design, and the true variables as `true_NAME`."""
    parameters: pd.DataFrame
    """The true parameters, by participant_id."""
    analysis: dict[str, Any]
    """An analysis that fits the model to `trials`, and states the task's rules."""


def simulate_task(
    model: str,
    participants: int = 20,
    trials: int | None = None,
    parameters: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
) -> SimulatedTask:
    """Simulate a built-in model on its task. `parameters` gives true values, for everyone or for each."""
    if model not in TASKS:
        raise InputError(f'there is no built-in model "{model}". {suggest(str(model), TASKS)}')
    (task, ranges), rng = TASKS[model], np.random.default_rng(seed)
    trials = task.trials if trials is None else trials
    if not (1 <= participants <= _MOST_PEOPLE and _FEWEST_TRIALS <= trials <= _MOST_TRIALS):
        raise InputError(
            f"give 1 to {_MOST_PEOPLE} participants, and {_FEWEST_TRIALS} to {_MOST_TRIALS} trials."
        )
    names = [f"sub-{number:0{max(2, len(str(participants)))}}" for number in range(1, participants + 1)]
    people = {name: _blank(task, trials, rng) for name in names}
    behaviour = {"models": [model], "inputs": {name: name for name in task.inputs.split()}}
    content: dict[str, Any] = {
        "behaviour": behaviour | ({"scale": list(task.scale)} if task.scale else {}),
        "recover": {"rule": dict(task.rules), "replay": ["state", "next_state", "market"] * (task is _BETS)},
    }
    analysis = parse_analysis(content, Path())
    plan = analysis.fits[model]
    # Stand-ins must not decide where values start, so that is stated.
    held = plan.build(Task(task.scale or (0, 1))).held
    start = {"initial_value": held["initial_value"]} if "initial_value" in held else {}
    if task is _RESTLESS:  # a good learner's outcomes all lie above it, which would be questioned
        content["behaviour"]["fixed"] = start
    blank = pose_problem(replace(plan, fixed=start), people)
    ends = {name: {**_USUAL, **ranges}.get(name, _RATE) for name in blank.model.fitted}
    truth = pd.DataFrame({name: rng.uniform(*own, participants) for name, own in ends.items()}, names)
    for name, values in (parameters or {}).items():
        if name not in ends or np.size(values) not in (1, participants):
            raise InputError(
                f'parameters: "{name}" must be one of {", ".join(ends)}, with one value or one each.'
            )
        truth[name] = np.broadcast_to(np.asarray(values, dtype=float), participants)
    agents = simulate(blank, blank.parts, truth.to_numpy(), people, analysis.recover.plan, rng)
    people = {part.person: agents.table(at, part, people[part.person]) for at, part in enumerate(blank.parts)}
    variables = pd.concat(trace_variables(pose_problem(blank.plan, people), truth.to_numpy(), people))
    variables = variables.rename(columns=lambda name: f"true_{name.partition('.')[2]}")
    table = pd.concat(people).drop(columns="run_id").join(variables)
    table = table.droplevel(1).reset_index(names="participant_id")
    return SimulatedTask(table, truth.rename_axis("participant_id"), content)


def _blank(task: _Task, n: int, rng: Generator) -> pd.DataFrame:
    """Lay out one person's design, with stand-ins for what agents will do and see."""
    t = np.arange(n)
    table = pd.DataFrame({"run": 1 + t * _RUNS // n, "trial": t + 1, "run_id": "", **task.design(t, rng)})
    for name in task.inputs.split():
        if name not in table:
            table[name] = 1.0 if name == "rt" else t % task.n_options
    if "complete" in table:
        table["forgone"] = table["forgone"].where(table["complete"] == 1)
    return table.astype({name: int for name in table if table[name].dtype == bool})

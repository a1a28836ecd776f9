"""The simulated participants: adaptive Pearce-Hall learners who sometimes miss the deadline."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialwise.behaviour import Agents, Task, built_in_model

_SCALE = (0, 100)
_MISSED_SHARE = 0.025


def draw_parameters(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw each person's parameters. Those who adapt more also state their beliefs with less noise."""
    nu = rng.beta(1.5, 1.0, n)
    return pd.DataFrame(
        {
            "alpha": 0.3 + 0.5 * rng.beta(4, 4, n),
            "gamma": 0.05 + 0.45 * rng.beta(3, 4, n),
            "nu": nu,
            "sigma": (5 - 2.5 * nu) * rng.lognormal(0, 0.2, n),
        }
    )


def play(
    schedules: Sequence[pd.DataFrame], parameters: pd.DataFrame, rng: np.random.Generator
) -> list[pd.DataFrame]:
    """Add each person's `prediction`, `belief` and `learning_rate`. A missed trial shows no reward."""
    model = built_in_model("adaptive_pearce_hall", ["response"])(Task(scale=_SCALE))
    contexts = np.column_stack([pd.factorize(schedule["distribution"])[0] for schedule in schedules])
    sds, rewards = (np.column_stack([schedule[name] for schedule in schedules]) for name in ("sd", "reward"))
    missed = rng.random(rewards.shape) < _MISSED_SHARE
    rewards = np.where(missed, np.nan, rewards)
    agents = Agents(model, parameters, rng, n_contexts=int(contexts.max()) + 1)
    steps = []
    for context, sd, reward in zip(contexts, sds, rewards, strict=True):
        stated = np.clip(np.rint(agents.respond(context, sd=sd)), *_SCALE)
        variables = agents.learn(outcome=reward)
        steps.append([stated, variables["value"], variables["learning_rate"]])
    predictions, beliefs, rates = np.where(missed, np.nan, np.swapaxes(steps, 0, 1))
    return [
        schedule.assign(
            reward=rewards[:, person],
            prediction=predictions[:, person],
            belief=beliefs[:, person],
            learning_rate=rates[:, person],
        )
        for person, schedule in enumerate(schedules)
    ]

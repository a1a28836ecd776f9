"""Simulated people. The caller's loop is the task, so what happens next may depend on what they did."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trialwise.arrays import Floats
from trialwise.behaviour.models.base import Model
from trialwise.behaviour.models.learner import Learner, Trial, Unanswered, running
from trialwise.errors import InputError


class Agents:
    """One agent for each row of `parameters`, which has a column for each fitted parameter.

    On each trial call `respond` once for each response, and then `learn`. Inputs are scalars or hold one
    value per agent. Options, states and contexts are positions from 0; -1 stands for none.

    >>> from trialwise.behaviour import Task, built_in_model
    >>> model = built_in_model("rescorla_wagner", ["choice"])(Task(options=("left", "right")))
    >>> agents = Agents(model, pd.DataFrame({"alpha": [0.5], "beta": [3.0]}), np.random.default_rng(0))
    >>> choice = agents.respond()
    >>> agents.learn(outcome=1.0)["rpe"].tolist()
    [0.5]
    """

    def __init__(
        self, model: Model, parameters: pd.DataFrame, rng: np.random.Generator, n_contexts: int = 1
    ) -> None:
        if lacking := [name for name in model.fitted if name not in parameters]:
            raise InputError(
                f"the agents lack {', '.join(lacking)}. Give a column for each fitted parameter."
            )
        self._model, self._rng, self._n = model, rng, len(parameters)
        with running(type(model)):
            self._learner = Learner(model, parameters[list(model.fitted)].to_numpy(dtype=float))
        self._memory = {
            name: np.repeat(first[None], n_contexts, axis=0) for name, first in self._learner.first.items()
        }
        self._later: dict[str, Any] = {}

    def respond(self, context: ArrayLike = 0, offered: ArrayLike = True, **inputs: ArrayLike) -> Any:
        """Return each agent's next response; a choice with its time is a pair.

        A trial's first call takes its context, its cues and `offered`, a mask of shape (options, agents).
        A later one takes the feedback that has been shown in between.
        """
        model = self._model
        waiting = [name for name in model.responses if name not in self._later]
        if 0 < len(waiting) < len(model.responses):
            self._later |= self._per_agent(inputs)
        else:
            self._place = (np.broadcast_to(context, self._n), ..., np.arange(self._n))
            mask = np.broadcast_to(offered, (len(model.task.options), self._n))
            self._cues, self._later = self._per_agent(inputs) | {"offered": mask}, {}
            waiting = list(model.responses)
        if not waiting:
            return None
        # The step runs up to the response that is due, and runs again from its start once that is drawn.
        name, kind, trial = waiting[0], model.distributions[waiting[0]], self._begin()
        with running(type(model)):
            with suppress(Unanswered):
                self._learner.step(trial, None)
            drawn = kind.draw(self._rng, *self._learner.arguments(trial, name))
        self._later |= zip((name, *kind.times), drawn if kind.times else [drawn], strict=True)
        return drawn

    def learn(self, skipped: ArrayLike = False, **feedback: ArrayLike) -> dict[str, Floats]:
        """Show the feedback, and return the trial's variables. A response given here replaces the drawn one.

        Agents whose outcome is NaN, or for whom `skipped` is true, learn nothing.
        """
        model, learner = self._model, self._learner
        self._later |= self._per_agent(feedback)
        if lacking := [name for name in (*model.responses, *model.feedback[:1]) if name not in self._later]:
            raise InputError(f"the trial lacks {lacking[0]}. Call respond for each response, then learn.")
        trial = self._begin()
        with running(type(model)):
            outcome = self._later[model.feedback[0]] if model.feedback else np.zeros(self._n)
            untaught = np.isnan(outcome).reshape(-1, self._n).all(axis=0) | np.asarray(skipped, dtype=bool)
            variables = learner.report(trial, learner.step(trial, untaught))
        for name, memory in self._memory.items():
            memory[self._place] = np.moveaxis(getattr(learner.state, name), -1, 0)
        return variables

    def _begin(self) -> Trial:
        for name, memory in self._memory.items():
            setattr(self._learner.state, name, np.ascontiguousarray(np.moveaxis(memory[self._place], 0, -1)))
        return Trial(self._learner, self._cues, self._later)

    def _per_agent(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Any]:
        model = self._model
        types = dict.fromkeys((*model.cues, *model.feedback), float) | dict.fromkeys(model.states, int)
        arrays = {name: np.asarray(value, dtype=types.get(name)) for name, value in inputs.items()}
        return {name: np.broadcast_to(value, (*value.shape[:-1], self._n)) for name, value in arrays.items()}

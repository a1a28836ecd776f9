"""Models of sequential bets on a market."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from trialwise.arrays import Floats
from trialwise.behaviour.models.base import ChoiceModel, Values, pick, put
from trialwise.behaviour.models.parameters import RATE, Parameter, Prior
from trialwise.errors import InputError


class QLearning(ChoiceModel):
    """Q-learning over states, where the choice is a bet and the outcome is `bet * market`."""

    cues = ("state",)
    feedback = ("market", "next_state")
    states = ("state", "next_state")

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        reach = 100 * self.task.span
        return {
            "alpha": RATE,
            "discount": Parameter(0, 1, value=0.9),
            "initial_value": Parameter(-reach, reach, prior=Prior("normal", 0, self.task.span), value=0),
        }

    @cached_property
    def bets(self) -> Floats:
        """The amount that each option stakes, of shape (options, 1)."""
        try:
            return np.array([[float(option)] for option in self.task.options])
        except ValueError:
            raise InputError(
                f"the choice must be the amount that was bet, but it holds {', '.join(self.task.options)}. "
                "Give `choice` as an expression that yields numbers."
            ) from None

    def start(self, p: Values) -> Mapping[str, Any]:
        return {"q": np.zeros((len(self.task.states), len(self.bets), 1)) + p.initial_value}

    def predict(self, p: Values, state: Values, trial: Values) -> Any:
        return pick(state.q, trial.state)

    def learn(self, p: Values, state: Values, trial: Values) -> Mapping[str, Any]:
        values, bet = pick(state.q, trial.state), self.bets.take(trial.choice)
        future = p.discount * (trial.next_state >= 0) * pick(state.q, trial.next_state).max(axis=0)
        rpe = bet * trial.market + future - pick(values, trial.choice)
        learnt, variables = self.regret(p, values + p.alpha * rpe * trial.chosen, bet, trial.market, future)
        state.q = put(state.q, trial.state, learnt)
        return {"value": values, "rpe": rpe, **variables}

    def regret(self, p: Values, values: Any, bet: Any, market: Any, future: Any) -> tuple[Any, Any]:
        """Learn from what another bet would have brought."""
        return values, {}


class CounterfactualQ(QLearning):
    """Q-learning followed by a counterfactual update (Tobia et al., 2014), as in that paper's formulas."""

    nests: ClassVar = {"q_learning": {"alpha_plus": 0, "alpha_minus": 0}}

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return {"alpha": RATE, "alpha_plus": RATE, "alpha_minus": RATE, **super().parameters}

    def after_loss(self, bet: Any, market: Any) -> Any:
        return (bet - self.bets.max()) * market

    def regret(self, p: Values, values: Any, bet: Any, market: Any, future: Any) -> tuple[Any, Any]:
        rose, fell = market > 0, market < 0
        plus, minus = (self.bets.max() - bet) * market, self.after_loss(bet, market)
        # A rise teaches about bets at least as high as the one made, a fall about those at most as high.
        taught = (self.bets - bet) * market >= 0
        rate = p.alpha_plus * rose + p.alpha_minus * fell
        learnt = values + taught * rate * (np.where(rose, plus, minus) + future - values)
        return learnt, {"f_plus": np.where(rose, plus, np.nan), "f_minus": np.where(fell, minus, np.nan)}


class CounterfactualQAvoidedLoss(CounterfactualQ):
    """The same with `f_minus = -bet * market`, as in that paper's worked example."""

    def after_loss(self, bet: Any, market: Any) -> Any:
        return -bet * market

"""Models without learning, in which an offer (choice 1) is weighed against an alternative (choice 0)."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from trialwise.behaviour.models.base import ChoiceModel, Values
from trialwise.behaviour.models.parameters import Parameter, Prior
from trialwise.behaviour.responses import YES_NO, Softmax
from trialwise.errors import InputError

_CURVATURE = Parameter(0.05, 3, log=True, prior=Prior("gamma", 4, 0.25), knee=0.2)
_LOSS_AVERSION = Parameter(0, 20, log=True, prior=Prior("gamma", 2, 1))
_AMBIGUITY_AVERSION = Parameter(-3, 3, prior=Prior("normal", 0, 1))
_SHARES = ("probability", "safe_probability", "ambiguity")


def _rate(unit: float, usual: float) -> Parameter:
    """A positive parameter of about `usual` times `unit`, which may be far smaller or larger."""
    return Parameter(0, 100 * usual * unit, log=True, prior=Prior("gamma", 1.2, usual * unit), knee=1e-4)


class _Offer(ChoiceModel):
    responses: ClassVar = {"choice": Softmax(YES_NO)}
    feedback = ()

    @abstractmethod
    def values(self, p: Values, trial: Values) -> tuple[Any, Any]:
        """Return the subjective values of the alternative and of the offer."""

    def check(self, inputs: Mapping[str, Any]) -> None:
        for name in (name for name in self.cues if name in inputs):
            own = inputs[name]
            if name in _SHARES and not ((own >= 0) & (own <= 1)).all():
                raise InputError(f"{name} must lie from 0 to 1 on every trial. Divide a percentage by 100.")
            if np.isnan(own).any():
                raise InputError(f"{name} is missing on a trial with a choice. Give it a value with fill().")
            if name != "certain" and (own < 0).any():
                centred = "It has both signs, as if centred. Add its mean back."
                sign = f'If its sign only marks a cost, write {name} = "abs(COLUMN)".'
                raise InputError(f"{name} must be 0 or more. {centred if (own > 0).any() else sign}")

    def predict(self, p: Values, state: Values, trial: Values) -> Any:
        trial.values = np.stack(np.broadcast_arrays(*self.values(p, trial)))
        return trial.values

    def learn(self, p: Values, state: Values, trial: Values) -> Mapping[str, Any]:
        other, offer = trial.values
        return {"value": offer, "chosen_value": trial.values, "difficulty": -np.abs(offer - other)}


class GainLoss(_Offer):
    """Accept or reject a gamble, at log odds of `bias + beta * value` (Tom et al., 2007)."""

    cues = ("gain", "loss")

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        beta = Parameter(0, 400 / self.task.span, log=True, prior=Prior("gamma", 1.2, 20 / self.task.span))
        bias = Parameter(-50, 50, prior=Prior("normal", 0, 5))
        return {"loss_aversion": _LOSS_AVERSION, "beta": beta, "bias": bias}

    def values(self, p: Values, trial: Values) -> tuple[Any, Any]:
        return 0, trial.gain - p.loss_aversion * trial.loss

    def log_odds(self, p: Values, state: Values, trial: Values) -> Any:
        return p.beta * self.predict(p, state, trial) + np.array([[0.0], [1.0]]) * p.bias

    def learn(self, p: Values, state: Values, trial: Values) -> Mapping[str, Any]:
        return {"value": trial.values[1]}


class _Power(_Offer):
    """Amounts are raised to `rho`. `beta` is per value of `usual_amount`, so that it has no unit."""

    def response_parameters(self) -> Mapping[str, Parameter]:
        usual = Parameter(1e-12, 1e12, value=max(self.task.sizes.values(), default=1))
        return {**super().response_parameters(), "beta": _rate(1, 20), "usual_amount": usual}

    def log_odds(self, p: Values, state: Values, trial: Values) -> Any:
        return p.beta / p.usual_amount**p.rho * self.predict(p, state, trial)


class Prospect(_Power):
    """A gamble against a `certain` amount, by prospect theory (Sokol-Hessner et al., 2009)."""

    cues = ("gain", "loss", "certain", "probability")
    optional = ("certain", "probability")
    sized = ("gain", "loss")
    parameters: ClassVar = {"rho": _CURVATURE, "loss_aversion": _LOSS_AVERSION}

    def values(self, p: Values, trial: Values) -> tuple[Any, Any]:
        chance, certain = getattr(trial, "probability", 0.5), getattr(trial, "certain", 0)
        gamble = chance * trial.gain**p.rho - (1 - chance) * p.loss_aversion * trial.loss**p.rho
        return np.where(certain < 0, -p.loss_aversion, 1) * abs(certain) ** p.rho, gamble


class Ambiguity(_Power):
    """A lottery whose probability is partly hidden, against a `safe` one (Levy et al., 2010)."""

    cues = ("amount", "probability", "ambiguity", "safe", "safe_probability")
    optional = ("safe_probability",)
    sized = ("amount",)
    parameters: ClassVar = {"rho": _CURVATURE, "ambiguity_aversion": _AMBIGUITY_AVERSION}

    def values(self, p: Values, trial: Values) -> tuple[Any, Any]:
        chance = trial.probability - p.ambiguity_aversion * trial.ambiguity / 2
        return getattr(trial, "safe_probability", 1) * trial.safe**p.rho, chance * trial.amount**p.rho


class Hyperbolic(_Offer):
    """An amount is worth `1 / (1 + k * delay)` of itself (Kable and Glimcher, 2007)."""

    cues = ("sooner", "later", "delay", "sooner_delay")
    optional = ("sooner_delay",)
    sized = ("later", "delay")

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return {"k": _rate(1 / self.task.size("delay"), 3), "beta": _rate(1 / self.task.size("later"), 20)}

    def discount(self, wait: Any) -> Any:
        return 1 / (1 + wait)

    def values(self, p: Values, trial: Values) -> tuple[Any, Any]:
        sooner = trial.sooner * self.discount(p.k * getattr(trial, "sooner_delay", 0))
        return sooner, trial.later * self.discount(p.k * trial.delay)


class Exponential(Hyperbolic):
    """An amount is worth `exp(-k * delay)` of itself (Samuelson, 1937)."""

    def discount(self, wait: Any) -> Any:
        return np.exp(-wait)


class Effort(_Offer):
    """Work is worth `reward - k * effort ** 2`, and rest its `baseline` (Lockwood et al., 2022)."""

    cues = ("reward", "effort", "baseline")
    optional = ("baseline",)
    sized = ("reward", "effort")

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        reward = self.task.size("reward")
        return {"k": _rate(reward / self.task.size("effort") ** 2, 1), "beta": _rate(1 / reward, 10)}

    def values(self, p: Values, trial: Values) -> tuple[Any, Any]:
        return getattr(trial, "baseline", 0), trial.reward - p.k * trial.effort**2

"""Parameters, their priors, and the coordinates in which they are searched."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import special

from trialwise.arrays import Floats
from trialwise.errors import InputError


@dataclass(frozen=True)
class Prior:
    """A distribution over one parameter.

    `beta` takes its two shapes and is stretched over the parameter's bounds; `gamma` takes a shape and a
    scale; `normal` takes a mean and an SD.
    """

    family: Literal["beta", "gamma", "normal"]
    first: float
    second: float

    def __post_init__(self) -> None:
        if self.family not in ("beta", "gamma", "normal"):
            raise InputError(f'there is no prior "{self.family}". Choose from: beta, gamma, normal.')
        if self.second <= 0 or (self.family != "normal" and self.first <= 0):
            raise InputError(
                f"{self.family}({self.first:g}, {self.second:g}) is no distribution. "
                "Give shapes, scales and SDs above 0."
            )


@dataclass(frozen=True)
class Parameter:
    """One number of a model, fitted between `low` and `high` unless it has a `value`.

    Set `log` where small values need finer steps than large ones, as rates and temperatures do.
    """

    low: float
    high: float
    log: bool = False
    prior: Prior = field(default_factory=lambda: Prior("beta", 1.1, 1.1))
    value: float | None = None
    knee: float = 0.01
    """With `log`, steps are even below this share of the range, which keeps the lower bound in reach."""

    def __post_init__(self) -> None:
        if not -np.inf < self.low < self.high < np.inf:
            raise InputError(
                f"{self.low:g} to {self.high:g} is no range. Give finite bounds, the lower first."
            )

    def from_unit(self, unit: Floats) -> Floats:
        """Map search coordinates in 0..1 to the parameter's range."""
        share = self.knee * np.expm1(unit * np.log1p(1 / self.knee)) if self.log else unit
        return np.where(unit == 1, self.high, self.low + (self.high - self.low) * share)

    def to_unit(self, value: Floats) -> Floats:
        """Invert `from_unit`."""
        share = (value - self.low) / (self.high - self.low)
        return np.log1p(share / self.knee) / np.log1p(1 / self.knee) if self.log else share

    def slope(self, unit: Floats) -> Floats:
        """The derivative of `from_unit`."""
        rate = np.log1p(1 / self.knee)
        share = self.knee * rate * np.exp(unit * rate) if self.log else np.ones_like(unit)
        return np.asarray((self.high - self.low) * share)

    def log_prior(self, value: Floats) -> Floats:
        """The log density of the prior, not renormalised to the bounds."""
        a, b = self.prior.first, self.prior.second
        if self.prior.family == "beta":
            width = self.high - self.low
            share = (value - self.low) / width
            kernel = special.xlogy(a - 1, share) + special.xlog1py(b - 1, -share)
            return np.asarray(kernel - special.betaln(a, b) - np.log(width))
        if self.prior.family == "gamma":
            return np.asarray(special.xlogy(a - 1, value / b) - value / b - special.gammaln(a) - np.log(b))
        return np.asarray(-0.5 * ((value - a) / b) ** 2 - np.log(b * np.sqrt(2 * np.pi)))

    def prior_share(self, value: float) -> float:
        """The prior's probability of lying below `value`."""
        a, b = self.prior.first, self.prior.second
        if self.prior.family == "beta":
            return float(special.betainc(a, b, (value - self.low) / (self.high - self.low)))
        if self.prior.family == "gamma":
            return float(special.gammainc(a, value / b))
        return float(special.ndtr((value - a) / b))

    def require_covered(self) -> None:
        """Refuse a prior that gives the bounds no probability, or is undefined within them."""
        if not self.prior_share(self.high) > self.prior_share(self.low):
            raise InputError(
                f"its {self.prior.family} distribution does not cover the bounds {self.low:g} to "
                f"{self.high:g}. Change the distribution, or `bounds`."
            )

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """Draw from the prior, cut to the bounds."""
        a, b = self.prior.first, self.prior.second
        self.require_covered()
        share = rng.uniform(self.prior_share(self.low), self.prior_share(self.high), n)
        if self.prior.family == "beta":
            return np.asarray(self.low + (self.high - self.low) * special.betaincinv(a, b, share))
        if self.prior.family == "gamma":
            return np.asarray(b * special.gammaincinv(a, share))
        return np.asarray(a + b * special.ndtri(share))


RATE = Parameter(0, 1, log=True)
"""A learning rate."""


def map_columns(
    parameters: Mapping[str, Parameter],
    method: Literal["from_unit", "to_unit", "slope", "log_prior"],
    points: Floats,
) -> Floats:
    """Apply each parameter's `method` to its column of `points`, of shape (points, parameters)."""
    result = np.empty(points.shape)
    for column, parameter in enumerate(parameters.values()):
        result[:, column] = getattr(parameter, method)(np.ascontiguousarray(points[:, column]))
    return result


def centre(parameters: Mapping[str, Parameter]) -> Floats:
    """Return the values in the middle of the search space, for where any plausible ones will do."""
    return map_columns(parameters, "from_unit", np.full((1, len(parameters)), 0.5)).ravel()

"""The kinds of response that a model can ask for: their densities, their draws and their chance levels.

A model calls `trial.respond(name, *arguments)`, and those arguments reach the methods here.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from trialwise.arrays import Bools, Floats, Ints
from trialwise.errors import InputError

YES_NO = ("0", "1")

_ROOT_TWO_PI = np.sqrt(2 * np.pi)
_LONGEST_MEDIAN_S = 30
# A response before the end of the non-decision time is impossible. A steep slope, in place of an infinite
# wall, shows a search the way back.
_SHORTEST_S, _WALL = 1e-4, 1e5
_TIME_POINTS = 128
_SIGNS = np.array([-1.0, 1.0])


class Response(ABC):
    """A distribution over one response. Subclass it with `log_density` and `draw` for one of your own."""

    options: tuple[str, ...] | None = None
    """None for a number. For a choice, its labels, or () to take them from the data."""
    times: tuple[str, ...] = ()
    """Further inputs that belong to the response. `log_density` gets them after it, and `draw` gives them."""

    @abstractmethod
    def log_density(self, *values: Any) -> Any:
        """Return the log probability or density, with all constants, given the response and the arguments."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, *arguments: Any) -> Any:
        """Draw a response for each fit. Every argument is an array over the fits."""

    def forecast(self, offered: Bools | None, *arguments: Any) -> tuple[Any, ...]:
        """Turn a model's arguments into those that the other methods get."""
        return arguments

    def expected(self, *arguments: Any) -> Any:
        """Return the mean, or each option's probability, for the plots of predicted responses."""
        return np.nan

    def check(self, *values: Any) -> None:  # noqa: B027
        """Raise `InputError` if one person's responses lie outside the distribution."""

    def chance_nll(self, values: Sequence[Any], n_options: Ints, least_sd: float) -> float:
        """Score one person's responses without a model: as Gaussian around their own mean."""
        return _scatter(values[0], least_sd)


def _scatter(values: Floats, least_sd: float = 1e-9) -> float:
    spread = max(float(values.std()), least_sd)
    return len(values) * float(np.log(spread * _ROOT_TWO_PI) + 0.5 * (values.std() / spread) ** 2)


def _require_positive(values: Floats) -> None:
    if (values <= 0).any():
        raise InputError(
            f"times must exceed 0, but one is {values.min():g}. If that marks a missed trial, make it "
            'missing, as in "where(rt > 0, rt, None)".'
        )


def _log_shares(odds: Any, lapse: Any = None) -> Any:
    # Over few options, a loop is quicker than NumPy's reductions.
    shares = np.subtract(odds, reduce(np.maximum, odds), dtype=float)
    shares -= np.log(reduce(np.add, np.exp(shares)))
    if lapse is None or not np.any(lapse):
        return shares
    offered = odds > -np.inf
    return np.logaddexp(np.log1p(-lapse) + shares, np.log(lapse * offered / offered.sum(axis=0)))


class Softmax(Response):
    """A choice: `respond(name, log_odds)`, with a row per option, and optionally a rate of lapses."""

    def __init__(self, options: tuple[str, ...] = ()) -> None:
        self.options = options

    def forecast(self, offered: Bools | None, *arguments: Any) -> tuple[Any, ...]:
        assert offered is not None
        odds, *lapse = arguments
        if getattr(odds, "shape", None) != offered.shape or np.count_nonzero(offered) < offered.size:
            if np.ndim(odds) != 2 or len(odds) != len(offered):
                raise InputError("a choice needs one value per option. Build them from `self.per_option`.")
            odds = np.where(offered, odds, -np.inf)
        return odds, *lapse

    def log_density(self, *values: Any) -> Any:
        choice, *arguments = values
        if len(arguments) == 1 and len(odds := arguments[0]) == 2:
            # The same with half the exponentials. Where one overflows, the 1 beside it counts for nothing.
            against = (odds[0] - odds[1]) * _SIGNS.take(choice)
            total = np.log(1 + np.exp(against))
            return -(total if total.max() < np.inf else np.where(against > 700, against, total))
        return _log_shares(*arguments).take(choice * len(choice) + np.arange(len(choice)))

    def draw(self, rng: np.random.Generator, *arguments: Any) -> Any:
        return np.argmax(_log_shares(*arguments) + rng.gumbel(size=arguments[0].shape), axis=0)

    def expected(self, *arguments: Any) -> Any:
        return np.exp(_log_shares(*arguments))

    def chance_nll(self, values: Sequence[Any], n_options: Ints, least_sd: float) -> float:
        return float(np.log(n_options).sum())


class Normal(Response):
    """A number: `respond(name, mean, sd)`."""

    def forecast(self, offered: Bools | None, *arguments: Any) -> tuple[Any, ...]:
        if np.ndim(arguments[0]) > 1:
            raise InputError("a model must predict one number per fit, the expected response.")
        return arguments

    def log_density(self, *values: Any) -> Any:
        value, mean, sd = values
        return -0.5 * ((value - mean) / sd) ** 2 - np.log(sd * _ROOT_TWO_PI)

    def draw(self, rng: np.random.Generator, *arguments: Any) -> Any:
        mean, sd = arguments
        return mean + sd * rng.standard_normal(mean.shape)

    def expected(self, *arguments: Any) -> Any:
        return arguments[0]


class LogNormal(Normal):
    """A positive number, such as a time: `respond(name, mean, sd)`, which are those of its logarithm."""

    def log_density(self, *values: Any) -> Any:
        logarithm = np.log(values[0])
        return super().log_density(logarithm, *values[1:]) - logarithm

    def draw(self, rng: np.random.Generator, *arguments: Any) -> Any:
        return np.exp(super().draw(rng, *arguments))

    def expected(self, *arguments: Any) -> Any:
        return np.exp(arguments[0] + arguments[1] ** 2 / 2)

    def check(self, *values: Any) -> None:
        _require_positive(values[0])

    def chance_nll(self, values: Sequence[Any], n_options: Ints, least_sd: float) -> float:
        return _scatter(np.log(values[0])) + float(np.log(values[0]).sum())


class Wiener(Response):
    """A choice with its time in seconds: `respond(name, drift, boundary, non_decision, start)`.

    Evidence with unit noise drifts from `start * boundary` until it reaches `boundary` (choice 1) or 0.
    """

    options = YES_NO

    def __init__(self, time: str = "rt") -> None:
        self.times = (time,)

    def log_density(self, *values: Any) -> Any:
        choice, rt, drift, boundary, non_decision, start = values
        time = np.maximum(rt - non_decision, _SHORTEST_S)
        density = _first_passage(time / boundary**2, *_mirrored(choice == 1, drift * boundary, start))
        return density - 2 * np.log(boundary) - _WALL * (time - (rt - non_decision))

    def draw(self, rng: np.random.Generator, *arguments: Any) -> Any:
        """Draw the boundary, and then the time by inverting its distribution on a logarithmic grid."""
        drift, boundary, non_decision, start = arguments
        upper = rng.random(len(drift)) < self.expected(*arguments)[1]
        v, w = _mirrored(upper, drift * boundary, start)
        first, last = w**2 / (40 + 4 * np.abs(v) * w), 2 * (14 + np.abs(v)) / (np.pi**2 + v**2)
        grid = np.linspace(np.log(first), np.log(last), _TIME_POINTS)
        mass = _first_passage(np.exp(grid), v, w) + grid
        cells = np.exp(mass - mass.max(axis=0)).cumsum(axis=0)
        cell = (cells < rng.random(len(v)) * cells[-1]).sum(axis=0)
        log_time = grid[0] + (cell + rng.random(len(v)) - 0.5) * (grid[1] - grid[0])
        return upper.astype(int), non_decision + np.exp(log_time) * boundary**2

    def expected(self, *arguments: Any) -> Any:
        drift, boundary, _, start = arguments
        pull = 2 * np.clip(np.abs(drift * boundary), 1e-12, None)
        favoured = np.expm1(-pull * np.where(drift >= 0, start, 1 - start)) / np.expm1(-pull)
        upper = np.where(drift >= 0, favoured, 1 - favoured)
        return np.stack([1 - upper, upper])

    def check(self, *values: Any) -> None:
        _require_positive(values[1])
        if (median := np.median(values[1])) > _LONGEST_MEDIAN_S:
            raise InputError(
                f'times must be in seconds, but their median is {median:g}. Write them as "rt / 1000".'
            )

    def chance_nll(self, values: Sequence[Any], n_options: Ints, least_sd: float) -> float:
        return float(np.log(n_options).sum()) + LogNormal().chance_nll(values[1:], n_options, least_sd)


def _mirrored(upper: Any, drift: Any, start: Any) -> tuple[Any, Any]:
    """Reaching the upper boundary is reaching the lower one in the mirror image."""
    return np.where(upper, -drift, drift), np.where(upper, 1 - start, start)


def _first_passage(t: Any, v: Any, w: Any) -> Any:
    """The log density of reaching 0 before 1 at time t, from w, under drift v (Navarro and Fuss, 2009).

    Four terms of the series for short times, or of that for long ones, are exact to 1e-11.
    """
    short = w + sum((w + k) * np.exp(-k * (k + 2 * w) / (2 * t)) for k in (-4, -2, 2))
    long = sum(k * np.sin(k * np.pi * w) * np.exp((1 - k * k) * np.pi**2 / 2 * t) for k in (1, 2, 3, 4))
    early = t < 0.25
    series = np.where(early, short / (_ROOT_TWO_PI * t * np.sqrt(t)), np.pi * long)
    return np.log(series) - np.where(early, w**2 / t, np.pi**2 * t) / 2 - v * w - v**2 * t / 2

"""Estimates of each person's parameters: by maximum likelihood, under priors, or taken as given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from trialwise.arrays import Bools, Floats, Ints
from trialwise.behaviour.fitting.likelihood import Likelihood
from trialwise.behaviour.fitting.search import (
    LOOSE,
    Objective,
    curvature,
    is_interior,
    minimise,
    spread_starts,
)
from trialwise.behaviour.inputs.history import History, chance_nll
from trialwise.behaviour.models.base import Model
from trialwise.behaviour.models.parameters import map_columns

LOGIT_RANGE = 24.0
"""Under a prior, the search runs over the logit of the unit coordinates, from -12 to 12."""

# Curvature below this, in unit coordinates, is rounding noise.
_FLAT = 1e-3
# An estimate rests on its prior when the data leave this much of the prior's variance.
_ON_PRIOR = 0.9
# People and agents get the same search, so an optimum that it misses costs their comparison only power.
_EVIDENCE_STARTS = 3
_STEP, _STEEPEST = 1e-5, 200
# The others then make a parameter's standard error a hundred times as large as it would be without them.
_INFLATION = 1e4


@dataclass(frozen=True)
class Estimate:
    """One person's parameters. Each list follows the order of `model.fitted`."""

    values: list[float]
    errors: list[float]
    """Standard errors; NaN on a bound, or where the likelihood is flat."""
    nll: float
    converged: bool
    on_bound: list[bool]
    on_prior: list[bool]


@dataclass(frozen=True)
class PersonFit:
    """A maximum-likelihood fit, with what model comparison needs."""

    estimate: Estimate
    idle: list[bool]
    """Parameters that have no effect on this person's trials. They are not estimated, and not counted."""
    n_trials: int
    chance_nll: float
    log_evidence: float

    @property
    def n_parameters(self) -> int:
        return self.idle.count(False)

    @property
    def aic(self) -> float:
        return 2 * self.estimate.nll + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        return 2 * self.estimate.nll + self.n_parameters * float(np.log(max(self.n_trials, 1)))


def fit_likelihood(
    model: Model, histories: Sequence[History], starts: int = 20, seed: int = 0
) -> list[PersonFit]:
    """Fit each history by maximum likelihood. No result depends on the other histories."""
    likelihood = Likelihood(model, histories)
    idle = find_idle(likelihood)

    def objective(unit: Floats, people: Ints) -> Floats:
        return likelihood(map_columns(model.fitted, "from_unit", unit), people)

    spread = np.tile(spread_starts(starts, len(model.fitted), seed), (len(histories), 1, 1))
    found = minimise(objective, spread)
    unit = np.where(idle, 0.5, found.points)
    errors = np.sqrt(_variances(curvature(objective, unit))) * map_columns(model.fitted, "slope", unit)
    values = map_columns(model.fitted, "from_unit", unit)
    estimates = _estimates(likelihood, values, errors, found.converged, np.zeros_like(idle))
    evidence = _log_evidence(likelihood, np.stack([to_logit(unit), np.full(unit.shape, 0.5)], axis=1), idle)
    return [
        PersonFit(
            estimate, unused.tolist(), int(history.scored.sum()), chance_nll(model, history), float(value)
        )
        for estimate, unused, history, value in zip(estimates, idle, histories, evidence, strict=True)
    ]


def fit_posterior(
    model: Model, histories: Sequence[History], fits: Sequence[PersonFit], starts: int = 20, seed: int = 0
) -> list[Estimate]:
    """Find each person's posterior mode under the parameters' priors, given their `fit_likelihood`."""
    likelihood = Likelihood(model, histories)

    def penalty(points: Floats, people: Ints) -> Floats:
        return np.asarray(-map_columns(model.fitted, "log_prior", natural(model, points)).sum(axis=1))

    spread = np.tile(to_logit(spread_starts(starts, len(model.fitted), seed)), (len(histories), 1, 1))
    objective = penalised(likelihood, penalty)
    found = minimise(objective, np.concatenate([likeliest(model, fits)[:, None], spread], axis=1))
    return posterior_estimates(likelihood, penalty, found.points, found.converged)


def quick_evidence(model: Model, histories: Sequence[History], seed: int = 0) -> list[float]:
    """Return each history's log evidence from a few starts, without a maximum-likelihood fit."""
    likelihood = Likelihood(model, histories)
    spread = spread_starts(_EVIDENCE_STARTS, len(model.fitted), seed)
    starts = np.tile(to_logit(spread), (len(histories), 1, 1))
    return list(map(float, _log_evidence(likelihood, starts, find_idle(likelihood))))


def score_parameters(model: Model, histories: Sequence[History], values: Floats) -> list[Estimate]:
    """Take `values`, one row per history, as the estimates."""
    errors, never = np.full(values.shape, np.nan), np.zeros(values.shape, dtype=bool)
    return _estimates(Likelihood(model, histories), values, errors, np.ones(len(values), dtype=bool), never)


def to_logit(unit: Floats) -> Floats:
    """Map unit coordinates to those searched under a prior, away from the flat far ends."""
    return np.asarray(special.logit(np.clip(unit, 0.02, 0.98)) / LOGIT_RANGE + 0.5)


def _to_unit(points: Floats) -> Floats:
    return np.asarray(special.expit((points - 0.5) * LOGIT_RANGE))


def natural(model: Model, points: Floats) -> Floats:
    """Map the coordinates searched under a prior to parameter values."""
    return map_columns(model.fitted, "from_unit", _to_unit(points))


def _logit_slope(model: Model, points: Floats) -> Floats:
    unit = _to_unit(points)
    return map_columns(model.fitted, "slope", unit) * unit * (1 - unit) * LOGIT_RANGE


def likeliest(model: Model, fits: Sequence[PersonFit]) -> Floats:
    """Return the maximum-likelihood estimates as starts for a search under a prior."""
    return to_logit(map_columns(model.fitted, "to_unit", np.array([fit.estimate.values for fit in fits])))


def penalised(likelihood: Likelihood, penalty: Objective) -> Objective:
    """Add a negative log prior to the negative log-likelihood."""
    return lambda points, people: (
        likelihood(natural(likelihood.model, points), people) + penalty(points, people)
    )


def posterior_estimates(
    likelihood: Likelihood, penalty: Objective, points: Floats, converged: Bools
) -> list[Estimate]:
    """Describe posterior modes, with the posterior's SDs as standard errors."""
    variances = _variances(curvature(penalised(likelihood, penalty), points))
    on_prior = variances * np.diagonal(curvature(penalty, points), axis1=1, axis2=2) > _ON_PRIOR
    errors = np.sqrt(variances) * _logit_slope(likelihood.model, points)
    return _estimates(likelihood, natural(likelihood.model, points), errors, converged, on_prior)


def _estimates(
    likelihood: Likelihood, values: Floats, errors: Floats, converged: Bools, on_prior: Bools
) -> list[Estimate]:
    unit = map_columns(likelihood.model.fitted, "to_unit", values)
    nll = likelihood(values, np.arange(len(values)))
    columns = (values, errors, nll, converged, ~is_interior(unit), on_prior)
    return [Estimate(*fields) for fields in zip(*(column.tolist() for column in columns), strict=True)]


def _variances(hessians: Floats) -> Floats:
    """Invert each Hessian over the coordinates along which it curves."""
    variances = np.full(hessians.shape[:2], np.nan)
    for row, hessian in zip(variances, hessians, strict=True):
        curved = np.diag(hessian) > _FLAT
        sizes, axes = np.linalg.eigh(hessian[np.ix_(curved, curved)])
        flat = sizes <= _FLAT
        spread = (axes[:, ~flat] ** 2 / sizes[~flat]).sum(axis=1)
        row[curved] = np.where((axes[:, flat] ** 2).sum(axis=1) > 1e-4, np.nan, spread)
    return variances


def find_idle(likelihood: Likelihood) -> Bools:
    """Find the parameters whose change leaves a person's likelihood exactly as it is, at two places."""
    n, size = likelihood.n_people, len(likelihood.model.fitted)
    probes = np.array([0.31, 0.57])[:, None, None] + 0.37 * np.vstack([np.zeros(size), np.eye(size)])
    values = map_columns(likelihood.model.fitted, "from_unit", np.concatenate(list(probes) * n))
    nll = likelihood(values, np.repeat(np.arange(n), 2 * (size + 1))).reshape(n, 2, size + 1)
    return np.asarray(((nll[..., 1:] == nll[..., :1]) & np.isfinite(nll[..., :1])).all(axis=1))


def _log_evidence(likelihood: Likelihood, starts: Floats, idle: Bools) -> Floats:
    """Laplace's approximation, in the logit coordinates, where the posterior has no edge."""
    model = likelihood.model
    shares = [item.prior_share(item.high) - item.prior_share(item.low) for item in model.fitted.values()]

    def penalty(points: Floats, people: Ints) -> Floats:
        density = map_columns(model.fitted, "log_prior", natural(model, points))
        density += np.log(_logit_slope(model, points) / shares)
        # An idle parameter must integrate to exactly 1, which a normal density does under this rule.
        normal = np.log(LOGIT_RANGE / np.sqrt(2 * np.pi)) - 0.5 * ((points - 0.5) * LOGIT_RANGE) ** 2
        return np.asarray(-np.where(idle[people], normal, density).sum(axis=1))

    objective = penalised(likelihood, penalty)
    found = minimise(objective, starts, LOOSE)
    # No posterior is wider than the range searched.
    sizes = np.maximum(np.linalg.eigvalsh(curvature(objective, found.points)), 2 * np.pi)
    return np.asarray(-found.values - 0.5 * np.log(sizes / (2 * np.pi)).sum(axis=1))


def find_confounded(likelihood: Likelihood, values: Floats) -> Bools:
    """Mark each parameter whose effect on the likelihood of every trial can be made by the others instead.

    This is measured halfway from the estimates to the centre of the bounds. At an estimate itself, a rate of
    0 or a perfect fit would tie parameters that the design does separate.
    """
    fitted, (n, size) = likelihood.model.fitted, values.shape
    if size < 2:
        return np.zeros(values.shape, dtype=bool)
    unit = (map_columns(fitted, "to_unit", values) + 0.5) / 2
    points = unit[:, None] + _STEP * np.vstack([np.eye(size), -np.eye(size)])
    around = map_columns(fitted, "from_unit", points.reshape(-1, size))
    terms = likelihood.terms(around, np.repeat(np.arange(n), 2 * size)).reshape(-1, n, 2, size)
    terms[:, ~np.isfinite(terms).all(axis=(0, 2, 3))] = 0
    slopes = (terms[:, :, 0] - terms[:, :, 1]).transpose(1, 2, 0)
    # One trial at a wall, such as a time below the non-decision time, must not outweigh all the others.
    slopes /= np.maximum(np.abs(slopes).max(axis=1, keepdims=True) / (_STEEPEST * _STEP), 1)
    lengths = np.linalg.norm(slopes, axis=2, keepdims=True)
    slopes = slopes / np.where(lengths > 0, lengths, 1)
    inflation = np.linalg.inv(slopes @ slopes.mT + np.eye(size) / _INFLATION**2.5).diagonal(axis1=1, axis2=2)
    return np.asarray((inflation > _INFLATION) & (lengths[..., 0] > 0))

"""Empirical Bayes: a normal prior over people, learnt by expectation-maximisation (Huys et al., 2011)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialwise.arrays import Floats, Ints
from trialwise.behaviour.fitting.estimators import (
    LOGIT_RANGE,
    Estimate,
    PersonFit,
    likeliest,
    natural,
    penalised,
    posterior_estimates,
)
from trialwise.behaviour.fitting.likelihood import Likelihood
from trialwise.behaviour.fitting.search import LOOSE, curvature, minimise
from trialwise.behaviour.inputs.history import History
from trialwise.behaviour.models.base import Model, without_level
from trialwise.errors import InputError
from trialwise.glm.linear import orthonormal_basis

MIN_PEOPLE = 5
_MAX_ROUNDS = 40
_FULL_STEPS = 6
_UPDATES_PER_ROUND = 8
# In logit units. The hyperprior weighs as one person; it keeps the mean finite and the variance above 0.
_TOLERANCE = 0.02
_HYPER_MEAN_SD = 5.0
_HYPER_VARIANCE = 1.0


@dataclass(frozen=True, eq=False)
class Population:
    """The learnt prior, as parameter values in the order of `model.fitted`."""

    median: list[float]
    low: list[float]
    """The central 95% of people lie between `low` and `high`."""
    high: list[float]
    converged: bool
    modes: Floats
    """With `covariances`, the normal approximation to each history's posterior, in logits."""
    covariances: Floats


@dataclass(frozen=True)
class _Normal:
    mean: Floats
    """A row for each history."""
    variance: Floats

    def penalty(self, points: Floats, people: Ints) -> Floats:
        return np.asarray(0.5 * ((_logits(points) - self.mean[people]) ** 2 / self.variance).sum(axis=1))


def _logits(points: Floats) -> Floats:
    return (points - 0.5) * LOGIT_RANGE


def to_points(logits: Floats) -> Floats:
    """Map logits to the coordinates that are searched under a prior."""
    return np.clip(logits / LOGIT_RANGE + 0.5, 0, 1)


def fit_hierarchical(
    model: Model, histories: Sequence[History], fits: Sequence[PersonFit], design: Floats | None = None
) -> tuple[list[Estimate], Population]:
    """Return each history's posterior mode under a prior learnt from all of them, given `fit_likelihood`.

    The prior's mean is the same for all, or follows the columns of `design`, which has a row per history.
    """
    if (n := len(histories)) < MIN_PEOPLE:
        raise InputError(
            f"a hierarchical fit needs {MIN_PEOPLE} people or more, and there are {n}. "
            'Include more people, or set fit = "map".'
        )
    likelihood = Likelihood(model, histories)
    basis = orthonormal_basis(np.ones((n, 1)) if design is None else design)
    points = first = likeliest(model, fits)
    # A parameter that varies between levels has one prior for all of them: a prior per level would shrink
    # people towards the differences that are to be tested.
    names = np.array([without_level(name) for name in model.fitted])
    same = names[:, None] == names
    pooling = same / same.sum(axis=1, keepdims=True)
    prior = _Normal(
        basis @ (basis.T @ _logits(first)) @ pooling, pooling @ _logits(first).var(axis=0) + _HYPER_VARIANCE
    )
    thorough, known = True, None
    for round_ in range(1, _MAX_ROUNDS + 1):
        objective = penalised(likelihood, prior.penalty)
        # Modes move little from round to round, so others are looked for only at first and at the end.
        starts = [points, to_points(prior.mean), *[first] * (round_ > 1)] if thorough else [points]
        found = minimise(objective, np.stack(starts, axis=1), LOOSE, known)
        points, modes = found.points, _logits(found.points)
        hessians = curvature(objective, points) / LOGIT_RANGE**2
        sizes, axes = np.linalg.eigh(hessians - np.diag(1 / prior.variance))
        information = (axes * np.maximum(sizes, 0)[:, None, :]) @ axes.mT
        target = _update(prior, modes, information, basis, pooling)
        changes = np.vstack([target.mean - prior.mean, np.sqrt(target.variance) - np.sqrt(prior.variance)])
        converged = bool(np.abs(changes).max(initial=0) < _TOLERANCE)
        if (converged and thorough) or round_ == _MAX_ROUNDS:
            break
        thorough = np.abs(changes).max(initial=0) < 2 * _TOLERANCE
        # A person who flips between two modes makes full steps cycle, so later steps are shorter.
        share, mean, variance = min(1, _FULL_STEPS / round_), prior.mean, prior.variance
        prior = _Normal(mean + share * (target.mean - mean), variance + share * (target.variance - variance))
        known = (information + np.diag(1 / prior.variance)) * LOGIT_RANGE**2
    spread = np.sqrt(prior.variance + prior.mean.var(axis=0))
    quantiles = to_points(prior.mean.mean(axis=0) + np.array([[0], [-1.96], [1.96]]) * spread)
    median, low, high = natural(model, quantiles).tolist()
    estimates = posterior_estimates(likelihood, prior.penalty, points, found.converged)
    covariances = np.linalg.inv(information + np.diag(1 / prior.variance))
    return estimates, Population(median, low, high, converged, modes, covariances)


def _update(prior: _Normal, modes: Floats, information: Floats, basis: Floats, pooling: Floats) -> _Normal:
    """Take several EM steps on the likelihoods' quadratic approximations, which need no pass over trials."""
    n = len(modes)
    pull = (information @ modes[..., None])[..., 0] + (modes - prior.mean) / prior.variance
    for _ in range(_UPDATES_PER_ROUND):
        covariances = np.linalg.inv(information + np.diag(1 / prior.variance))
        means = (covariances @ (pull + prior.mean / prior.variance)[..., None])[..., 0]
        mean = basis @ (basis.T @ means) @ pooling * n / (n + prior.variance / _HYPER_MEAN_SD**2)
        scatter = ((means - mean) ** 2 + np.diagonal(covariances, axis1=1, axis2=2)).sum(axis=0)
        prior = _Normal(mean, (pooling @ scatter + _HYPER_VARIANCE) / (n + 1))
    return prior

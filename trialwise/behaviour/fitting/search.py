"""Minimises many small bounded problems in step, by quasi-Newton steps within a trust region.

SciPy's optimisers take one problem at a time, and would spend most of their time in Python. Here each
iteration costs one batched call of the objective, and every problem follows its own path.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from trialwise.arrays import Bools, Floats, Ints

Objective = Callable[[Floats, Ints], Floats]
"""Takes points of shape (n, parameters) in the unit cube, and the problem that each belongs to."""

_MAX_ITERATIONS = 300
_FIRST_RADIUS = 0.15
_SMALLEST_RADIUS = 1e-8
_GRADIENT_STEP = 2e-8
# A start has converged when its next step promises less than the tolerance, and no free slope is more than
# this many times as large. The second test keeps an overestimated curvature from ending a search.
_SLOPE_PER_GAIN = 1e5
TIGHT, LOOSE = 1e-8, 1e-6
CURVATURE_STEP = 1e-4


@dataclass(frozen=True)
class Minima:
    """The best point found for each problem."""

    points: Floats
    values: Floats
    converged: Bools


def spread_starts(n: int, n_parameters: int, seed: int) -> Floats:
    """Return the cube's centre and a Latin hypercube around it. Everyone gets the same starts."""
    rng = np.random.default_rng(seed)
    strata = rng.permuted(np.tile(np.arange(n - 1), (n_parameters, 1)), axis=1).T
    return np.vstack([np.full((1, n_parameters), 0.5), (strata + 0.5) / max(n - 1, 1)])


def minimise(
    objective: Objective, starts: Floats, tolerance: float = TIGHT, known: Floats | None = None
) -> Minima:
    """Search the unit cube from `starts`, of shape (problems, starts, parameters).

    Where the Hessian at each problem's first start is roughly `known`, that start needs only a few steps.
    """
    n_problems, n_starts, size = starts.shape
    problems = np.repeat(np.arange(n_problems), n_starts)
    x = starts.reshape(len(problems), size).copy()
    f, g = _value_and_gradient(objective, x, problems)
    hessian = np.eye(size) * (1 + np.linalg.norm(g, axis=1) / _FIRST_RADIUS)[:, None, None]
    if known is not None:
        hessian[::n_starts] = known
    radius = np.full(len(x), _FIRST_RADIUS)
    live = np.flatnonzero(np.isfinite(f) & (size > 0))
    for _ in range(_MAX_ITERATIONS):
        here, slope, reach = x[live], g[live], radius[live, None]
        step = _box_step(hessian[live], slope, np.maximum(-here, -reach), np.minimum(1 - here, reach))
        promised = -((slope + 0.5 * np.vecdot(hessian[live], step[:, None])) * step).sum(axis=1)
        free_slope = np.abs(np.clip(here - slope, 0, 1) - here).max(axis=1, initial=0)
        going = (promised > tolerance) | (free_slope > _SLOPE_PER_GAIN * tolerance)
        going &= radius[live] > _SMALLEST_RADIUS
        live, step, promised = live[going], step[going], promised[going]
        if not live.size:
            break
        trial = np.clip(x[live] + step, 0, 1)
        new_f, new_g = _value_and_gradient(objective, trial, problems[live])
        finite = np.isfinite(new_f)
        hessian[live[finite]] = _bfgs(hessian[live[finite]], step[finite], (new_g - g[live])[finite])
        gain, length = f[live] - new_f, np.abs(step).max(axis=1)
        wider = np.where(gain > 0.6 * promised, np.maximum(radius[live], 2 * length), radius[live])
        radius[live] = np.where(gain > 0.1 * np.maximum(promised, 0), wider, length / 3)
        better = gain > 0
        x[live[better]], f[live[better]], g[live[better]] = trial[better], new_f[better], new_g[better]
    # Among starts that reach one optimum, report one that finished.
    unfinished = np.isin(np.arange(len(x)), live)
    best = (f + 10 * tolerance * unfinished).reshape(n_problems, n_starts).argmin(axis=1)
    best += n_starts * np.arange(n_problems)
    return Minima(x[best], f[best], ~unfinished[best] & np.isfinite(f[best]))


def _value_and_gradient(objective: Objective, x: Floats, problems: Ints) -> tuple[Floats, Floats]:
    n, size = x.shape
    steps = np.where(x > 0.5, -_GRADIENT_STEP, _GRADIENT_STEP)
    points = x[:, None, :] + np.vstack([np.zeros(size), np.eye(size)]) * steps[:, None, :]
    flat = points.reshape(n * (size + 1), size)
    values = objective(flat, np.repeat(problems, size + 1)).reshape(n, size + 1)
    finite = np.isfinite(values).all(axis=1)
    values[~finite] = 0
    return np.where(finite, values[:, 0], np.inf), (values[:, 1:] - values[:, :1]) / steps


def _box_step(hessian: Floats, gradient: Floats, low: Floats, high: Floats) -> Floats:
    """Descend the quadratic model within a box: head for its minimum, and slide along each wall met."""
    step = np.zeros_like(gradient)
    free = ~(((low == 0) & (gradient > 0)) | ((high == 0) & (gradient < 0)))
    todo, identity = np.arange(len(step)), np.eye(step.shape[1])
    while todo.size:
        mask = free[todo]
        reduced = np.where(mask[:, :, None] & mask[:, None, :], hessian[todo], identity)
        slope = (gradient[todo] + np.vecdot(hessian[todo], step[todo, None])) * mask
        direction = -np.linalg.solve(reduced, slope[..., None])[..., 0]
        wall = np.where(direction > 0, high[todo], low[todo])
        room = np.full(direction.shape, np.inf)
        with np.errstate(over="ignore"):
            np.divide(wall - step[todo], direction, out=room, where=mask & (direction != 0))
        share = room.min(axis=1, initial=1)
        met = room <= share[:, None]
        step[todo] = np.where(met, wall, step[todo] + share[:, None] * direction)
        free[todo] &= ~met
        todo = todo[share < 1]
    return step


def _bfgs(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """Update the Hessians with Powell's damping, which keeps them positive definite."""
    expected = np.vecdot(hessian, step[:, None])
    modelled = np.maximum((step * expected).sum(axis=1), 1e-300)
    measured = (step * change).sum(axis=1)
    weight = 0.8 * modelled / np.maximum(modelled - measured, 0.8 * modelled)
    change = weight[:, None] * change + (1 - weight[:, None]) * expected
    measured = np.maximum((step * change).sum(axis=1), 1e-300)
    hessian = hessian + change[:, :, None] * change[:, None, :] / measured[:, None, None]
    hessian -= expected[:, :, None] * expected[:, None, :] / modelled[:, None, None]
    # Along a flat ridge, rounding would otherwise make the matrix singular.
    ridge = 1e-13 * np.abs(hessian).max(axis=(1, 2), initial=1)
    return np.asarray(hessian + ridge[:, None, None] * np.eye(step.shape[1]))


def is_interior(points: Floats) -> Bools:
    """Whether each coordinate is far enough from the walls for `curvature` to measure it."""
    return (points >= CURVATURE_STEP) & (points <= 1 - CURVATURE_STEP)


def curvature(objective: Objective, points: Floats) -> Floats:
    """Return each problem's Hessian by central differences, with zeros for coordinates on a wall."""
    n, size = points.shape
    pairs = list(combinations(range(size), 2))
    axes = np.eye(size)
    offsets = np.vstack([np.zeros(size), axes, *(axes[i] + axes[j] for i, j in pairs)])
    shifts = CURVATURE_STEP * is_interior(points)[:, None, :] * np.vstack([offsets, -offsets[1:]])
    around = (points[:, None, :] + shifts).reshape(n * shifts.shape[1], size)
    values = objective(around, np.repeat(np.arange(n), shifts.shape[1])).reshape(n, -1)
    values[~np.isfinite(values).all(axis=1)] = 0
    along = (values[:, 1 : len(offsets)] + values[:, len(offsets) :] - 2 * values[:, :1]) / CURVATURE_STEP**2
    hessian = along[:, :size, None] * axes
    for column, (i, j) in enumerate(pairs, start=size):
        hessian[:, i, j] = hessian[:, j, i] = (along[:, column] - along[:, i] - along[:, j]) / 2
    return np.asarray(hessian)

"""One run's autoregressive noise: each voxel's own, and that of classes of voxels for whitening.

Whitening a voxel by its own noisy estimate would cost precision and understate the variance. So voxels are
whitened by their class's process, and each voxel's own process gives the variance of what that estimates.
"""

import math
from dataclasses import dataclass

import numpy as np

from trialwise.arrays import Floats, Ints
from trialwise.glm.first_level.autoregression import Whitener, partial_autocorrelations, spectrum
from trialwise.glm.first_level.model import RunNoise
from trialwise.glm.first_level.residuals import RunSeries
from trialwise.glm.first_level.spectra import BiasCorrection, FrequencyGrid, expected_lag_products

_MEMORY_S = 9.0
_HIGHEST_ORDER = 32
_DF_PER_LAG = 12
# The least share of the residual variance that whitening assumes at any frequency.
_FLOOR = 0.02
# A partial autocorrelation counts fully once its square over its sampling variance is well past this.
_CHANCE = 10
# After smoothing, about this many voxels make one independent series.
_VOXELS_PER_SERIES = 200
# Lag-1 autocorrelations at which classes part, evenly spaced in Fisher's z.
_CLASS_EDGES = np.tanh(np.arange(-0.375, 1.5, 0.25))


def autoregressive_order(tr: float, df: int) -> int:
    """Return the order that spans 9 s, or what `df` residual degrees of freedom can support.

    >>> autoregressive_order(2.0, 200), autoregressive_order(0.7, 400), autoregressive_order(0.7, 60)
    (5, 13, 5)
    """
    return max(1, min(math.ceil(_MEMORY_S / tr), df // _DF_PER_LAG, _HIGHEST_ORDER))


@dataclass(frozen=True, eq=False)
class VoxelNoise:
    """The noise of a run's voxels, as the residuals of one design show it."""

    residual_ss: Floats
    """0 at a voxel that was left out."""
    correlations: Floats
    """Of the residuals, (order + 1, voxels)."""
    classes: Ints
    """Each voxel's class."""
    class_spectra: Floats
    """(classes, frequencies), for a residual sum of squares of 1."""
    correction: BiasCorrection
    whitener: Whitener
    expectation: Floats
    grid: FrequencyGrid
    summary: RunNoise

    def covariances(self, power: Floats) -> Floats:
        """Sum each voxel's own spectrum, weighted by its class's `power` (classes, rows, frequencies)."""
        # A last row gives the residual sum of squares that a spectrum would leave, and so its scale.
        weights = np.concatenate([power, np.tile(self.expectation[0], (len(power), 1, 1))], axis=1)
        result = np.empty((power.shape[1], len(self.classes)), dtype=self.correlations.dtype)
        for index, of_class in enumerate(weights):
            members = np.flatnonzero(self.classes == index)
            own = self.correction.apply(index, self.correlations.take(members, axis=1))
            sums = spectrum(own, self.grid.waves, of_class)
            result[:, members] = sums[:-1] / sums[-1]
        return np.multiply(result, self.residual_ss, dtype=np.float64)

    def calibration(self, power: Floats, variances: Floats) -> Floats:
        """Return factors (rows, classes) that give voxels' own `variances` the mean of their class's.

        A steep spectrum fitted to one short series stays a little too flat. That of a whole class does not.
        """
        live = self.residual_ss > 0
        relative = variances / np.where(live, self.residual_ss, 1)
        totals = np.stack([np.bincount(self.classes, row, len(power)) for row in relative])
        sizes = np.bincount(self.classes, live, len(power))
        expected = sizes * np.vecdot(power, self.class_spectra[:, None]).T
        return np.asarray(np.divide(expected, totals, out=np.ones(totals.shape), where=totals > 0))


def estimate_noise(
    basis: Floats, series: RunSeries, tr: float, *, autoregressive: bool, nuisance: Floats | None = None
) -> VoxelNoise:
    """Estimate the noise round the orthonormal `basis`, of which `nuisance` is a part, white or not."""
    n_volumes, df = len(basis), len(basis) - basis.shape[1]
    order = autoregressive_order(tr, df) if autoregressive else 0
    products = series.residual_products(basis, max(order, 1), nuisance)

    # A voxel that was left out is all zeros. It has no say in any class.
    live = products[0] > 0
    correlations = products / np.where(live, products[0], 1)
    edges = _CLASS_EDGES if order else np.empty(0)
    bins = (correlations[1] > edges[:, None]).sum(axis=0, dtype=np.uint8)
    # The bins that hold a live voxel are numbered in order.
    classes = (np.cumsum(np.bincount(bins, live) > 0) - 1).take(bins) * live
    lag_one = float(correlations[1, live].mean()) if live.any() else math.nan
    correlations = correlations[: order + 1]
    pooled = np.stack([np.bincount(classes, lag, minlength=1) for lag in correlations], dtype=np.float64)
    correlations[0] = 1
    sizes = pooled[0] = np.maximum(pooled[0], 1)

    grid = FrequencyGrid.of_run(n_volumes, tr, order)
    expectation = expected_lag_products(basis, grid)
    correction = BiasCorrection.around(pooled, expectation, grid)
    spectra = spectrum(correction.partial, grid.waves)
    spectra /= expectation[0] @ spectra
    whitener = Whitener(_cautious(spectra, grid, df, sizes), n_volumes)
    summary = RunNoise(df, lag_one, order or None)
    return VoxelNoise(
        products[0], correlations, classes, spectra.T, correction, whitener, expectation, grid, summary
    )


def _cautious(spectra: Floats, grid: FrequencyGrid, df: int, sizes: Floats) -> Floats:
    """Return the processes to whiten by. They need only be near the truth, and must not chase chance.

    A floor keeps whitening from amplifying a band that the data were filtered to lack. A class may be one
    voxel, so partial autocorrelations that a class of its size could show by chance are damped.
    """
    floored = spectra + _FLOOR / df
    partial = partial_autocorrelations((grid.waves[0].T * grid.shares.sum(axis=0)) @ floored)
    evidence = partial**2 * df * (1 + sizes / _VOXELS_PER_SERIES) / _CHANCE
    return np.asarray(-partial * np.expm1(-(evidence**2)))


def apply_by_class(operators: Floats, classes: Ints, series: Floats) -> Floats:
    """Multiply each voxel's series by its class's matrix in `operators` (classes, rows, volumes)."""
    from trialwise.glm.first_level.loops import products_by_class  # this loads numba

    operators = np.ascontiguousarray(operators, series.dtype)
    return np.asarray(products_by_class(operators, classes, np.ascontiguousarray(series)))

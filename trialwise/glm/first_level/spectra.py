"""A voxel's noise spectrum, estimated from residuals without the bias that a design leaves in them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from trialwise.arrays import Floats
from trialwise.glm.first_level.autoregression import (
    MAX_PARTIAL,
    partial_autocorrelations,
    shift_both_ways,
    spectrum,
)

# Spectra are held at frequencies 1/256 Hz apart, or closer where that would give too few.
_GRID_S = 128.0
_FEWEST_STEPS = 48
# Five passes remove the bias. Many more would chase power into the band that the high-pass filter hides.
_CORRECTIONS = 5
_STEP = 0.01


@dataclass(frozen=True)
class FrequencyGrid:
    """Even steps from 0 to the Nyquist frequency, between which a spectrum is taken to be linear."""

    waves: Floats
    """The cosine and the sine of frequency x lag: (2, frequencies, lags)."""
    length: int
    """Of the Fourier transforms; enough that no product of two series of the run wraps round."""
    shares: Floats
    """What each frequency of those transforms adds to a mean held on the grid: (transform, frequencies)."""

    @classmethod
    def of_run(cls, n_volumes: int, tr: float, order: int) -> "FrequencyGrid":
        half = fft.next_fast_len(n_volumes, real=True)
        steps = min(half, max(_FEWEST_STEPS, round(_GRID_S / tr)))
        places = np.linspace(0, steps, half + 1)
        shares = np.maximum(1 - np.abs(places[:, None] - np.arange(steps + 1)), 0) / half
        shares[[0, -1]] /= 2
        phases = np.outer(np.linspace(0, np.pi, steps + 1), np.arange(order + 1))
        return cls(np.stack([np.cos(phases), np.sin(phases)]), 2 * half, shares)

    def transform(self, series: Floats) -> NDArray[np.complex128]:
        """Return the Fourier transforms of series that run along the last axis."""
        return np.asarray(fft.rfft(series, self.length))


def expected_lag_products(basis: Floats, grid: FrequencyGrid) -> Floats:
    """Return the matrix (lags, frequencies) from a noise spectrum to the residuals' expected lag products.

    With R = I - QQ' and S the symmetric shift by one lag, its entries are e*RSRe for waves e. Expanding R
    leaves only transforms of the few columns Q.
    """
    columns = np.ascontiguousarray(basis.T)
    n_volumes, waves = len(basis), grid.transform(columns)
    frequencies = np.linspace(0, np.pi, len(grid.shares))
    rows = []
    for lag in range(grid.waves.shape[2]):
        shifted = shift_both_ways(columns, lag)
        removed = grid.transform(2 * shifted - shifted @ basis @ columns)
        rows.append((n_volumes - lag) * np.cos(lag * frequencies) - np.vecdot(waves.T, removed.T).real)
    return np.asarray(np.stack(rows) @ grid.shares)


@dataclass(frozen=True, eq=False)
class BiasCorrection:
    """From the Yule-Walker fit of residuals to the process behind them, as a linear map round each class.

    Both are partial autocorrelations in Fisher's z, so that whatever comes out is stationary.
    """

    partial: Floats
    """Each class's corrected process, (order, classes)."""
    slopes: Floats
    """(classes, order, order)."""
    offsets: Floats
    """(classes, order, 1)."""

    @classmethod
    def around(cls, correlations: Floats, expectation: Floats, grid: FrequencyGrid) -> "BiasCorrection":
        """Solve for each class's residual autocorrelations (lags, classes), and a step away in each lag."""
        centres = np.arctanh(partial_autocorrelations(correlations))
        order, n_classes = centres.shape
        observed = centres[:, :, None] + _STEP * np.eye(order, order + 1, 1)[:, None]
        corrected = _invert_bias(observed.reshape(order, n_classes * (order + 1)), expectation, grid)
        corrected = corrected.reshape(observed.shape).swapaxes(0, 1)
        slopes = (corrected[..., 1:] - corrected[..., :1]) / _STEP
        return cls(_bounded(corrected[..., 0].T), slopes, corrected[..., :1] - slopes @ centres.T[..., None])

    def apply(self, index: int, correlations: Floats) -> Floats:
        """Return the processes of voxels of one class, given their residual autocorrelations."""
        slopes, offsets = (each[index].astype(correlations.dtype) for each in (self.slopes, self.offsets))
        return _bounded(slopes @ np.arctanh(partial_autocorrelations(correlations)) + offsets)


def _invert_bias(observed: Floats, expectation: Floats, grid: FrequencyGrid) -> Floats:
    """Move each process by the gap between the observed fit and the fit that its residuals would give.

    Unlike a linear correction of a few autocovariances, this allows for the process's long tail.
    """
    position = observed.copy()
    for _ in range(_CORRECTIONS if len(observed) else 0):
        expected = partial_autocorrelations(spectrum(_bounded(position), grid.waves, expectation))
        position += observed - np.arctanh(expected)
    return position


def _bounded(position: Floats) -> Floats:
    return np.asarray(np.tanh(position).clip(-MAX_PARTIAL, MAX_PARTIAL))


def variance_df(power: Floats, spectra: Floats, residual_share: Floats, grid: FrequencyGrid) -> Floats:
    """Return the degrees of freedom (classes, estimates) of variances taken from a fitted autoregression.

    A variance is the sum over frequencies of an estimator's `power` (classes, estimates, frequencies) times
    the `spectra` (classes, frequencies). Its sampling variance follows by the delta method from the Whittle
    information of the process, to which each frequency adds its `residual_share` of the degrees of freedom.
    """
    tangents = grid.waves[0].T * spectra[:, None, :]
    information = (tangents * residual_share) @ tangents.mT
    weights = power * spectra[:, None, :]
    gradient = tangents @ (weights / weights.sum(axis=-1, keepdims=True)).mT
    return np.asarray(1 / (gradient * (np.linalg.pinv(information, hermitian=True) @ gradient)).sum(axis=1))

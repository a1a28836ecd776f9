"""Low-pass filtered series. Whitening would stress the frequencies that they lack, and so shrink effects."""

import numpy as np
from scipy import fft

from trialwise.arrays import Floats

_SAMPLED_VOXELS = 256
_LEAST_VARIANCE = 1e-76  # the square of the least float32
# The most that a filter leaves in the top quarter of frequencies, as a share of the mean power.
_FILTERED = 0.005
# The band ends on the filter's slope: where it holds this share of the power, but not below these Hz.
_KEPT, _LEAST_HZ = 0.9, 0.06


class SpectralSample:
    """Some voxels of a run's series (volumes, voxels), and their spectra."""

    def __init__(self, series: Floats) -> None:
        live = np.flatnonzero(series[0] != series[-1])
        self._values = series[:, live[:: 1 + len(live) // _SAMPLED_VOXELS]].astype(np.float64)
        self._values -= self._values.mean(axis=0)
        self._spectra = _spectra(self._values)

    def passband(self, basis: Floats, tr: float) -> Floats | None:
        """If the run was filtered, return the matrix that resamples it to as few volumes as the band needs.

        `basis` is orthonormal, and spans the design.
        """
        n, fit = len(basis), basis.T @ self._values
        weights = 1 / np.maximum(np.square(self._values - basis @ fit).mean(axis=0), _LEAST_VARIANCE)
        # Fitting takes responses and drift out of the spectrum, but puts the regressors' high frequencies in.
        left = self._spectra - _spectra(basis) @ fit
        power = np.minimum(np.square(self._spectra) @ weights, np.square(left) @ weights)
        if not power[-n // 4 :].mean() < _FILTERED * power.mean():
            return None
        kept = max(np.count_nonzero(power.cumsum() < _KEPT * power.sum()), int(2 * n * tr * _LEAST_HZ))
        return np.asarray(fft.idct(fft.dct(np.eye(n), axis=0, norm="ortho")[:kept], axis=0, norm="ortho"))


def _spectra(columns: Floats) -> Floats:
    return np.asarray(fft.dct(np.hanning(len(columns))[:, None] * columns, axis=0))

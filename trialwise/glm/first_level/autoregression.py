"""Stationary autoregressive processes, many at a time. Arrays are (lags, processes)."""

import numpy as np

from trialwise.arrays import Floats

# Keeps every process stationary, even that of a series without noise.
MAX_PARTIAL = 0.995


def partial_autocorrelations(autocovariance: Floats) -> Floats:
    """Solve the Yule-Walker equations by Schur's recursion. A process is given by these from here on.

    >>> partial_autocorrelations(np.array([[4.0], [2], [1]])).tolist()
    [[0.5], [0.0]]
    """
    forward, backward = autocovariance[1:], autocovariance[:-1]
    floor = autocovariance[0] * np.finfo(forward.dtype).eps
    partial = np.empty_like(forward)
    for step in partial:
        np.divide(forward[0], np.maximum(backward[0], floor), out=step)
        step.clip(-MAX_PARTIAL, MAX_PARTIAL, out=step)
        forward, backward = forward[1:] - step * backward[1:], backward[:-1] - step * forward[:-1]
    return partial


def error_filter(partial: Floats) -> Floats:
    """Return the taps, the first being 1, that leave of a process only what its past does not predict."""
    taps = np.zeros((len(partial) + 1, partial.shape[1]), dtype=partial.dtype)
    taps[0] = 1
    for order, step in enumerate(partial):
        taps[1 : order + 2] -= step * taps[order::-1]
    return taps


def spectrum(partial: Floats, waves: Floats, weights: Floats | None = None) -> Floats:
    """Return spectra (frequencies, processes) for shocks of variance 1, or `weights` times them.

    `waves` is (2, frequencies, lags): the cosine and the sine of frequency x lag.
    """
    from trialwise.glm.first_level.loops import spectral_sums  # this loads numba

    given = np.eye(waves.shape[1]) if weights is None else weights, waves, error_filter(partial)
    return np.asarray(spectral_sums(*(np.ascontiguousarray(each, partial.dtype) for each in given)))


def shift_both_ways(rows: Floats, lag: int) -> Floats:
    """Return Sx for each row x, where S is the symmetric matrix for which x'Sx is the product at `lag`."""
    length = rows.shape[1]
    shifted = np.zeros(rows.shape)
    shifted[:, lag:] = rows[:, : length - lag]
    shifted[:, : length - lag] += rows[:, lag:]
    return shifted / 2


class Whitener:
    """The exact whitening matrices W of some processes of variance 1 over a run, in banded form."""

    def __init__(self, partial: Floats, n_volumes: int) -> None:
        self._bands = np.zeros((len(partial) + 1, partial.shape[1], n_volumes, 1))
        # An early volume has a short past, and so a filter of lower order.
        for order in range(len(partial) + 1):
            taps = error_filter(partial[:order]) / np.sqrt(np.prod(1 - partial[:order] ** 2, axis=0))
            self._bands[: order + 1, :, order:] = taps[:, :, None, None]

    def apply(self, columns: Floats) -> Floats:
        """Return W x as (processes, volumes, columns), for x of that shape or (volumes, columns)."""
        white = self._bands[0] * columns
        for lag, band in enumerate(self._bands[1:], start=1):
            white[:, lag:] += band[:, lag:] * columns[..., :-lag, :]
        return np.asarray(white)

    def apply_transpose(self, columns: Floats) -> Floats:
        """Return W'x, for x of shape (processes, volumes, columns)."""
        result = self._bands[0] * columns
        for lag, band in enumerate(self._bands[1:], start=1):
            result[:, :-lag] += band[:, lag:] * columns[:, lag:]
        return np.asarray(result)

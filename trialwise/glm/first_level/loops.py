"""The compiled passes over series (volumes, voxels). Their inner loops run along voxels, and so vectorise."""

import numpy as np

from trialwise.arrays import Floats, Ints
from trialwise.compiled import compiled

# So many voxels of a few volumes stay in the processor's first cache.
_STRIP = 512


@compiled(fastmath={"contract"})
def products(rows: Floats, series: Floats, start: int, stop: int) -> Floats:
    """Return `rows @ series[:, start:stop]`. For a few rows, BLAS spends most of its time copying series."""
    sums, last = np.zeros((len(rows), stop - start), series.dtype), len(series) - 1
    weights = np.zeros((len(rows), len(series) + 8), series.dtype)
    for k in range(len(rows)):
        for t in range(len(series)):
            weights[k, t] = rows[k, t]
    for t in range(0, len(series), 8):
        for k in range(len(rows)):
            w = weights[k, t:]
            eight = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]
            for v in range(np.uint64(stop - start)):  # an unsigned index cannot count from the end
                total = sums[k, v]
                for step in range(8):
                    total += eight[step] * series[np.uint64(min(t + step, last)), np.uint64(start) + v]
                sums[k, v] = total
    return sums


@compiled()
def products_by_class(operators: Floats, classes: Ints, series: Floats) -> Floats:
    """Multiply each voxel's series by its class's matrix in `operators` (classes, rows, volumes)."""
    result = np.empty((operators.shape[1], len(classes)), series.dtype)
    for start in range(0, len(classes), _STRIP):
        own, seen = classes[start : start + _STRIP], np.zeros(len(operators), np.bool_)
        # Taking the whole strip for each class in it costs less than sorting the voxels.
        for index in own:
            if not seen[index]:
                seen[index], every = True, products(operators[index], series, start, start + len(own))
                for k in range(len(result)):
                    row = result[k, start:]
                    for v in range(len(own)):
                        if own[v] == index:
                            row[v] = every[k, v]
    return result


@compiled(fastmath={"contract"})
def lag_products(r: Floats, max_lag: int) -> Floats:
    """Return each column's sums of r[t] r[t - lag], for the residuals r."""
    sums = np.zeros((max_lag + 1, r.shape[1]), r.dtype)
    for lag in range(min(max_lag + 1, len(r))):
        total, rest = sums[lag], len(r) - (len(r) - lag) % 4
        for t in range(lag, rest, 4):  # four volumes at once spare most loads and stores of the sums
            a, b, c, d = r[t], r[t + 1], r[t + 2], r[t + 3]
            e, f, g, h = r[t - lag], r[t + 1 - lag], r[t + 2 - lag], r[t + 3 - lag]
            for v in range(len(total)):
                total[v] += a[v] * e[v] + b[v] * f[v] + c[v] * g[v] + d[v] * h[v]
        for t in range(rest, len(r)):
            a, e = r[t], r[t - lag]
            for v in range(len(total)):
                total[v] += a[v] * e[v]
    return sums


@compiled(fastmath={"contract"}, error_model="numpy")
def spectral_sums(weights: Floats, waves: Floats, taps: Floats) -> Floats:
    """Return `weights` (rows, frequencies) times the spectra that the filters `taps` would make flat."""
    sums = np.empty((len(weights), taps.shape[1]), taps.dtype)
    floor = np.finfo(taps.dtype).eps * np.finfo(taps.dtype).eps  # rounding can cancel the gain at a peak
    for start in range(0, taps.shape[1], _STRIP // 2):
        stop = min(start + _STRIP // 2, taps.shape[1])
        power = products(waves[0], taps, start, stop)
        real, imaginary = power.ravel(), products(waves[1], taps, start, stop).ravel()
        for i in range(len(real)):
            real[i] = np.reciprocal(real[i] * real[i] + imaginary[i] * imaginary[i] + floor)
        own = products(weights, power, 0, stop - start)
        for k in range(len(sums)):
            row = sums[k, start:]
            for v in range(stop - start):
                row[v] = own[k, v]
    return sums

"""The compiled loops against plain NumPy and SciPy, at sizes that leave every kind of remainder."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from trialwise.glm.first_level.autoregression import error_filter, spectrum
from trialwise.glm.first_level.noise import apply_by_class
from trialwise.glm.first_level.residuals import residual_lags
from trialwise.glm.first_level.spectra import FrequencyGrid
from trialwise.glm.linear import eliminate
from trialwise.spaces.smoothing import MaskSmoother, Smoother, smoothing_kernel


@pytest.mark.parametrize("seed", range(12))
def test_products_over_volumes_equal_numpy(seed):
    rng = np.random.default_rng(seed)
    n, n_voxels, k, max_lag = 3 + 3 * seed, rng.choice([1, 17, 512, 1100]), seed % 3, rng.integers(7)
    series, basis = rng.normal(size=(n, n_voxels)), np.linalg.qr(rng.normal(size=(n, k)))[0]
    left = series - basis @ (basis.T @ series)
    expected = [(left[lag:] * left[: max(n - lag, 0)]).sum(axis=0) for lag in range(max_lag + 1)]
    assert_allclose(residual_lags(basis, [series], max_lag), expected, atol=1e-12)

    operators, classes = rng.normal(size=(4, k + 1, n)), rng.integers(4, size=n_voxels)
    expected = np.einsum("vkt,tv->kv", operators[classes], series)
    assert_allclose(apply_by_class(operators, classes, series), expected, atol=1e-12)


@pytest.mark.parametrize("order", [0, 1, 7, 8, 13])
def test_spectra_equal_the_fourier_transform_of_the_filter(order):
    partial = np.random.default_rng(order).uniform(-0.5, 0.5, (order, 300))
    waves = FrequencyGrid.of_run(200, 2.0, order).waves
    expected = np.abs(np.fft.rfft(error_filter(partial), 2 * (waves.shape[1] - 1), axis=0)) ** -2
    assert_allclose(spectrum(partial, waves), expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_smoothing_in_any_mask_equals_scipy(seed):
    """Masks have empty planes and thin sides, and kernels may be wider than the box or a single voxel."""
    rng = np.random.default_rng(seed)
    shape, widths = rng.choice([1, 2, 5, 14], 3), rng.choice([0, 0.7, 2, 5], 3)
    mask = (rng.random(shape) < rng.choice([0.1, 1])) & (rng.random((shape[0], 1, 1)) < 0.7)
    mask.flat[rng.integers(mask.size)] = True
    expected = rng.normal(size=(2, *shape)) * mask
    found = MaskSmoother(mask, widths)(np.ascontiguousarray(expected[:, mask], np.float32))
    for axis, width in enumerate(widths[::-1], start=1):
        expected = ndimage.convolve1d(expected, smoothing_kernel(width), axis, mode="constant")
    assert_allclose(found, expected[:, mask], atol=1e-6)


@pytest.mark.parametrize("shape", [(5, 4, 3), (4, 3, 5)])
def test_volumes_of_another_shape_are_not_smoothed(shape):
    with pytest.raises(ValueError, match="must be"):
        Smoother((3, 5, 4), 2)(np.zeros((1, *shape), np.float32))
    with pytest.raises(ValueError, match="do not fill"):
        MaskSmoother(np.ones(shape, dtype=bool), 2)(np.zeros((1, 59), np.float32))


@pytest.mark.parametrize("dtype", [">f4", "i2"])
def test_volumes_are_smoothed_as_a_file_stores_them(dtype):
    block, smooth = np.arange(60).reshape(1, 4, 5, 3), Smoother((3, 5, 4), 2)
    assert np.array_equal(smooth(block.astype(dtype)), smooth(block.astype(np.float32)))


def test_elimination_gives_the_quadratic_form_and_the_determinant():
    rng = np.random.default_rng(0)
    values, roots = rng.normal(size=(6, 4)), rng.normal(size=(6, 4, 9))
    covariance = roots @ roots.mT
    left, variances = np.swapaxes(list(eliminate(values.T, covariance.T)), 0, 1)
    solved = np.linalg.solve(covariance, values[..., None])[..., 0]
    assert_allclose((left**2 / variances).sum(axis=0), np.vecdot(values, solved))
    assert_allclose(variances.prod(axis=0), np.linalg.det(covariance))

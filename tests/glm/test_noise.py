"""The autoregressive model against dense matrix algebra, and its error rates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal, special

from tests.glm.synthetic import ar_noise, make_run, weights
from trialwise.glm import RunModel, RunSeries, fit_first_level
from trialwise.glm.first_level.autoregression import (
    Whitener,
    error_filter,
    partial_autocorrelations,
    spectrum,
)
from trialwise.glm.first_level.noise import estimate_noise
from trialwise.glm.first_level.spectra import FrequencyGrid, expected_lag_products
from trialwise.glm.linear import orthonormal_basis

PHI = np.array([0.5, -0.2, 0.3])


def autocovariance(n_lags):
    """Of the AR(3) process PHI with shocks of variance 1, from its response to one shock."""
    response = linalg.solve_toeplitz((np.r_[1, -PHI, np.zeros(596)], np.eye(600)[0]), np.eye(600)[0])
    return np.correlate(response, response, "full")[599 : 599 + n_lags]


def rejections(estimate):
    return np.mean(special.fdtrc(len(estimate.effect), estimate.df, estimate.f()) < 0.05)


def test_yule_walker_recovers_a_process_and_whitens_it_exactly():
    process = partial_autocorrelations(autocovariance(4)[:, None])
    assert_allclose(error_filter(process)[:, 0], [1, *-PHI], atol=1e-10)
    whitener = Whitener(process, 30)
    matrix = whitener.apply(np.eye(30))
    correlation = linalg.toeplitz(autocovariance(30)) / autocovariance(1)
    assert_allclose(matrix[0] @ correlation @ matrix[0].T, np.eye(30), atol=1e-10)
    assert_allclose(whitener.apply_transpose(np.eye(30)[None]), matrix.mT)


def test_expected_lag_products_equal_the_traces():
    basis = orthonormal_basis(make_run("abc", np.random.default_rng(0)).regressors())
    left = np.eye(120) - basis @ basis.T
    covariance = left @ linalg.toeplitz(autocovariance(120)) @ left
    grid = FrequencyGrid.of_run(120, 2.0, order=3)
    power = spectrum(partial_autocorrelations(autocovariance(4)[:, None]), grid.waves)
    expected = [np.trace(covariance, lag) for lag in range(4)]
    # The spectrum is interpolated between 65 frequencies.
    assert_allclose((expected_lag_products(basis, grid) @ power)[:, 0], expected, atol=0.003 * expected[0])


def test_sharing_the_nuisance_fit_changes_no_lag_product():
    """In float32, at voxels where the task explains from nothing to all but rounding."""
    rng = np.random.default_rng(10)
    run = replace(make_run("abcdefgh", rng, 60), task_columns=("a", "b"))
    basis, task = orthonormal_basis(run.regressors()), run.matrix["a"] - run.matrix["a"].mean()
    values = (ar_noise(0.3, 60, 10_000, rng) + np.outer(task, np.logspace(-2, 3, 10_000))).astype(np.float32)
    left = values - basis @ (basis.T @ values)
    expected = np.stack([(left[lag:] * left[: 60 - lag]).sum(axis=0) for lag in range(4)])
    shared, first = (
        RunSeries(values, shared=True),
        RunSeries(values).residual_products(basis, 3, run.nuisance()),
    )
    later = [shared.residual_products(basis, lag, run.nuisance())[:4] for lag in (3, 4, 4, 3)]
    assert_allclose(first / expected[0], expected / expected[0], rtol=0, atol=2e-4)
    assert all(np.array_equal(first, products) for products in later)


def test_the_bias_of_residual_autocorrelation_is_removed():
    rng = np.random.default_rng(1)
    basis = orthonormal_basis(make_run("abcdefghijkl", rng).regressors())
    noise = estimate_noise(basis, RunSeries(ar_noise(0.4, 120, 3000, rng)), 2.0, autoregressive=True)
    assert noise.summary.autocorrelation < 0.25
    own = [
        noise.correction.apply(index, noise.correlations[:, noise.classes == index])
        for index in set(noise.classes)
    ]
    assert np.hstack(own)[0].mean() == pytest.approx(0.4, abs=0.03)


def test_ols_equals_the_textbook():
    rng = np.random.default_rng(2)
    run, series = make_run("ab", rng), rng.normal(size=(120, 5))
    matrix = run.regressors()
    beta, residual_ss, rank, _ = np.linalg.lstsq(matrix, series)
    covariance = np.linalg.inv(matrix.T @ matrix)[:2, :2, None] * residual_ss / (120 - rank)
    estimate = fit_first_level([run], [series], {"both": weights(a=[1, 0], b=[0, 1])}, "ols").estimates[
        "both"
    ]
    assert_allclose(estimate.effect, beta[:2])
    assert_allclose(estimate.covariance, covariance)
    assert_allclose(
        estimate.f(), [beta[:2, v] @ np.linalg.solve(covariance[..., v], beta[:2, v]) / 2 for v in range(5)]
    )
    assert estimate.df == pytest.approx(120 - rank)


@pytest.mark.parametrize(("tr", "n_volumes"), [(0.7, 500), (2.0, 200)])
def test_t_and_f_hold_their_level_on_mixed_noise(tr, n_volumes):
    """Voxels run from white to slow noise. With 12,000 of them, a rate's standard error is 0.2 points."""
    rng = np.random.default_rng(3)
    run = make_run("abc", rng, n_volumes, tr)
    run.matrix["block"] = np.sin(np.arange(n_volumes) * tr * 2 * np.pi / 60)
    series = np.hstack([ar_noise(np.exp(-tr / decay), n_volumes, 4000, rng) for decay in (0.1, 2.5, 8)])
    series[:, 8000:] += rng.normal(size=(n_volumes, 4000))
    contrasts = {
        "a": weights(a=1),
        "block": weights(block=1),
        "F": weights(a=[1, 0, 0], b=[0, 1, 0], c=[0, 0, 1]),
    }
    for estimate in fit_first_level([run], [series.astype(np.float32)], contrasts).estimates.values():
        assert 0.04 < rejections(estimate) < 0.06
    assert rejections(fit_first_level([run], [series], contrasts, "ols").estimates["block"]) > 0.15


def test_effects_are_nearly_as_precise_as_with_the_true_covariance():
    rng = np.random.default_rng(4)
    run, series = make_run("ab", rng, 200), ar_noise(0.8, 200, 4000, rng)
    weighted = linalg.solve_toeplitz(0.8 ** np.arange(200), run.regressors())
    best = np.linalg.solve(weighted.T @ run.regressors(), weighted.T @ series)[0]
    fits = {noise: fit_first_level([run], [series], {"a": weights(a=1)}, noise) for noise in ("ar", "ols")}
    excess = {noise: fit.estimates["a"].effect.var() / best.var() for noise, fit in fits.items()}
    assert excess["ar"] < 1.03 < 1.2 < excess["ols"]


def test_degrees_of_freedom_follow_the_noisier_run():
    rng = np.random.default_rng(5)
    short, long = make_run("a", rng, 14, name="short"), make_run("a", rng, 300, name="long")
    series = [30 * rng.normal(size=(14, 20_000)), rng.normal(size=(300, 20_000))]
    estimate = fit_first_level([short, long], series, {"a": weights(a=1)}, "ols").estimates["a"]
    assert 12 <= estimate.df < 14
    assert 0.044 < rejections(estimate) < 0.056


def test_ar_holds_its_level_between_runs_of_unequal_noise():
    rng = np.random.default_rng(6)
    runs = [make_run(cells, rng, name=cells) for cells in ("ab", "bc", "ac")]
    series = [sd * ar_noise(rho, 120, 12_000, rng) for sd, rho in ((1, 0.2), (5, 0.5), (1, 0.3))]
    estimate = fit_first_level(runs, series, {"trend": weights(a=1, b=-2 / 7, c=-5 / 7)}).estimates["trend"]
    assert 0.04 < rejections(estimate) < 0.06


def test_voxels_without_noise_leave_the_others_their_test():
    rng = np.random.default_rng(8)
    run, series = make_run("a", rng), ar_noise(0.3, 120, 400, rng).astype(np.float32)
    usual = fit_first_level([run], [series], {"a": weights(a=1)}).estimates["a"]
    odd = np.column_stack([np.zeros(120), np.sin(np.arange(120)), np.arange(120) ** 2, np.arange(120) == 5])
    estimate = fit_first_level(
        [run], [np.hstack([series, odd], dtype=np.float32)], {"a": weights(a=1)}
    ).estimates["a"]
    assert np.isnan(estimate.t()[400])
    assert np.isfinite(estimate.t()[401:]).all()
    assert estimate.df == pytest.approx(usual.df, rel=0.02)
    assert_allclose(estimate.t()[:400], usual.t(), atol=0.1)


def test_low_passed_series_are_recognised():
    rng = np.random.default_rng(9)
    run, slow = make_run("a", rng), ar_noise(0.9, 120, 100, rng)
    filtered = signal.filtfilt(*signal.butter(4, 0.4), rng.normal(size=(120, 100)), axis=0, padlen=0)
    assert [fit_first_level([run], [each], {}).noise[0].low_passed for each in (slow, filtered)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("tr", [2.0, 0.8])
def test_low_passed_series_give_the_planted_effect_and_a_valid_t(tr):
    rng = np.random.default_rng(3)
    run, noise = make_run("a", rng, 240, tr), ar_noise(0.3, 240, 1000, rng)
    series = signal.filtfilt(
        *signal.butter(4, 0.2 * tr), np.c_[noise, noise + run.matrix[["a"]].to_numpy()], 0
    )
    estimate = fit_first_level([run], [series], {"a": weights(a=1)}).estimates["a"]
    assert estimate.effect[0, 1000:].mean() == pytest.approx(1, abs=0.05)
    assert 0.03 < np.mean(np.abs(estimate.t()[:1000]) > special.stdtrit(estimate.df, 0.975)) < 0.075


def test_a_censored_volume_has_no_effect():
    rng = np.random.default_rng(7)
    plain, series = make_run("a", rng), ar_noise(0.4, 120, 50, rng)
    spike = np.arange(120) == 40
    run = RunModel(
        "run", pd.concat([plain.matrix, pd.DataFrame({"spike": 1.0 * spike})], axis=1), plain.drift, 2.0
    )
    clean, hit = (
        fit_first_level([run], [series + size * spike[:, None]], {"a": weights(a=1)}) for size in (0, 500)
    )
    assert_allclose(hit.estimates["a"].t(), clean.estimates["a"].t(), atol=1e-8)

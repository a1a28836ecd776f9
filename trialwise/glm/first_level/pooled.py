"""SPM12's first level: one temporal covariance for all voxels, and one residual variance for all runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import toeplitz

from trialwise.arrays import Bools, Floats
from trialwise.errors import InputError
from trialwise.glm.first_level.combining import ContrastRows
from trialwise.glm.first_level.estimates import Estimate, split_estimates
from trialwise.glm.first_level.model import RunModel, RunNoise, solve_design, voxel_blocks
from trialwise.glm.first_level.residuals import RunSeries, residual_blocks, residual_lags
from trialwise.glm.first_level.sampling import ResidualSample
from trialwise.glm.linear import residuals
from trialwise.glm.reml import POOLING_P, pooled_voxels, reml, whitening_matrix

PooledNoise = Literal["ols", "spm_ar1", "spm_fast"]


@dataclass(frozen=True, eq=False)
class PooledFit:
    """The contrasts at the kept voxels, and the steps towards them."""

    estimates: dict[str, Estimate]
    noise: list[RunNoise]
    residual_variance: Floats
    """SPM's ResMS."""
    pooled: Bools
    """The usable voxels from which the covariance was estimated."""
    hyperparameters: list[Floats]
    """For each run, before the covariance is rescaled."""


class LeastSquares:
    """Sums over runs for SPM's F test of all columns but the constants. Its df ignore the filter."""

    def __init__(self, n_voxels: int) -> None:
        self.residual_ss, self.total_ss = np.zeros((2, n_voxels))
        self.df_effects = self.df_error = 0
        self.autocorrelations: list[float] = []

    def add_run(self, run: RunModel, weights: Floats, series: RunSeries) -> None:
        basis = solve_design(run, run.regressors(), weights)[0]
        products = series.residual_products(basis, 1, run.nuisance())
        rank = basis.shape[1] - run.drift.shape[1]
        self.residual_ss += products[0]
        self.total_ss += series.filtered_squares(run.drift)
        self.df_effects += rank - 1
        self.df_error += len(basis) - rank
        self.autocorrelations.append(_mean_autocorrelation(products))


def component_rows(noise: PooledNoise, n_volumes: int, tr: float) -> Floats:
    """Return the first row of each Toeplitz covariance component."""
    lags = np.arange(n_volumes)
    if noise == "ols":
        return np.eye(1, n_volumes)
    if noise == "spm_ar1":
        # Not a fitted coefficient: a first-order expansion of the AR(1) covariance round 0.2.
        centre, step = 0.2, np.exp(-8)
        at, beside = (np.where(a**lags > 1e-4, a**lags, 0) for a in (centre, centre + step))
        return np.stack([at + sign * centre * (beside - at) / step for sign in (-1, 1)])
    seconds, decays = lags * tr, 2.0 ** (np.floor(np.log2(tr / 4)) + np.arange(6))
    return np.stack(
        [seconds**power * np.exp(-seconds / decay) for decay in decays[decays <= 64] for power in range(3)]
    )


def fit_pooled(
    runs: Sequence[RunModel],
    series: Sequence[Floats],
    rows: ContrastRows,
    noise: PooledNoise,
    screen: LeastSquares,
    usable: Bools,
    wanted: Bools,
    sample: ResidualSample | None = None,
) -> PooledFit:
    """Fit runs (volumes, voxels) as SPM12 does, at the `wanted` voxels. All `usable` ones give the noise."""
    kept, pooled = usable[wanted], np.zeros_like(usable)
    hyperparameters: list[Floats] = [np.ones(1)] * len(runs)
    if noise != "ols":
        pooled = pooled_voxels(screen.residual_ss, screen.total_ss, screen.df_effects, screen.df_error)
        pooled &= usable
        if not pooled.any():
            raise InputError(
                f'no voxel responds to the design at p < {POOLING_P}, and noise = "{noise}" estimates the '
                'noise from those that do. SPM stops here too. Check the onsets, or use noise = "ar".'
            )
        scale = np.sqrt(screen.df_error / screen.residual_ss[pooled])
        hyperparameters = [
            _fit_components(run, series[i], pooled, scale, noise) for i, run in enumerate(runs)
        ]
    first_rows = [
        h @ component_rows(noise, len(r.matrix), r.tr) for h, r in zip(hyperparameters, runs, strict=True)
    ]
    # One factor for all runs, so that a noisier run keeps its larger variance.
    mean_variance = np.average([row[0] for row in first_rows], weights=[len(row) for row in first_rows])

    effects, residual_ss = np.zeros((rows.n_rows, len(kept))), np.zeros(len(kept))
    unit_covariance, traces, summaries = np.zeros((2, rows.n_rows, rows.n_rows)), np.zeros(2), []
    for index, run in enumerate(runs):
        first_row = None if noise == "ols" else first_rows[index] / mean_variance
        model = _whiten(run, rows.weights[index], first_row)
        run_effects, products = model.apply(series[index] if wanted.all() else series[index][:, wanted])
        if sample:
            sample.add_run(residual_blocks(model.basis, model.whitened(series[index])), len(run.matrix))
        effects += run_effects
        residual_ss += products[0]
        unit_covariance += model.unit_covariance
        traces += model.traces
        whitened = None if noise == "ols" else _mean_autocorrelation(products[:, kept])
        summaries.append(RunNoise(round(model.traces[0]), screen.autocorrelations[index], None, whitened))
    variance = residual_ss[kept] / traces[0]
    nominal, actual = unit_covariance
    for span in rows.spans.values():
        # SPM's F takes the whitening to be exact, but for one factor. With one row that is the true variance.
        nominal[span, span] *= np.diagonal(np.linalg.solve(nominal[span, span], actual[span, span])).mean()
    covariances = nominal[*rows.pairs][:, None] * variance
    df = np.full(rows.n_rows, traces[0] ** 2 / traces[1])
    estimates = split_estimates(rows, effects[:, kept], covariances, df)
    return PooledFit(estimates, summaries, variance, pooled[usable], hyperparameters)


def _mean_autocorrelation(products: Floats) -> float:
    live = products[0] > 0
    return float(np.mean(products[1, live] / products[0, live])) if live.any() else np.nan


def _fit_components(
    run: RunModel, series: Floats, pooled: Bools, scale: Floats, noise: PooledNoise
) -> Floats:
    voxels, sample = np.flatnonzero(pooled), np.zeros((len(series), len(series)))
    for start in range(0, len(voxels), 4096):
        scaled = series[:, voxels[start : start + 4096]] * scale[start : start + 4096]
        # ReML is blind to the mean, which would only cost digits.
        scaled -= scaled.mean(axis=0)
        sample += scaled @ scaled.T
    components = toeplitz(component_rows(noise, len(series), run.tr))
    return reml(sample / len(voxels), run.regressors(), components)


@dataclass(frozen=True)
class _WhitenedRun:
    whitener: Floats | None
    basis: Floats
    """Of the drift and of the whitened, filtered design."""
    estimators: Floats
    """From whitened series to effects, (rows, volumes)."""
    unit_covariance: Floats
    """Of the effects, (2, rows, rows): as if the whitening were exact, and as it is."""
    traces: tuple[float, float]
    """tr(RV) and tr(RVRV)."""

    def whitened(self, series: Floats) -> Iterator[Floats]:
        """Yield the series a block of voxels at a time."""
        whitener = None if self.whitener is None else self.whitener.astype(series.dtype)
        for block in voxel_blocks(series):
            yield series[:, block] if whitener is None else whitener @ series[:, block]

    def apply(self, series: Floats) -> tuple[Floats, Floats]:
        """Return the effects, and the residuals' products at lags 0 and 1."""
        estimators = self.estimators.astype(series.dtype)
        effects, products = np.empty((len(estimators), series.shape[1])), np.empty((2, series.shape[1]))
        for block, white in zip(voxel_blocks(series), self.whitened(series), strict=True):
            effects[:, block] = estimators @ white
            products[:, block] = residual_lags(self.basis, [white], 1)
        return effects, products


def _whiten(run: RunModel, weights: Floats, first_row: Floats | None) -> _WhitenedRun:
    """Whiten, then filter with cosines that are not themselves whitened."""
    if first_row is None:
        basis, rows = solve_design(run, run.regressors(), weights)
        df = float(len(basis) - basis.shape[1])
        return _WhitenedRun(None, basis, rows @ basis.T, np.stack([rows @ rows.T] * 2), (df, df))
    covariance = toeplitz(first_row)
    whitener = whitening_matrix(covariance)
    regressors = np.hstack([whitener @ run.matrix.to_numpy(dtype=np.float64), run.drift])
    basis, rows = solve_design(run, regressors, weights)
    estimators, remaining = rows @ basis.T, whitener @ covariance @ whitener
    left = residuals(basis, remaining)
    traces = float(np.trace(left)), float(np.sum(left * left.T))
    unit_covariance = np.stack([rows @ rows.T, estimators @ remaining @ estimators.T])
    return _WhitenedRun(whitener, basis, estimators, unit_covariance, traces)

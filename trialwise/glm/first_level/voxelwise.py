"""Generalized least squares with a noise model for each voxel and run, summed over runs as they arrive."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trialwise.arrays import Bools, median
from trialwise.glm.first_level.combining import ContrastRows
from trialwise.glm.first_level.estimates import Estimate, split_estimates
from trialwise.glm.first_level.model import RunModel, RunNoise, solve_design
from trialwise.glm.first_level.noise import apply_by_class, estimate_noise
from trialwise.glm.first_level.residuals import RunSeries
from trialwise.glm.first_level.spectra import variance_df


class VoxelwiseFit:
    """Running sums of contrasts over runs. Its memory does not grow with their number."""

    def __init__(
        self, runs: Sequence[RunModel], rows: ContrastRows, n_voxels: int, *, autoregressive: bool
    ) -> None:
        self._runs, self._rows, self._autoregressive = runs, rows, autoregressive
        self._effects = np.zeros((rows.n_rows, n_voxels))
        self._covariances = np.zeros((rows.pairs.shape[1], n_voxels))
        # The sum of variance^2 / df, for Satterthwaite's degrees of freedom.
        self._spread = np.zeros((rows.n_rows, n_voxels))

    def add_run(self, index: int, series: RunSeries) -> RunNoise:
        """Fit run `index`, whose series must be centred if they are float32."""
        run, n_rows = self._runs[index], self._rows.n_rows
        basis, rows = solve_design(run, run.regressors(), self._rows.weights[index])
        band = series.sample.passband(basis, run.tr) if self._autoregressive else None
        if band is not None:
            run, series = run.resampled(band), RunSeries(band.astype(series.values.dtype) @ series.values)
            basis, rows = solve_design(run, run.regressors(), self._rows.weights[index])
        noise = estimate_noise(
            basis, series, run.tr, autoregressive=self._autoregressive, nuisance=run.nuisance()
        )
        summary = replace(noise.summary, low_passed=band is not None)
        involved = np.flatnonzero(rows.any(axis=1))
        if not involved.size:
            return summary

        white = noise.whitener.apply(basis)
        estimators = noise.whitener.apply_transpose(
            white @ np.linalg.solve(white.mT @ white, rows.T[None])
        ).mT
        self._effects += apply_by_class(estimators, noise.classes, series.values)

        waves = noise.grid.transform(estimators)
        first, second = self._rows.pairs
        power = (waves[:, first] * waves[:, second].conj()).real @ noise.grid.shares
        df = np.full((len(power), n_rows), np.inf)
        df[:, involved] = variance_df(
            power[:, involved], noise.class_spectra, noise.expectation[0], noise.grid
        )

        covariances = noise.covariances(power)
        factors = noise.calibration(power[:, :n_rows], covariances[:n_rows])
        covariances *= np.sqrt(factors[first] * factors[second]).take(noise.classes, axis=1)
        self._covariances += covariances
        self._spread += np.square(covariances[:n_rows]) / df.T.take(noise.classes, axis=1)
        return summary

    def finish(self, kept: Bools) -> dict[str, Estimate]:
        """Return each contrast at the `kept` voxels, with the median of their degrees of freedom."""
        effects, covariances, spreads = (
            each if kept.all() else each.compress(kept, axis=1)
            for each in (self._effects, self._covariances, self._spread)
        )
        df = np.full(self._rows.n_rows, np.nan)
        for row, (variance, spread) in enumerate(zip(covariances, spreads, strict=False)):
            if (noisy := spread > 0).any():
                df[row] = median(variance[noisy] ** 2 / spread[noisy])
        return split_estimates(self._rows, effects, covariances, df)

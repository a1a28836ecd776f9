"""One design fitted to one person's runs, under any of the noise models."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from trialwise.arrays import Bools, Floats
from trialwise.errors import InputError
from trialwise.glm.first_level.combining import Combination, design_precision, stack_contrasts
from trialwise.glm.first_level.estimates import Estimate
from trialwise.glm.first_level.model import RunModel, RunNoise
from trialwise.glm.first_level.pooled import LeastSquares, fit_pooled
from trialwise.glm.first_level.residuals import RunSeries
from trialwise.glm.first_level.sampling import ResidualSample
from trialwise.glm.first_level.voxelwise import VoxelwiseFit
from trialwise.glm.linear import orthonormal_basis

Noise = Literal["ar", "spm_ar1", "spm_fast", "ols"]

# SPM's ReML multiplies dense matrices, so its time grows with the cube of a run's length.
_MOST_SPM_VOLUMES = 2500
# Runs are weighted before their images are read, so bad volumes must leave a run this share of its precision.
_LEAST_PRECISION = 0.2


@dataclass(frozen=True, eq=False)
class FirstLevelResult:
    """Each contrast by name, and each run's noise."""

    estimates: Mapping[str, Estimate]
    noise: Sequence[RunNoise]


class FirstLevelFit:
    """Takes a person's runs one at a time, so that one read of the images can serve many designs."""

    def __init__(
        self,
        runs: Sequence[RunModel],
        contrasts: Mapping[str, pd.DataFrame],
        n_voxels: int,
        noise: Noise = "ar",
        combine_runs: Combination = "precision",
        sample: ResidualSample | None = None,
        wanted: Bools | None = None,
    ) -> None:
        longest = max(runs, key=lambda run: len(run.matrix))
        if noise.startswith("spm") and len(longest.matrix) > _MOST_SPM_VOLUMES:
            raise InputError(
                f'{longest.name}: noise = "{noise}" takes runs of up to {_MOST_SPM_VOLUMES} volumes, and '
                f'this has {len(longest.matrix)}. Use noise = "ar".'
            )
        self._runs, self._rows = list(runs), stack_contrasts(runs, contrasts, combine_runs)
        self._summaries: list[RunNoise] = []
        self._noise, self._sample, self._n_added = noise, sample, 0
        # SPM weights runs equally and pools their residual variance, also when it has no noise model.
        self.needs_second_pass = noise.startswith("spm") or (noise, combine_runs) == ("ols", "equal")
        # SPM's noise model is pooled over the whole brain, whatever part of it is wanted.
        self._wanted = np.ones(n_voxels, dtype=bool) if wanted is None else wanted
        self._screen = LeastSquares(n_voxels * self.needs_second_pass)
        size = 0 if self.needs_second_pass else int(self._wanted.sum())
        self._sums = VoxelwiseFit(self._runs, self._rows, size, autoregressive=noise == "ar")

    def add_run(self, series: RunSeries, bad_volumes: Sequence[int] = ()) -> None:
        """Take the next run's series, and the volumes to model out. In float32 they must be centred."""
        index, self._n_added = self._n_added, self._n_added + 1
        if len(bad_volumes):
            self._runs[index] = _spiked(self._runs[index], bad_volumes, self._rows.weights[index])
        if self.needs_second_pass:
            self._screen.add_run(self._runs[index], self._rows.weights[index], series)
        else:
            series = series if self._wanted.all() else RunSeries(series.values[:, self._wanted])
            self._summaries.append(self._sums.add_run(index, series))
            if self._sample:
                # Not whitened: a filter for each class of voxels would make the classes' borders look rough.
                run = self._runs[index]
                left = series.residuals(orthonormal_basis(run.regressors()), run.nuisance())
                self._sample.add_run(left, len(run.matrix))

    def finish(self, kept: Bools, series: Sequence[Floats] = ()) -> FirstLevelResult:
        """Return the result at the wanted `kept` voxels. If `needs_second_pass`, give all series again."""
        if self._noise != "ar" and self.needs_second_pass:
            voxels = kept, self._wanted
            fit = fit_pooled(self._runs, series, self._rows, self._noise, self._screen, *voxels, self._sample)
            return FirstLevelResult(fit.estimates, fit.noise)
        return FirstLevelResult(self._sums.finish(kept[self._wanted]), self._summaries)


def _spiked(run: RunModel, volumes: Sequence[int], weights: Floats) -> RunModel:
    spiked, least = run.with_spikes(volumes), _LEAST_PRECISION * design_precision(run, weights)
    with suppress(InputError):
        if (design_precision(spiked, weights) >= least).all():
            return spiked
    raise InputError(
        f"{run.name}: {len(volumes)} volumes are blank or far from the others, from volume {volumes[0]} on, "
        "and a contrast rests mostly on them. List the run in [exclude] runs, or leave the trials of that "
        "time out with `where`."
    )


def fit_first_level(
    runs: Sequence[RunModel],
    series: Sequence[Floats],
    contrasts: Mapping[str, pd.DataFrame],
    noise: Noise = "ar",
    combine_runs: Combination = "precision",
) -> FirstLevelResult:
    """Fit each run's series (volumes, voxels), and estimate contrasts given as rows x named columns.

    >>> time = np.arange(80.0)
    >>> matrix = pd.DataFrame({"wave": np.sin(time), "constant": 1.0})
    >>> run = RunModel("run-1", matrix, np.empty((80, 0)), tr=2.0)
    >>> series = 3 * np.sin(time)[:, None] + np.random.default_rng(0).normal(0, 0.01, (80, 1))
    >>> result = fit_first_level([run], [series], {"wave": pd.DataFrame({"wave": [1.0]})})
    >>> result.estimates["wave"].effect.round(1).tolist()
    [[3.0]]
    """
    fit = FirstLevelFit(runs, contrasts, series[0].shape[1], noise, combine_runs)
    for _, values in zip(runs, series, strict=True):
        fit.add_run(RunSeries(values))
    return fit.finish(np.ones(series[0].shape[1], dtype=bool), series)

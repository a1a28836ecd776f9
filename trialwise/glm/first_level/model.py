"""A run's linear model, and the blocks of voxels in which it is fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialwise.arrays import Floats
from trialwise.errors import InputError
from trialwise.glm.linear import decompose

_FEWEST_DF = 2
# Samples in a block of series, which should stay in the processor's cache between passes.
_BLOCK_SAMPLES = 2**17
_ESTIMABLE = 1e-6


@dataclass(frozen=True, eq=False)
class RunModel:
    """One run's regressors."""

    name: str
    matrix: pd.DataFrame
    """Volumes x named columns, unfiltered, with the constant. Runs' columns are matched by name."""
    drift: Floats
    """Volumes x orthonormal cosines of the high-pass filter; there may be none."""
    tr: float
    """Seconds between volumes."""
    task_columns: tuple[str, ...] = ()
    """Optional. Designs whose other columns are the same are fitted faster if they name these."""

    def with_spikes(self, volumes: Sequence[int]) -> "RunModel":
        """Add a last column for each of these volumes, which takes it out of the fit."""
        if not len(volumes):
            return self
        spikes = {f"bad volume {volume}": np.eye(1, len(self.matrix), volume)[0] for volume in volumes}
        return replace(self, matrix=pd.concat([self.matrix, pd.DataFrame(spikes, self.matrix.index)], axis=1))

    def resampled(self, band: Floats) -> "RunModel":
        """Return the run with fewer volumes, which are the rows of `band` applied to its own."""
        matrix = pd.DataFrame(band @ self.matrix.to_numpy(dtype=np.float64), columns=self.matrix.columns)
        return replace(self, matrix=matrix, drift=band @ self.drift, tr=self.tr * band.shape[1] / len(band))

    def regressors(self) -> Floats:
        """Return the matrix and the drift side by side."""
        return np.hstack([self.matrix.to_numpy(dtype=np.float64), self.drift])

    def nuisance(self) -> Floats:
        """Return the regressors that are not the task's."""
        task = [column in self.task_columns for column in self.matrix] + [False] * self.drift.shape[1]
        return self.regressors()[:, np.logical_not(task)]


@dataclass(frozen=True)
class RunNoise:
    """What a run's residuals were like."""

    df: float
    autocorrelation: float
    """At a lag of one volume, in the least-squares residuals; the mean over voxels."""
    order: int | None = None
    """Of the voxel-wise autoregression."""
    whitened_autocorrelation: float | None = None
    """What SPM's single noise model leaves of it."""
    low_passed: bool = False
    """Whether the series lack high frequencies, as after a filter, and were fitted on the others alone."""


def solve_design(run: RunModel, regressors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return an orthonormal basis of `regressors`, and `weights` (rows, columns) in its coordinates.

    The run's named columns come first in `regressors`. Refuses rows that the run cannot estimate.
    """
    basis, coefficients = decompose(regressors)
    if len(basis) - basis.shape[1] < _FEWEST_DF:
        raise InputError(
            f"{run.name}: {basis.shape[1]} regressors leave too few of its {len(basis)} volumes to "
            "estimate the noise. Use fewer confounds, censor less, or exclude the run."
        )
    named = weights.shape[1]
    rows = weights @ coefficients[:named]
    lengths = np.linalg.norm(regressors[:, :named], axis=0)
    lengths[lengths == 0] = 1
    lost = np.abs(rows @ basis.T @ regressors[:, :named] - weights) / lengths
    unknown = lost > _ESTIMABLE * np.abs(weights / lengths).max(axis=1, keepdims=True, initial=0)
    if unknown.any():
        columns = ", ".join(run.matrix.columns[unknown.any(axis=0)])
        raise InputError(
            f"{run.name}: a contrast cannot be estimated, because {columns} cannot be told apart from the "
            "other regressors. Remove a regressor, or change the contrast."
        )
    return basis, rows


def voxel_blocks(series: Floats) -> Iterator[slice]:
    """Yield slices that divide the voxels of `series` (volumes, voxels) into blocks."""
    size = max(_BLOCK_SAMPLES // len(series), 256)
    return (slice(start, start + size) for start in range(0, series.shape[1], size))

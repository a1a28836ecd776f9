"""A contrast's estimate at each voxel, and its t or F test."""

from dataclasses import dataclass

import numpy as np

from trialwise.arrays import Floats
from trialwise.glm.first_level.combining import ContrastRows
from trialwise.glm.linear import eliminate


@dataclass(frozen=True, eq=False)
class Estimate:
    """A contrast, as a mean over runs."""

    effect: Floats
    """(rows, voxels)."""
    covariance: Floats
    """(rows, rows, voxels)."""
    df: float
    """Of the error."""

    def t(self) -> Floats:
        """Return t for the first row; NaN at a voxel without noise."""
        variance = self.covariance[0, 0]
        return np.asarray(self.effect[0] / np.sqrt(np.where(variance > 0, variance, np.nan)))

    def f(self) -> Floats:
        """Return Wald's F for all rows together; NaN at a voxel without noise."""
        rows = eliminate(self.effect.astype(np.float64), self.covariance.astype(np.float64))
        return np.asarray(sum(effect**2 / variance for effect, variance in rows) / len(self.effect))


def split_estimates(
    rows: ContrastRows, effects: Floats, covariances: Floats, df: Floats
) -> dict[str, Estimate]:
    """Divide stacked effects (rows, voxels), covariances (pairs, voxels) and df (rows,) by contrast."""
    place = np.zeros((rows.n_rows, rows.n_rows), dtype=int)
    first, second = rows.pairs
    place[first, second] = place[second, first] = np.arange(len(first))
    return {
        name: Estimate(effects[span], covariances[place[span, span]], float(1 / np.mean(1 / df[span])))
        for name, span in rows.spans.items()
    }

"""Rival designs' cross-validated evidence, per voxel and per region, as a person's runs pass."""

from collections.abc import Mapping

import numpy as np

from trialwise.arrays import Bools, Floats
from trialwise.glm.first_level.evidence import CrossValidation, Rivals
from trialwise.glm.first_level.maps import Estimation
from trialwise.glm.first_level.preparation import PreparedRun
from trialwise.glm.first_level.reading import Prepared, Reader
from trialwise.glm.first_level.series import Brain

RegionEvidence = Mapping[str, tuple[Floats, int]]
"""That of each region's mean series, with its number of voxels. A region without any is not here."""


class VoxelComparison(Reader):
    """Gives each design's map of log evidence, over that of what the designs share."""

    def __init__(self, brain: Brain, rivals: Rivals, estimation: Estimation) -> None:
        self.preparation, self._brain = estimation.preparation, brain
        self._folds = CrossValidation(rivals, autoregressive=estimation.noise != "ols", on_disk=True)

    def add_run(self, index: int, run: PreparedRun) -> None:
        self._folds.add_run(index, run.series.values, run.quality.bad_volumes)

    def finish(self, prepared: Prepared) -> list[Floats]:
        return [self._brain.to_map(values, prepared.kept) for values in self._folds.finish(prepared.kept)]


class RegionComparison(Reader):
    """Gives the same for the mean series of regions."""

    def __init__(
        self, brain: Brain, rivals: Rivals, estimation: Estimation, regions: Mapping[str, Bools]
    ) -> None:
        self.preparation = estimation.preparation
        self._regions = {roi: brain.pick(mask) for roi, mask in regions.items()}
        self._folds = {
            roi: CrossValidation(rivals, autoregressive=estimation.noise != "ols") for roi in regions
        }

    def add_run(self, index: int, run: PreparedRun) -> None:
        for roi, inside in self._regions.items():
            members = inside & run.usable
            total = run.series.values[:, members].sum(axis=1, keepdims=True, dtype=np.float64)
            self._folds[roi].add_run(index, total / max(members.sum(), 1), run.quality.bad_volumes)

    def finish(self, prepared: Prepared) -> RegionEvidence:
        return {
            roi: (self._folds[roi].finish(np.array([True]))[:, 0], n_voxels)
            for roi, inside in self._regions.items()
            if (n_voxels := int((inside & prepared.kept).sum()))
        }

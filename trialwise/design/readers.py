"""A person's built designs as readers of their images: to fit one, or to compare several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialwise import glm
from trialwise.arrays import Bools
from trialwise.design.build import build_design
from trialwise.design.plan import DesignPlan
from trialwise.design.records import ParticipantDesign, RunDesign
from trialwise.design.specification import Acquisition
from trialwise.errors import InputError
from trialwise.glm.first_level.maps import DesignMaps, DesignReader, Estimation
from trialwise.glm.first_level.reading import Prepared, Reader


def design_reader(
    brain: glm.Brain, design: ParticipantDesign, estimation: Estimation, voxels: Bools | None = None
) -> DesignReader:
    runs = [glm.RunModel(run.name, run.matrix, run.drift, run.tr, run.task_columns) for run in design.runs]
    return DesignReader(brain, runs, design.contrasts, estimation, voxels)


@dataclass(frozen=True, eq=False, kw_only=True)
class SeededMaps(DesignMaps):
    """A design's maps, and the design as its seeds' signals made it."""

    design: ParticipantDesign


class SeedReader(Reader):
    """Fits a design that has seeds. The prepared runs wait on disk until all have given their signals.

    Only then are the runs' weights known, and the voxels that a seed has in every run.
    """

    needs_second_pass = True

    def __init__(
        self,
        brain: glm.Brain,
        plan: DesignPlan,
        trials: pd.DataFrame,
        scans: Sequence[Acquisition],
        regions: Mapping[str, Bools],
        estimation: Estimation,
    ) -> None:
        self.preparation, self._estimation, self._brain = estimation.preparation, estimation, brain
        self._plan, self._trials, self._scans = plan, trials, scans
        self._seeds = {seed.name: brain.pick(regions[seed.roi]) for seed in plan.specification.seeds}
        self._runs: list[glm.PreparedRun] = []

    def add_run(self, index: int, run: glm.PreparedRun) -> None:
        self._runs.append(replace(run, series=glm.RunSeries(np.empty((0, 0)))))

    def finish(self, prepared: Prepared) -> SeededMaps:
        seeds = {name: np.flatnonzero(inside & prepared.kept) for name, inside in self._seeds.items()}
        if empty := [name for name, positions in seeds.items() if not positions.size]:
            raise InputError(
                f"seeds.{empty[0]}: its region has no voxel that is usable in all of this person's runs. "
                "Enlarge the region, or exclude them."
            )
        scans, series = [], prepared.series or ()
        for scan, run, values in zip(self._scans, self._runs, series, strict=True):
            signals = {
                name: values[:, positions].mean(axis=1, dtype=float) for name, positions in seeds.items()
            }
            for signal in signals.values():
                signal[list(run.quality.bad_volumes)] = np.nan
            scans.append(replace(scan, seeds=signals))
        design = build_design(self._plan, self._trials, scans)
        reader = design_reader(self._brain, design, self._estimation)
        for index, (run, values) in enumerate(zip(self._runs, series, strict=True)):
            reader.add_run(index, replace(run, series=glm.RunSeries(values)))
        return SeededMaps(**vars(reader.finish(prepared)), design=design)


def as_rivals(names: Sequence[str], *designs: ParticipantDesign) -> glm.Rivals:
    """Take designs apart into what they share and what each has alone, unless the contest is unfair."""
    for other, design in zip(names[1:], designs[1:], strict=True):
        if unshared := designs[0].modulated_rows ^ design.modulated_rows:
            raise InputError(
                f'{len(unshared)} trials are modulated in only one of "{names[0]}" and "{other}", which '
                "would favour one for its trials and not for its model. Select the same trials with "
                "`where`, leaving out those where either design's modulator is missing."
            )
    by_run = zip(*(design.runs for design in designs), strict=True)
    estimable = [[run.matrix[_estimable(run)] for run in design.runs] for design in designs]
    return glm.Rivals([_common_nuisance(runs) for runs in by_run], estimable)


def _estimable(run: RunDesign) -> list[str]:
    return [column for column in run.task_columns if column.removesuffix(".nuisance") not in run.degenerate]


def _common_nuisance(runs: tuple[RunDesign, ...]) -> glm.RunModel:
    """Join what any of the designs cannot or need not estimate in a run."""
    matrix = pd.concat([run.matrix.drop(columns=_estimable(run)) for run in runs], axis=1)
    return glm.RunModel(runs[0].name, matrix, runs[0].drift, runs[0].tr)

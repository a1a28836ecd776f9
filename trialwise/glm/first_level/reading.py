"""The single read: each run's volumes pass once, and every design that wants them gets its own series."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from trialwise.arrays import Bools, Floats
from trialwise.errors import InputError, located
from trialwise.glm.first_level.outliers import VolumeScreen
from trialwise.glm.first_level.preparation import Preparation, PreparedRun, RunQuality, prepare_run
from trialwise.glm.first_level.series import Brain, Collector
from trialwise.glm.first_level.spool import Spool


@dataclass(frozen=True)
class Bold:
    """One run's images."""

    place: str
    """Names the run in a fault."""
    n_volumes: int
    blocks: Iterable[Floats]
    """Its volumes in order, as (volumes, z, y, x). For an array (x, y, z, t) in memory, `[array.T]`."""
    screened: bool = True
    """Whether its bad volumes are looked for."""


@dataclass
class Prepared:
    """What is left of all runs under one preparation."""

    kept: Bools
    """The voxels that are usable in every run."""
    baseline: Floats
    """The mean over runs."""
    quality: list[RunQuality] = field(default_factory=list)
    series: Spool | None = None
    """Each run's, if a reader needs a second pass."""


class Reader(ABC):
    """Works something out from a person's runs, as they are stored or under one preparation."""

    preparation: Preparation | None = None
    needs_second_pass = False

    def add_volumes(self, index: int, block: Floats) -> None:  # noqa: B027
        """Take the next volumes of a run, as in `Bold.blocks`. Other threads may be at later runs."""

    def end_run(self, index: int, bad_volumes: Sequence[int]) -> None:  # noqa: B027
        """Learn which of the volumes just taken must count for nothing."""

    def add_run(self, index: int, run: PreparedRun) -> None:  # noqa: B027
        """Take a whole run, prepared as `preparation` says."""

    @abstractmethod
    def finish(self, prepared: Any) -> Any:
        """Return the result, given the `Prepared` of its preparation, or None if it has none."""


def read_once(
    runs: Sequence[Bold], brain: Brain, readers: Sequence[Reader], at_once: int = 1
) -> list[Callable[[], Any]]:
    """Hand every run to every reader, and return for each reader the function that gives its result.

    So many runs are read `at_once`, each by a thread. They are still fitted in order, so no result changes.
    """
    twice = {reader.preparation for reader in readers if reader.needs_second_pass}
    prepared = {
        preparation: Prepared(
            kept=np.ones(brain.n_voxels, dtype=bool),
            baseline=np.zeros(brain.n_voxels),
            series=Spool() if preparation in twice else None,
        )
        for preparation in dict.fromkeys(reader.preparation for reader in readers)
        if preparation
    }
    widths = dict.fromkeys(preparation.whole_image_mm for preparation in prepared)
    longest, at_once = max(run.n_volumes for run in runs), min(at_once, len(runs))
    # One more lane holds the run that is being fitted, so that no thread waits for it.
    n_lanes = min(at_once + (at_once > 1), len(runs))
    lanes = [{width: Collector(brain, longest, width) for width in widths} for _ in range(n_lanes)]

    def read(index: int) -> list[int]:
        """Fill a lane with a run, and return its bad volumes."""
        bold, screen = runs[index], VolumeScreen(brain)
        for block in bold.blocks:
            if bold.screened:
                screen.add(block)
            for collector in lanes[index % n_lanes].values():
                collector.add(block)
            for reader in readers:
                reader.add_volumes(index, block)
        with located(bold.place):
            return list(screen.finish().tolist()) if bold.screened else []

    with ThreadPoolExecutor(at_once) as pool:
        ahead = [pool.submit(read, index) for index in range(n_lanes) if at_once > 1]
        for index, bold in enumerate(runs):
            bad = ahead[index].result() if ahead else read(index)
            for reader in readers:
                reader.end_run(index, bad)
            for preparation, run in _prepare(bold, bad, brain, lanes[index % n_lanes], list(prepared)):
                with located(bold.place):
                    _record(prepared[preparation], run, len(runs))
                takers = [reader for reader in readers if reader.preparation == preparation]
                run.series.shared = len(takers) > 1
                for reader in takers:
                    reader.add_run(index, run)
                del run  # before the next copy is made
            if 0 < len(ahead) < len(runs):
                ahead.append(pool.submit(read, len(ahead)))
    return [partial(each.finish, each.preparation and prepared[each.preparation]) for each in readers]


def memory_needed(
    brain: Brain, n_volumes: int, preparations: Collection[Preparation], rows: Sequence[int]
) -> int:
    """Estimate the bytes that a pass holds at its peak, from the longest run and each contrast's rows."""
    collected = len({each.whole_image_mm for each in preparations})
    copies = collected + (len(preparations) > collected) + 1  # the last is what confounds leave
    # Effects, their covariances and df, in float64; then working arrays, chiefly lag products.
    sums = sum(2 * n + n * (n + 1) // 2 for n in rows) + max(rows, default=0) ** 2 * 2 + 80
    return int(brain.n_voxels * (4 * n_volumes * copies + 8 * sums) + 32 * np.prod(brain.grid.shape))


def _prepare(
    bold: Bold,
    bad: Sequence[int],
    brain: Brain,
    collectors: Mapping[float | None, Collector],
    preparations: Sequence[Preparation],
) -> Iterator[tuple[Preparation, PreparedRun]]:
    """Yield the run that has been collected under each preparation in turn."""
    for width, collector in collectors.items():
        centred = collector.finish(bad)
        alike = [each for each in preparations if each.whole_image_mm == width]
        for each in alike:
            with located(bold.place):
                yield each, prepare_run(centred, brain, each, overwrite=each == alike[-1])


def _record(state: Prepared, run: PreparedRun, n_runs: int) -> None:
    state.kept &= run.usable
    if not state.kept.any():
        raise InputError(
            "none of its usable voxels is usable in the runs before it. Check it, or exclude it."
        )
    state.baseline += run.baseline / n_runs
    state.quality.append(run.quality)
    if state.series is not None:
        state.series.append(run.series.values)

"""One run of a task: its files, and what their headers say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from trialwise.arrays import Floats
from trialwise.bids.gifti import files_of
from trialwise.errors import Note
from trialwise.spaces import Space

_BESIDE = (".hdr", ".mat")


@dataclass(frozen=True)
class Run:
    """The files of one run. Without `bold`, it has trials only."""

    participant: str
    """Such as "sub-01"."""
    name: str
    """Such as "sub-01_ses-2_task-bandit_run-01": the `run_id` of its trials."""
    entities: Mapping[str, str]
    """Such as {"sub": "01", "task": "bandit", "run": "01"}: in BIDS order, spelled as found."""
    events: Path | None
    bold: Path | None = None
    mask: Path | None = None
    confounds: Path | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The preprocessed series' sidecars, merged."""
    raw_metadata: Mapping[str, Any] = field(default_factory=dict)
    """The raw series' sidecars, merged."""
    regressors: Path | None = None
    """A table of further columns beside the confounds."""
    volumes: tuple[Path, ...] = ()
    """Where the series is a file for each volume, these in order. `bold` is then the first."""
    aside: bool = False
    """Whether its trials come from beh/, eeg/ or the like, so that they are no scan's onsets."""
    rank: tuple[int, int] = (0, 0)
    """The places of its task and its folder in the user's lists, which order the runs of a session."""


@dataclass(frozen=True)
class Dataset:
    """The runs that a finder has found. `derivative` and `space` are None where there are events only."""

    task: str | None
    """Several are joined by "+"."""
    derivative: Path | None
    space: str | None
    runs: Mapping[str, tuple[Run, ...]]
    """By participant, in the order of their session labels and run numbers."""
    faults: Mapping[str, tuple[str, ...]]
    """By run name. Such a run is still in `runs`, with the files that were found for it."""
    notes: tuple[Note, ...] = ()
    sidecars: tuple[Path, ...] = ()
    time_tables: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    """Each participant's scans.tsv and sessions.tsv files."""
    is_plain: bool = False
    """Whether its logs are plain tables, in the sense of `Cells.is_plain`."""


@dataclass(frozen=True)
class Scan:
    """A run that has a BOLD series. `tr` and `start_time` are in seconds."""

    run: Run
    grid: Space
    n_volumes: int
    tr: float
    start_time: float
    """The moment within the first volume that its values stand for."""

    @property
    def bold(self) -> Path:
        """The run's BOLD series, which a scan always has."""
        assert self.run.bold is not None
        return self.run.bold

    @property
    def series(self) -> tuple[Path, ...]:
        """The files that hold its volumes, in order."""
        return self.run.volumes or (self.bold,)

    @property
    def series_files(self) -> list[Path]:
        """These, with the other hemisphere, or the header and orientation files, that lie beside them."""
        beside = (path.with_suffix(end) for path in self.series if path.suffix == ".img" for end in _BESIDE)
        return [*(self.run.volumes or files_of(self.bold)), *filter(Path.exists, beside)]

    @property
    def confound_files(self) -> list[Path]:
        """The tables with a row for each volume, and the sidecar that the confounds may have."""
        path = self.run.confounds
        return list(filter(None, (path, path and path.with_suffix(".json"), self.run.regressors)))

    @property
    def frame_times(self) -> Floats:
        """The time of each volume, on the clock of the events."""
        return self.start_time + self.tr * np.arange(self.n_volumes, dtype=np.float64)

"""What the design builder hands on: one person's runs, and the contrasts that they can estimate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from trialwise.arrays import Floats, Ints
from trialwise.design.terms import Term
from trialwise.errors import Note


@dataclass(frozen=True, eq=False)
class Condition:
    """The trials of one cell in one run, or those of them that go unmodulated."""

    name: str
    event: str
    rows: Ints
    """Positions in the person's trial table."""
    onsets: Floats
    durations: Floats
    impulses: bool
    """Whether each trial has unit area. Otherwise it has unit height."""
    terms: tuple[str, ...]
    """The names of the modulators, powers included."""
    heights: Floats
    """Trials x terms, scaled and centred, before any orthogonalization."""
    serial: bool

    def stimuli(self, bin_s: float) -> Floats:
        """Return trials x `columns`: the height of each trial in the microtime bins that it fills."""
        return np.column_stack([np.ones(len(self.onsets)), self.heights]) / (bin_s if self.impulses else 1)

    @property
    def columns(self) -> tuple[str, ...]:
        """The design columns for the canonical response: the main effect, then each slope."""
        return (self.name, *(f"{self.name}.{term}" for term in self.terms))


@dataclass(frozen=True, eq=False)
class RunDesign:
    """One run's design. Its matrix and drift together have full column rank."""

    name: str
    matrix: pd.DataFrame
    """Volumes x columns, unfiltered: task columns, confounds, spikes, then "constant"."""
    task_columns: tuple[str, ...]
    """The leading columns of `matrix`. Those of absent cells and degenerate modulators are not there."""
    drift: Floats
    """Volumes x orthonormal cosines, for the high-pass filter."""
    tr: float
    degenerate: Mapping[str, str] = field(default_factory=dict)
    """Why a column has no estimate in this run. If it explains variance, it is kept as NAME.nuisance."""
    conditions: tuple[Condition, ...] = ()
    """The trials that the task columns were made from."""
    confounds: tuple[str, ...] = ()
    """The confounds in `matrix`, which lacks those that other regressors already hold."""
    n_spikes: int = 0
    censored: tuple[int, ...] = ()
    drift_source: Literal["filter", "preprocessing", "none"] = "filter"
    """Whether `drift` is the high-pass filter's cosines, those that came with the scan, or empty."""
    spm_factors: Mapping[str, float] = field(default_factory=dict)
    """How many times higher a column is in SPM, whose FIR estimates are per microtime bin."""

    @property
    def nuisance(self) -> Floats:
        """Volumes x all that is not the task's: confounds, spikes, the constant and the drift."""
        return np.hstack([self.matrix.to_numpy()[:, len(self.task_columns) :], self.drift])

    @property
    def as_in_spm(self) -> pd.DataFrame:
        """The matrix as it is written."""
        factors = [self.spm_factors.get(name, 1.0) for name in self.matrix.columns]
        return self.matrix * factors if self.spm_factors else self.matrix


@dataclass(frozen=True, eq=False)
class Contrast:
    """Weights on task columns, which are matched between runs by name."""

    name: str
    kind: Literal["t", "F"]
    weights: pd.DataFrame
    """Independent rows (one for t) x the names of the task columns that have a weight."""
    terms: tuple[Term, ...] = ()
    """The terms that it was asked for by."""


@dataclass(frozen=True)
class Precision:
    """How well one person's design measures a contrast, under white noise and the high-pass filter."""

    runs: tuple[str, ...]
    within_runs: bool
    """Whether the same runs hold all of its columns, so that it can be formed within each."""
    variance_inflation: float
    """Its variance over what that would be if its regressors overlapped with no others."""
    efficiency: float
    """The noise variance over its variance; for F, over the mean variance of its rows."""


@dataclass(frozen=True)
class TrialCount:
    """What became of the trials of one cell in one run."""

    run: str
    event: str
    cell: str
    """The event's own name for trials that have no cell, because a split value is missing."""
    modelled: int
    unmodulated: int
    """Trials that lack a modulator or split value, and have a regressor of their own."""
    untimed: int
    """Trials dropped for want of an onset or duration."""
    outside: int
    """Trials dropped because they lie before or after the scan."""


@dataclass(frozen=True, eq=False)
class ParticipantDesign:
    """One design for one person."""

    runs: tuple[RunDesign, ...]
    contrasts: tuple[Contrast, ...]
    """Those that this person can estimate."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The reason, for each of the others."""
    notes: tuple[Note, ...] = ()
    precision: Mapping[str, Precision] = field(default_factory=dict)
    counts: tuple[TrialCount, ...] = ()

    @property
    def modulated_rows(self) -> frozenset[int]:
        """Positions in the trial table of the trials that carry a modulator in any event."""
        modulated = (condition for run in self.runs for condition in run.conditions if condition.terms)
        return frozenset(int(row) for condition in modulated for row in condition.rows)

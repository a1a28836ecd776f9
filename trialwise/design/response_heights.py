"""The height of the response to one trial, which turns an effect into percent signal change."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from trialwise.design.bases import CANONICAL, LENGTH_S
from trialwise.design.hrf import convolve
from trialwise.design.records import Condition, ParticipantDesign
from trialwise.design.specification import Acquisition

# Terms whose single trials differ in height by more than this have no common factor.
_SAME_HEIGHT = 0.02
_UNITS = {False: "trial", True: "unit of modulator"}


@lru_cache
def trial_height(duration_s: float, impulse: bool, tr: float, microtime_bins: int) -> float:
    """Return the peak of the regressor for one isolated trial, at microtime resolution.

    >>> round(trial_height(0, impulse=True, tr=2.0, microtime_bins=16), 4)
    0.2105
    """
    bin_s = tr / microtime_bins
    duration_s = min(duration_s, LENGTH_S)  # a longer block has already passed its peak
    fine = Acquisition("trial", n_volumes=int(LENGTH_S / bin_s), tr=bin_s)
    height = np.array([[1 / bin_s if impulse else 1.0]])
    return float(convolve(np.zeros(1), np.array([duration_s]), height, fine, CANONICAL, 1).max())


def scale_factors(design: ParticipantDesign, microtime_bins: int) -> Iterator[tuple[str, float, float, str]]:
    """Yield each t contrast that has one, with its scale factor, the trial's duration, and its unit."""
    conditions = [condition for run in design.runs for condition in run.conditions]
    owners = {column: condition for condition in conditions for column in condition.columns}
    for contrast in design.contrasts:
        columns = list(contrast.weights.columns)
        if contrast.kind == "t" and all(term.functions.lags_s for term in contrast.terms):
            events = {term.event.name for term in contrast.terms}
            if all(each.impulses for each in conditions if each.event in events):
                yield contrast.name, 1.0, 0.0, _UNITS[any(term.slope for term in contrast.terms)]
        if contrast.kind != "t" or not set(columns) <= owners.keys():
            continue
        kinds = sorted({(owners[column].event, owners[column].impulses) for column in columns})
        durations = [_typical_duration(conditions, *kind) for kind in kinds]
        heights = [
            trial_height(duration, impulse, design.runs[0].tr, microtime_bins)
            for duration, (_, impulse) in zip(durations, kinds, strict=True)
        ]
        if np.ptp(heights) <= _SAME_HEIGHT * max(heights):
            is_slope = any(column != owners[column].name for column in columns)
            yield contrast.name, float(np.mean(heights)), float(np.mean(durations)), _UNITS[is_slope]


def _typical_duration(conditions: Sequence[Condition], event: str, impulses: bool) -> float:
    alike = [each.durations for each in conditions if (each.event, each.impulses) == (event, impulses)]
    return float(np.median(np.concatenate(alike)))

"""What a reader should know before trusting a test: who dominates it, and who limits it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from trialwise.arrays import Bools, Floats, median
from trialwise.glm.group.effects import GroupModel

_OUTSIZED = 10
# People's brain masks differ by a few percent at their edges.
_MUCH_OF_THE_BRAIN = 0.15
_FAR_IN_QUARTILE_RANGES = 10


def outsized_maps(people: Sequence[str], maps: Floats, weighted: bool) -> Iterator[str]:
    """Name those whose map is on another scale. One such person can cancel everyone else's effect."""
    sizes = np.nan_to_num(median(np.abs(maps))) if maps.size else np.zeros(len(maps))
    usual = np.median(sizes) if len(people) > 2 else 0
    for person, size in zip(people, sizes, strict=True):
        if size > _OUTSIZED * usual > 0:
            outcome = "dominates any unweighted result" if weighted else "dominates the test"
            yield (
                f"The map of {person} is {size / usual:.0f} times as large as the median person's, and "
                f"{outcome}. Check its units, and whether this person's modulator barely varies."
            )


def partial_maps(people: Sequence[str], present: Bools, min_coverage: float) -> Iterator[str]:
    """Name those for whose sake much of the brain goes untested. `present` is people x voxels."""
    coverage = present.mean(axis=0)
    usual = coverage > 0.5
    lost = ~present[:, usual & (coverage < min_coverage - 1e-9)]
    for person, share in zip(people, lost.sum(axis=1) / max(usual.sum(), 1), strict=True):
        if share > _MUCH_OF_THE_BRAIN:
            yield (
                f"The map of {person} lacks {share:.0%} of the voxels that most people have, and these are "
                "not tested. Check this person's images and mask, exclude them, or lower min_coverage."
            )


def doubtful_slopes(test: GroupModel, people: pd.DataFrame) -> Iterator[str]:
    """Question the model's numbers that look like codes: for a missing value, or for groups."""
    for name, values in people.select_dtypes("number").items():
        distinct = np.unique(values)
        if name in test.levels or len(distinct) < 3:
            continue
        low, middle, high = values.quantile([0.25, 0.5, 0.75])
        if high > low and len(far := values[abs(values - middle) > _FAR_IN_QUARTILE_RANGES * (high - low)]):
            listed = ", ".join(f"{value:g} for {person}" for person, value in far.items())
            yield (
                f'"{name}" is {listed}, where half the people lie from {low:g} to {high:g}. That dominates '
                "its slope. If it is a code for no value, declare it in [data] missing."
            )
        counted = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
        if counted and name not in test.slopes and len(distinct) <= len(values) / 2:
            yield (
                f'"{name}" holds the numbers {distinct[0]:g} to {distinct[-1]:g}, and was taken as an '
                "amount. If they stand for groups, list them in levels; if not, name it in slopes."
            )

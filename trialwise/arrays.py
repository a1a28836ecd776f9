"""The types that all libraries share, and a quick median."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from trialwise.spaces.space import Bools, Floats, Ints
from trialwise.spaces.volume import Grid

__all__ = ["Bools", "Floats", "Grid", "Ints", "Point", "Tail", "Trials", "median"]

Point = tuple[float, float, float]
Tail = Literal["both", "positive", "negative"]
Trials = Mapping[str, pd.DataFrame]
"""Each person's trial table, by participant_id."""


def median(values: Floats, axis: int = -1) -> Floats:
    """Pass over NaN. NumPy's own function is many times slower, and warns where all are NaN."""
    ordered, count = np.sort(values, axis), np.isfinite(values).sum(axis, keepdims=True)
    middle = np.concatenate([(count - 1) // 2, count // 2], axis)
    return np.asarray(np.take_along_axis(ordered, middle, axis).mean(axis))

"""One weight for each person, from their first-level variance and the variance between people.

The weighted test is Knapp and Hartung's (2003). Weights depend on the data only through the squares of the
null model's residuals, so flipping the signs of those would leave them as they are.
"""

from dataclasses import replace

import numpy as np

from trialwise.arrays import Floats, median
from trialwise.glm.group.statistic import Hypothesis, residuals, split_missing

# Between-person variances to try, in units of the median person's first-level variance.
_BETWEEN = np.logspace(-2, 4, 121)
_ENOUGH_VOXELS = 16_384


def thinned(values: Floats) -> Floats:
    """Keep evenly spaced voxels, enough to settle one number for each person."""
    return values[..., :: 1 + values.shape[-1] // _ENOUGH_VOXELS]


def weigh_people(hypothesis: Hypothesis, values: Floats, variances: Floats) -> Hypothesis:
    """Give `hypothesis` a precision for each person. `variances` is people x voxels.

    A person's total variance is taken to be s (v + b), where v is theirs from the first level, and b and s
    are fitted by maximum likelihood. s may be below 1, since the mean of a region varies less than its
    voxels. Whoever has no variance above 0 counts as the median person.
    """
    present = split_missing(hypothesis, values)[1]
    known = present & np.isfinite(variances) & (variances > 0)
    variances = np.where(known, variances, np.nan)
    usual = median(variances, 0)
    own = np.nan_to_num(median(variances / usual, 1), nan=1.0)

    # Under rough weights, one wild map cannot spill into everyone's residuals.
    rough = replace(hypothesis, precision=1 / (own + 1))
    errors = residuals(basis := rough.null_design, *split_missing(rough, values))
    left = 1 - np.square(basis).sum(axis=1)
    if not (informs := known.any(axis=1) & (left > 1e-6)).any():
        return hypothesis
    totals = np.sum(np.square(errors).mean(axis=1) / usual, axis=1, where=known)
    squares = (totals * (own + 1))[informs] / (known.sum(axis=1) * left)[informs]

    shapes = own[informs] + _BETWEEN[:, None]
    spread = (squares / shapes).mean(axis=1)
    scale = spread.clip(np.finfo(float).tiny, 1)
    deviance = np.log(shapes).mean(axis=1) + np.log(scale) + spread / scale
    precision = 1 / (own + _BETWEEN[deviance.argmin()])
    return replace(hypothesis, precision=precision / precision.mean())

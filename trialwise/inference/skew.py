"""Lowers z where skewed errors inflate it, before it meets a null that takes errors to be symmetric."""

from collections.abc import Callable
from functools import reduce
from itertools import combinations_with_replacement, permutations, product

import numpy as np
import scipy

from trialwise.arrays import Bools, Floats
from trialwise.glm.group.statistic import Hypothesis, residuals, split_missing
from trialwise.spaces.space import FWHM_PER_SD, Graph

Pool = Callable[[Floats], Floats]
"""Gives each position a weighted sum of the values around it."""

# The skewness of n people falls short of the population's by about 1 + this / n.
_SHORTFALL = 6
# Skewness is pooled over this many times the residuals' FWHM, so that a peak does not judge itself.
_WIDTH = 2
_MOST_STEPS = 200


def pool_in_volume(mask: Bools, fwhm_voxels: Floats) -> Pool:
    def pool(values: Floats) -> Floats:
        volume = np.zeros(mask.shape, dtype=np.float32)
        volume[mask] = values
        sd = _WIDTH * fwhm_voxels / FWHM_PER_SD
        return np.asarray(scipy.ndimage.gaussian_filter(volume, sd, mode="constant", truncate=3)[mask])

    return pool


def pool_on_graph(graph: Graph, errors: Floats) -> Pool:
    """Average over neighbours as often as the smoothness of `errors` asks. Parcels have none to pool with."""
    first, second = pairs = graph.pairs
    if not pairs.size:
        return lambda values: values
    unit = np.nan_to_num(errors)
    unit /= np.linalg.norm(unit, axis=0).clip(np.finfo(unit.dtype).tiny)
    alike = np.clip(sum(row[first] @ row[second] for row in unit) / len(first), 0.5, 1 - 1e-6)
    # In edges, the kernel behind that correlation has a variance of -1 / (4 ln r), and a step adds 3 / 7.
    steps = min(round(_WIDTH**2 / (-4 * np.log(alike)) * 7 / 3), _MOST_STEPS)
    links = scipy.sparse.coo_array((np.ones(len(first)), tuple(pairs)), shape=(unit.shape[1],) * 2)
    links = (links + links.T + scipy.sparse.eye_array(unit.shape[1])).tocsr()
    counts = links.sum(axis=1)
    return lambda values: reduce(lambda each, _: links @ each / counts, range(steps), values)


def guard_against_skew(hypothesis: Hypothesis, values: Floats, z: Floats, pool: Pool) -> Floats:
    """Return z / (1 + K |z| / 3), where K is the estimate's skewness against its own direction, if any.

    With errors skewed to the right, a sample that lacks the long tail has both a low mean and a small SD, so
    t runs too far to the left. The divisor is the leading term of Hall's (1992) correction, used only where
    it lowers z. One voxel's skewness is too noisy, so K is the larger of the map's mean skewness and the
    local mean less its standard error. F is guarded as the t of the contrast that is strongest at each voxel.
    """
    plain, (data, present) = hypothesis.orthonormal(), split_missing(hypothesis, values)
    shares = np.linalg.qr(plain.design @ plain.weights.T)[0]
    errors = residuals(plain.design, data, present)
    sizes = np.square(shares).sum(axis=1)
    length = np.sqrt(np.einsum("n,nmv,nmv->v", sizes, errors, errors)).clip(np.finfo(float).tiny)
    errors /= length
    estimate = np.tensordot(shares.T, residuals(hypothesis.null_design, data, present), 1) / length
    axes = list(product(*map(range, estimate.shape[:2])))

    def moment(indices: tuple[int, ...], factors: Floats | float = 1.0) -> Floats:
        rows, measures = zip(*(axes[index] for index in indices), strict=True)
        weights = factors * shares[:, rows].prod(axis=1)
        return np.asarray(weights @ reduce(np.multiply, (errors[:, each] for each in measures)))

    covariance = np.empty((len(z), len(axes), len(axes)))
    for j, k in combinations_with_replacement(range(len(axes)), 2):
        covariance[:, j, k] = covariance[:, k, j] = moment((j, k)) + 1e-9 * (j == k)
    estimate = estimate.reshape(len(axes), -1)
    direction = np.linalg.solve(covariance, estimate.T[..., None])[..., 0].T
    direction /= np.sqrt((direction * (covariance.mean(axis=0) @ direction)).sum(axis=0)).clip(1e-30)

    # People count alike in the SD but not in a slope or a weighted mean. For plain means the factor is 1.
    groups = hypothesis.variance_groups
    counts = np.bincount(groups)[groups]
    factors = (3 * np.bincount(groups, sizes)[groups] / counts / sizes.clip(1e-12) - 1) / 2
    factors *= 1 + _SHORTFALL / counts
    # With signs flipped at random, what is left of the local skewness is its error.
    flipped = factors * np.random.default_rng(0).choice([-1, 1], len(factors))
    overall, local, error = np.zeros((3, len(z)))
    total = pool(np.ones(len(z)))
    for each in combinations_with_replacement(range(len(axes)), 3):
        along = -len(set(permutations(each))) * direction[list(each)].prod(axis=0)
        third = moment(each, factors)
        overall += along * third.mean()
        local += along * pool(third) / total
        error += along * pool(moment(each, flipped)) / total
    # The more the map's skewness truly varies, the less of a local value is error.
    margin = error.std() * error.var() / max(error.var(), (local - overall).var(), 1e-30)
    skew = np.maximum(overall, local - margin).clip(0)
    return np.asarray(z / (1 + skew * np.abs(z) / 3))

"""Family-wise error by permutation: the largest peak, cluster and TFCE score of each rearrangement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import call
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from trialwise.arrays import Bools, Floats, Ints, Tail
from trialwise.errors import InputError
from trialwise.glm.group.statistic import Hypothesis, split_missing
from trialwise.inference.checks import as_mask, graph_of
from trialwise.inference.directions import height
from trialwise.inference.peaks import tail_signs
from trialwise.inference.permutation_draws import Draws, flip_signs, permute_people
from trialwise.spaces import Graph, Space

BRAIN = "brain"

# Null maps are float32 and their z is interpolated, so a tie with the observed value is only near.
_TIE = 1e-4
_VALUES_AT_ONCE = 2**22
# With fewer voxels, or a lower threshold, it saves nothing to screen out those that form no cluster.
_FEWEST_SCREENED, _LOWEST_SCREENED_Z = 4096, 2.0
_SCREENED_DRAWS = 128

Remember = Callable[..., Any]
"""Calls a function with the arguments that follow it, or returns what the same call gave before."""


@dataclass(frozen=True, eq=False)
class Maxima:
    """The null distribution of the largest value in a volume: one sorted array, or several if conjoined."""

    draws: tuple[Floats, ...]
    in_order: tuple[Floats, ...] = ()
    """The same values as they were drawn, so that tests with the same draws can be set side by side."""

    @classmethod
    def of(cls, *in_order: Floats) -> Self:
        return cls(tuple(map(np.sort, in_order)), in_order)

    def p(self, observed: ArrayLike) -> Floats:
        """The share of rearrangements, the observed one included, whose maximum reaches each value."""
        observed = np.asarray(observed)
        reach = observed if observed.dtype.kind in "iu" else observed - _TIE * np.abs(observed)
        shares = [np.maximum(len(each) - np.searchsorted(each, reach), 1) / len(each) for each in self.draws]
        return np.asarray(np.max(shares, axis=0))

    def threshold(self, alpha: float = 0.05) -> float:
        """Values above this have p <= `alpha`. NaN if there are too few rearrangements for any to."""
        allowed = [int(alpha * len(each) + 1e-9) for each in self.draws]
        if not all(allowed):
            return np.nan
        return max(float(each[-count - 1]) for each, count in zip(self.draws, allowed, strict=True))


@dataclass(frozen=True, eq=False)
class PermutationNull:
    """Null distributions by volume: "brain", or a region's name. All are over the tested tails together."""

    peak: Mapping[str, Maxima]
    """In z, measured in the tested direction."""
    size: Mapping[str, Maxima]
    """In voxels, or on a surface in mm²."""
    mass: Mapping[str, Maxima]
    """The sum over a cluster of z above the forming threshold."""
    tfce: Mapping[str, Maxima]
    """Empty unless asked for. The whole map is enhanced, and the maximum taken in each volume."""
    count: int
    exact: bool
    scheme: str


class _Search(NamedTuple):
    """What is measured in each rearranged map, and the rearrangements."""

    tail: Tail
    forming: float
    tfce: bool
    draws: Draws


def forming_z(cluster_forming_p: float, tail: Tail) -> float:
    """The height above which voxels form clusters. With both tails, each has half of the p.

    >>> round(forming_z(0.05, "both"), 2)
    1.96
    """
    if not 0 < cluster_forming_p < 0.5:
        raise InputError(f"the cluster-forming p is {cluster_forming_p:g}. Give a probability such as 0.001.")
    return float(-special.ndtri(cluster_forming_p / len(tail_signs(tail))))


def _volumes(mask: Bools, regions: Mapping[str, Bools], n_voxels: int) -> dict[str, Bools]:
    """Return the brain and each region over the mask's voxels."""
    mask = as_mask(mask, np.shape(mask))
    if mask.sum() != n_voxels or BRAIN in regions:
        raise InputError(f'give values for the mask\'s {mask.sum()} voxels, and name no region "{BRAIN}".')
    volumes = {name: as_mask(region, mask.shape)[mask] for name, region in {BRAIN: mask, **regions}.items()}
    if empty := [name for name, volume in volumes.items() if not volume.any()]:
        raise InputError(f"there is no voxel of the mask in: {', '.join(empty)}. Leave them out.")
    return volumes


def permutation_null(
    hypothesis: Hypothesis,
    values: Floats,
    mask: Bools,
    *,
    regions: Mapping[str, Bools] | None = None,
    tail: Tail = "both",
    cluster_forming_p: float = 0.001,
    permutations: int = 5000,
    tfce: bool = False,
    seed: int = 0,
    space: Space | None = None,
    remember: Remember = call,
) -> PermutationNull:
    """Rearrange the null model's residuals, and keep each draw's maxima in the brain and in each region.

    `values` is as for `fit_group`, over `mask`, all of which must be testable. It is 3D, unless `space` is
    given, and each region overlaps it. F has one tail, whatever is asked. Where a hypothesis is both
    permuted and flipped, each p is the larger of the two, and so holds if either's assumption does.
    """
    graph, volumes = graph_of(mask, space), _volumes(mask, regions or {}, values.shape[-1])
    inside = np.stack(list(volumes.values()))
    if permutations < 1:
        raise InputError(f"{permutations} permutations were asked for. Ask for 1 or more.")
    data, present = split_missing(hypothesis, values)
    tail = tail if len(hypothesis.weights) * data.shape[1] == 1 else "positive"
    forming = forming_z(cluster_forming_p, tail)
    # Who has a voxel is tied to the person, so with gaps only signs can change.
    permuted = hypothesis.exchangeable and bool(present.all())
    schemes = [replace(hypothesis, exchangeable=permuted)]
    if permuted and hypothesis.also_flipped:
        schemes.append(replace(hypothesis, exchangeable=False))
    nulls, symmetric = [], tail == "both" or len(hypothesis.weights) * data.shape[1] > 1
    for scheme in schemes:
        rng = np.random.default_rng(seed)
        if scheme.exchangeable:
            draws = permute_people(scheme, permutations, rng)
        else:
            draws = flip_signs(len(data), permutations, rng, symmetric=symmetric)
        search = _Search(tail, forming, tfce, draws)
        # Without TFCE, a region's maxima need only its own voxels, and the brain's need no region.
        found = remember(_maxima, scheme, data, present, graph, inside if tfce else inside[:1], search)
        if regions and not tfce:
            own, covered = inside[1:].any(axis=0), np.array(mask, dtype=bool)
            covered[covered] = own
            there = graph_of(covered, space), inside[1:].compress(own, axis=1)
            found = np.hstack([found, _maxima(scheme, data[..., own], present[:, own], *there, search)])
        peak, size, mass, scores = (dict(zip(volumes, map(Maxima.of, each), strict=True)) for each in found)
        about = len(draws), draws.exact, "permutations" if scheme.exchangeable else "sign flips"
        nulls.append(PermutationNull(peak, size, mass, scores if tfce else {}, *about))
    return conjoin_nulls(nulls)


def _maxima(
    hypothesis: Hypothesis, data: Floats, present: Bools, graph: Graph, inside: Bools, search: _Search
) -> Floats:
    """Return the largest z, size, mass and TFCE score (0 unless asked for), each as volumes x draws."""
    # These load numba, which a run with nothing to do would otherwise wait for.
    from trialwise.inference.permutation_lattice import raise_to_largest_clusters
    from trialwise.inference.permutation_maps import rearranged_maps
    from trialwise.inference.tfce_lattice import enhance

    (tail, forming, tfce, draws), n_voxels = search, data.shape[-1]
    most = max(256, 4096 // n_voxels)  # the one value of an ROI mean takes many more draws at once
    batch = min(max(_VALUES_AT_ONCE // n_voxels, 8), len(draws), most)
    screened = len(inside) == 1 and n_voxels >= _FEWEST_SCREENED and forming > _LOWEST_SCREENED_Z and not tfce
    maps = rearranged_maps(hypothesis, data, present, batch, screened)
    cut = np.float32(maps.score_at(forming))
    peaks = np.full((len(draws), len(inside)), -np.inf, dtype=np.float32)
    clusters, enhanced = np.zeros((*peaks.shape, 2)), np.zeros(peaks.shape)

    def cluster(now: Ints, flat: Ints, scores: Floats) -> None:
        largest = clusters[now]
        for sign in tail_signs(tail):
            kept = sign * scores > cut
            excess = maps.to_z(sign * scores[kept]) - np.float32(forming)
            raise_to_largest_clusters(flat[kept], excess, inside, graph.links, largest)
        clusters[now] = largest

    left = np.arange(len(draws))
    if screened and hasattr(maps, "survivors"):
        for now in np.split(left, range(step := max(batch, _SCREENED_DRAWS), len(left), step)):
            draw, voxel, scores = maps.survivors(draws.rows[now], draws.signs[now], float(cut))
            np.maximum.at(peaks[:, 0], now[draw], height(scores, tail))
            kept = np.flatnonzero(np.abs(scores) > cut)
            order = np.argsort(flat := draw[kept] * n_voxels + voxel[kept])
            cluster(now, flat[order], scores[kept[order]])
        # Where nothing passes, the largest value may be among those that were screened out.
        left = np.flatnonzero(peaks <= cut)
    voxels = [slice(None) if each.all() else np.flatnonzero(each) for each in inside]
    space = np.empty((batch, n_voxels), dtype=np.float32)
    for start in range(0, len(left), batch):
        now = left[start : start + batch]
        maps.scores(draws.rows[now], draws.signs[now], scores := space[: len(now)])
        heights = height(scores, tail)
        peaks[now] = np.transpose([heights[:, each].max(axis=1) for each in voxels])
        cluster(now, flat := np.flatnonzero(heights > cut), scores.ravel()[flat])
        for number, row in zip(now, scores, strict=True) if tfce else ():
            image = enhance(maps.to_z(row), graph, tail)
            enhanced[number] = [image[each].max() for each in voxels]
    return np.stack([maps.to_z(peaks).T, *clusters.T, enhanced.T])


def conjoin_nulls(nulls: Sequence[PermutationNull]) -> PermutationNull:
    """The null for the weakest of several tests: a value's p is the largest that any of them gives it.

    A conjunction is false as soon as one part is, and its peaks and clusters are no larger than that part's.
    Rearranging all parts at once would test only that some part holds.
    """

    def join(field: str) -> dict[str, Maxima]:
        parts = [getattr(null, field) for null in nulls]
        return {
            name: Maxima.of(*(each for part in parts for each in part[name].in_order)) for name in parts[0]
        }

    return PermutationNull(
        **{field: join(field) for field in ("peak", "size", "mass", "tfce")},
        count=min(null.count for null in nulls),
        exact=all(null.exact for null in nulls),
        scheme=" and ".join(dict.fromkeys(null.scheme for null in nulls)),
    )

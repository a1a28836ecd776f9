"""Statistic maps of rearranged data, many at a time (Freedman and Lane, 1983; Winkler et al., 2014)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import linalg, special

from trialwise.arrays import Bools, Floats, Ints
from trialwise.compiled import compiled
from trialwise.errors import InputError
from trialwise.glm.group.fit import to_z
from trialwise.glm.group.statistic import (
    Hypothesis,
    Projection,
    cross_products,
    estimate_effects,
    project,
    residual_squares,
    residuals,
    welch_james,
)

# z is tabulated over s / (s + _KNEE), with s = |t| or sqrt(F), and over 1 / sqrt(df). Both lie in [0, 1].
_KNEE = 4.0
_HEIGHT_STEPS, _DF_STEPS = 512, 256
# Intermediate arrays of this many values stay in the processor's cache.
_CACHED_VALUES = 131_072
_BLOCK, _SCREENED_VOXELS, _STRETCH = 1024, 2048, 128

Survivors = tuple[Ints, Ints, Floats]
"""The draws, voxels and scores of all values beyond a threshold, in either tail, and of some others."""


@cache
def _z_table(rank: int) -> Floats:
    share = np.linspace(0, 1, _HEIGHT_STEPS + 1).clip(1e-6, 1 - 1e-6)
    root, df = np.meshgrid(_KNEE * share / (1 - share), np.linspace(0, 1, _DF_STEPS + 1).clip(1e-3) ** -2)
    table = to_z(root if rank == 1 else root**2, rank, df)
    table[:, 0] *= rank > 1
    return table.clip(-40, 40).astype(np.float32)


@compiled(error_model="numpy")
def _look_up(table: Floats, stat: Floats, df: Floats, signed: bool) -> Floats:
    """Interpolate z for flat `stat`. `df` has one value, or one for each."""
    z = np.empty(len(stat), np.float32)
    xs, ys = np.empty((2, _BLOCK), np.float32)
    flat, width = table.ravel(), np.uint32(_HEIGHT_STEPS + 1)
    last_x, last_y = np.float32(_HEIGHT_STEPS - 1e-3), np.float32(_DF_STEPS - 1e-3)
    for start in range(0, len(stat), _BLOCK):
        # The arithmetic has loops of its own, which the compiler can vectorise.
        values, out = stat[start : start + _BLOCK], z[start : start + _BLOCK]
        for i in range(len(values)):
            root = abs(values[i]) if signed else np.sqrt(abs(values[i]))
            x = np.float32(_HEIGHT_STEPS) * root / (root + np.float32(_KNEE))
            # A rearrangement can leave no error variance, and so NaN. It counts as the largest value.
            xs[i] = x if x < last_x else last_x
        own = df[start : start + _BLOCK] if len(df) > 1 else df
        for i in range(len(own)):
            y = np.float32(_DF_STEPS) / np.sqrt(own[i])
            ys[i] = y if y < last_y else last_y
        ys[len(own) :] = ys[0]
        for i in range(len(values)):
            j, k = np.uint32(ys[i]), np.uint32(xs[i])
            across, down, at = xs[i] - np.float32(k), ys[i] - np.float32(j), j * width + k
            low = flat[at] + across * (flat[at + np.uint32(1)] - flat[at])
            high = flat[at + width] + across * (flat[at + width + np.uint32(1)] - flat[at + width])
            value = low + down * (high - low)
            out[i] = np.copysign(value, values[i]) if signed else value
    return z


def _fast_z(stat: Floats, rank: int, df: Floats) -> Floats:
    df = df if df.size == 1 else np.broadcast_to(df, stat.shape).flatten()
    return np.asarray(_look_up(_z_table(rank), stat.ravel(), df.ravel(), rank == 1)).reshape(stat.shape)


def _unit_residuals(hypothesis: Hypothesis, data: Floats, present: Bools) -> Floats:
    """The null model's residuals, scaled at each voxel so that float32 holds them whatever their units."""
    errors = residuals(hypothesis.null_design, data, present)
    lengths = np.linalg.norm(errors, axis=0)
    if not lengths.all():
        raise InputError(
            "some voxels hold no variation. Keep only those where `fit_group` gives a statistic."
        )
    if data.shape[1] > 1:
        # Mixing measures changes no statistic, and float32 has too few digits to invert correlated ones.
        return np.linalg.qr(errors.transpose(2, 0, 1))[0].transpose(1, 2, 0).astype(np.float32)
    return np.asarray(errors / lengths, dtype=np.float32)


@compiled()
def _passing(scores: Floats, cut: float) -> Ints:
    """List the places of the scores beyond `cut`. Most stretches have none, and are passed over."""
    places, found = np.empty(len(scores), np.int64), 0
    for start in range(0, len(scores), _STRETCH):
        part, passes = scores[start : start + _STRETCH], False
        for i in range(len(part)):
            passes |= abs(part[i]) > cut
        for i in range(len(part) if passes else 0):
            if abs(part[i]) > cut:
                places[found], found = start + i, found + 1
    return places[:found]


class CorrelationMaps:
    """A t test with one variance and no other column. Then t is monotone in one matrix product."""

    def __init__(self, hypothesis: Hypothesis, data: Floats, present: Bools) -> None:
        plain = hypothesis.orthonormal()
        direction = plain.design @ plain.weights[0]
        self._direction = (direction / np.linalg.norm(direction)).astype(np.float32)
        self._errors = _unit_residuals(hypothesis, data, present)[:, 0]
        self._df = len(data) - plain.design.shape[1]

    def scores(self, rows: Ints, signs: Floats, out: Floats) -> None:
        """Fill draws x voxels with values that rise with z, and are 0 where it is."""
        np.matmul(self._direction[rows] * signs.astype(np.float32), self._errors, out=out)

    def survivors(self, rows: Ints, signs: Floats, cut: float) -> Survivors:
        weights, found = self._direction[rows] * signs.astype(np.float32), []
        for start in range(0, self._errors.shape[1], step := _CACHED_VALUES // len(rows)):
            scores = weights @ self._errors[:, start : start + step]
            draw, voxel = np.divmod(_passing(scores.ravel(), np.float32(cut)), scores.shape[1])
            found.append((draw, voxel + start, scores[draw, voxel]))
        draw, voxel, scores = map(np.concatenate, zip(*found, strict=True))
        return draw, voxel, scores

    def to_z(self, scores: Floats) -> Floats:
        t = scores * np.sqrt(self._df / np.maximum(1 - scores * scores, 1e-12))
        return _fast_z(t, 1, np.array([self._df], dtype=np.float32))

    def score_at(self, z: float) -> float:
        t = -special.stdtrit(self._df, special.ndtr(-z))
        return float(t / np.sqrt(t * t + self._df))


def _z_of_sums(projection: Projection, sums: Floats, squares: Floats) -> Floats:
    estimate, shares = estimate_effects(projection, sums, residual_squares(projection, sums, squares))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        stat, df = welch_james(estimate, shares, projection.df, len(projection.estimate))
    return _fast_z(stat, len(estimate), df)


class GeneralMaps:
    """Any hypothesis. The scores are z, since degrees of freedom can differ between voxels and draws."""

    def __init__(self, hypothesis: Hypothesis, data: Floats, present: Bools, step: int) -> None:
        """So many voxels are taken in each `step`."""
        errors = _unit_residuals(hypothesis, data, present)
        unit_weights = hypothesis.weights / np.linalg.norm(hypothesis.orthonormal().weights, axis=1)[:, None]
        hypothesis = replace(hypothesis, weights=unit_weights)
        shared = project(hypothesis, np.ones((len(data), 1), dtype=bool), np.float32)
        self._basis, self._blocks, self._members = shared.basis, shared.blocks, hypothesis.members
        self._chunks = []
        for start in range(0, data.shape[-1], step):
            voxels = slice(start, start + step)
            part, who = np.ascontiguousarray(errors[..., voxels]), present[:, voxels]
            projection = shared if who.all() else project(hypothesis, who, np.float32)
            by_group = [part[own].reshape(own.sum(), -1) for own in self._members]
            self._chunks.append((voxels, by_group, cross_products(hypothesis, part), projection))

    def _sums(self, rows: Ints, signs: Floats) -> Iterator[Floats]:
        """Yield sums x draws x measures x voxels for each chunk."""
        bases = np.moveaxis(self._basis[rows] * signs[..., None].astype(np.float32), -1, 0)
        # People stay in their variance group, so each group's sums take only its own people.
        groups = zip(self._blocks, self._members, strict=True)
        stacked = [bases[block][..., own].reshape(-1, own.sum()) for block, own in groups]
        for _, by_group, squares, _ in self._chunks:
            sums = np.empty((len(bases), len(rows), *squares.shape[2:]), np.float32)
            for block, basis, errors in zip(self._blocks, stacked, by_group, strict=True):
                np.matmul(basis, errors, out=sums[block].reshape(len(basis), errors.shape[1]))
            yield sums

    def scores(self, rows: Ints, signs: Floats, out: Floats) -> None:
        """Fill draws x voxels with z."""
        for (voxels, _, squares, projection), sums in zip(self._chunks, self._sums(rows, signs), strict=True):
            out[:, voxels] = _z_of_sums(projection, sums.swapaxes(1, 2), squares)

    def to_z(self, scores: Floats) -> Floats:
        return scores

    def score_at(self, z: float) -> float:
        return z


@compiled(error_model="numpy", fastmath={"contract"})
def _beyond(sums: Floats, effects: Floats, spreads: Floats, totals: Floats) -> Bools:
    """Mark the draws x voxels at which terms (effect @ sums)^2 / (total - spread @ sums^2) add up past 1."""
    _, n_draws, n_measures, n = sums.shape
    marks = np.empty((n_draws, n), np.bool_)
    bound, effect, explained = np.zeros(n, np.float32), np.zeros(n, np.float32), np.zeros(n, np.float32)
    for draw in range(n_draws):
        for term in range(len(effects)):
            for k in range(len(sums)):
                for measure in range(n_measures):
                    row, a, b = sums[k, draw, measure], effects[term, k, measure], spreads[term, k]
                    for v in range(n if a or b else 0):
                        effect[v] += a * row[v]
                        explained[v] += b * row[v] * row[v]
            total = totals[term]
            for v in range(n):
                share, error = effect[v] * effect[v], total[v] - explained[v]
                bound[v] += share / error if error > 0 else np.float32(2)
                effect[v] = explained[v] = 0
        marked = marks[draw]
        for v in range(n):
            marked[v], bound[v] = bound[v] > 1, 0
    return marks


class ScreenedMaps(GeneralMaps):
    """A test without gaps, and with one variance group or one measure. Few voxels need their df and z.

    The others fail a bound on r F, the Wald statistic, even at the most df possible. For t the bound is t^2.
    For F it adds up each group's own Wald statistic, since testing them apart explains no less. Measures are
    orthonormal, so they leave errors of 1 - |sums|^2 or more.
    """

    def __init__(self, hypothesis: Hypothesis, data: Floats, present: Bools) -> None:
        rows, measures = len(hypothesis.weights), data.shape[1]
        super().__init__(hypothesis, data, present, _SCREENED_VOXELS)
        self._projection = projection = self._chunks[0][3]
        self._squares = np.concatenate([chunk[2] for chunk in self._chunks], axis=-1)
        self._rank, self._most_df = rows * measures, projection.df.sum() * min(rows, measures)
        sizes = [block.stop - block.start for block in projection.blocks]
        self._groups, estimate = np.repeat(np.arange(len(sizes)), sizes), projection.estimate[..., 0]
        terms = [(estimate[0, :, None], projection.spread[:, 0, 0, 0])]
        if self._rank > 1:
            terms = [
                (np.outer(row, measure), inverse_df)
                for group, inverse_df in enumerate(np.diag(1 / projection.df[:, 0]))
                for row in linalg.orth((estimate * (self._groups == group)).T).T
                for measure in np.eye(measures)
            ]
        self._effects, self._spreads = (np.array(each, np.float32) for each in zip(*terms, strict=True))

    def survivors(self, rows: Ints, signs: Floats, cut: float) -> Survivors:
        p = special.ndtr(0.01 - cut) * (2 if self._rank == 1 else 1)  # the margin covers rounding
        spreads = np.float32(self._rank * special.fdtri(self._rank, self._most_df, 1 - p)) * self._spreads
        found, of_sums = [], np.ascontiguousarray(spreads[:, self._groups])
        for (voxels, _, squares, _), sums in zip(self._chunks, self._sums(rows, signs), strict=True):
            marks = _beyond(sums, self._effects, of_sums, spreads @ squares[:, 0, 0])
            draw, voxel = np.divmod(np.flatnonzero(marks), marks.shape[1])
            found.append((draw, voxel + voxels.start, sums.swapaxes(1, 2)[:, :, draw, voxel]))
        draw, voxel, sums = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
        z = np.empty(len(draw), np.float32)
        for start in range(0, len(z), step := _CACHED_VALUES // self._rank**2):
            part = slice(start, start + step)
            own = np.ascontiguousarray(sums[:, :, None, part])
            z[part] = _z_of_sums(self._projection, own, self._squares.take(voxel[part], axis=-1))[0]
        return draw, voxel, z


def rearranged_maps(
    hypothesis: Hypothesis, data: Floats, present: Bools, draws_at_once: int, screened: bool
) -> CorrelationMaps | GeneralMaps:
    """Prepare people x measures x voxels for rearrangement."""
    plain_t = len(hypothesis.weights) == data.shape[1] == 1 and present.all()
    others = hypothesis.null_design
    # Permuting, unlike flipping, keeps residuals orthogonal to a constant.
    only_constant = others.shape[1] == 1 and hypothesis.exchangeable and np.allclose(others, others[0])
    if plain_t and len(hypothesis.members) == 1 and (not others.size or only_constant):
        return CorrelationMaps(hypothesis, data, present)
    if screened and present.all() and 1 in (data.shape[1], len(hypothesis.members)):
        return ScreenedMaps(hypothesis, data, present)
    rank = len(hypothesis.weights) * data.shape[1]
    return GeneralMaps(hypothesis, data, present, max(_CACHED_VALUES // (draws_at_once * rank**2), 64))

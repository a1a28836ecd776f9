"""Cross-validated log evidence of rival designs (after Soch, Haynes and Allefeld, 2016).

Each run in turn is predicted from the others. All designs share one whitening, one noise variance and one set
of nuisance regressors, so only their own regressors tell them apart.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from trialwise.arrays import Bools, Floats
from trialwise.glm.first_level.model import RunModel, solve_design
from trialwise.glm.first_level.noise import apply_by_class, estimate_noise
from trialwise.glm.first_level.passband import SpectralSample
from trialwise.glm.first_level.residuals import RunSeries
from trialwise.glm.first_level.spool import Spool
from trialwise.glm.linear import eliminate, orthonormal_basis, residuals

# A regressor of which less than this share is left counts as explained by others.
_EXPLAINED = 1e-6
_MATRIX_VALUES_AT_ONCE = 2**20


class Rivals:
    """Designs taken apart into what they all share and what each has of its own."""

    def __init__(self, nuisance: Sequence[RunModel], designs: Sequence[Sequence[pd.DataFrame]]) -> None:
        """`nuisance` has each run's regressors of no interest; `designs` the rest, per design and run."""
        edges = np.cumsum([0, *(len(run.matrix) for run in nuisance)])
        rows = [slice(*pair) for pair in pairwise(edges)]
        stacked = [pd.concat(design).fillna(0).to_numpy(dtype=np.float64) for design in designs]
        columns = np.hstack(stacked)
        columns /= np.maximum(np.linalg.norm(columns, axis=0), np.finfo(np.float64).tiny)
        owners = np.repeat(np.arange(len(designs)), [matrix.shape[1] for matrix in stacked])
        # Judged over all runs together: designs may differ only in how they scale one run against another.
        left = [np.linalg.norm(residuals(orthonormal_basis(matrix), columns), axis=0) for matrix in stacked]
        shared = np.max(left, axis=0) < _EXPLAINED
        self.runs = nuisance
        self.shared = [
            orthonormal_basis(np.hstack([run.regressors(), columns[part, shared]]))
            for run, part in zip(nuisance, rows, strict=True)
        ]
        own = np.vstack(
            [residuals(basis, columns[part]) for basis, part in zip(self.shared, rows, strict=True)]
        )
        for part in rows:
            own[part, np.linalg.norm(own[part], axis=0) < _EXPLAINED] = 0
        kept = own.any(axis=0)
        self.own = [own[part, kept] for part in rows]
        self.owners = owners[kept]
        self.n_designs = len(designs)

    @property
    def tied(self) -> bool:
        """Whether the designs explain the same things, as when a fitted model collapses into its rival."""
        return not len(self.owners)


class CrossValidation:
    """Collects what each fold says about the designs' own coefficients. A single run is cut in halves."""

    def __init__(self, rivals: Rivals, *, autoregressive: bool = True, on_disk: bool = False) -> None:
        """With `on_disk`, what is kept of each fold goes to a temporary file."""
        self._rivals, self._autoregressive = rivals, autoregressive
        # Per fold: Z'V^-1 Z for each class, and per voxel Z'V^-1 y, the noise precision and the class.
        self._grams: list[Floats] = []
        self._voxels: Spool | list[Floats] = Spool() if on_disk else []

    def add_run(self, index: int, series: Floats, bad_volumes: Sequence[int] = ()) -> None:
        """Take in run `index`, as centred series (volumes, voxels), and the volumes to model out."""
        if self._rivals.tied:
            return
        run, shared, own = self._rivals.runs[index], self._rivals.shared[index], self._rivals.own[index]
        if len(bad_volumes):
            shared = orthonormal_basis(np.hstack([shared, run.with_spikes(bad_volumes).nuisance()]))
        everything = solve_design(run, np.hstack([shared, own]), np.empty((0, 0)))[0]
        if self._autoregressive and (band := SpectralSample(series).passband(everything, run.tr)) is not None:
            run, shared, own = run.resampled(band), orthonormal_basis(band @ shared), band @ own
            series = band.astype(series.dtype) @ series
            everything = solve_design(run, np.hstack([shared, own]), np.empty((0, 0)))[0]
        noise = estimate_noise(everything, RunSeries(series), run.tr, autoregressive=self._autoregressive)
        white_shared, white_own = noise.whitener.apply(shared), noise.whitener.apply(own)
        edges = np.linspace(0, len(series), 2 if len(self._rivals.runs) > 1 else 3).astype(int)
        parts = np.zeros((len(edges) - 1, *white_own.shape))
        for part, rows in zip(parts, map(slice, edges, edges[1:]), strict=True):
            for group, (common, columns) in enumerate(zip(white_shared, white_own, strict=True)):
                part[group, rows] = residuals(orthonormal_basis(common[rows]), columns[rows])
        # A cell may be absent from one half. Whitening smears only a trace of it into that half.
        lengths = np.linalg.norm(parts, axis=2, keepdims=True)
        parts *= lengths > 1e-3 * lengths.max(axis=0)
        operators = np.stack([noise.whitener.apply_transpose(part).mT for part in parts])
        # The voxel's own noise level in the frequencies that these regressors occupy.
        power = (np.abs(noise.grid.transform(operators)) ** 2).sum(axis=(0, 2))[:, None]
        variance = noise.covariances(power @ noise.grid.shares)[0]
        information = np.square(parts).sum(axis=(0, 2, 3))[noise.classes]
        precision = np.divide(information, variance, out=np.zeros_like(variance), where=variance > 0)
        for part, each in zip(parts, operators, strict=True):
            self._grams.append(part.mT @ part)
            self._voxels.append(
                np.vstack([apply_by_class(each, noise.classes, series), precision, noise.classes])
            )

    def finish(self, kept: Bools) -> Floats:
        """Return (designs, kept voxels): the log evidence over that of the shared regressors, in nats."""
        voxels, owners = np.flatnonzero(kept), self._rivals.owners
        evidence = np.zeros((self._rivals.n_designs, len(voxels)))
        if self._rivals.tied:
            return evidence
        step = max(1, _MATRIX_VALUES_AT_ONCE // (len(self._grams) * len(owners) ** 2))
        n_volumes = sum(len(run.matrix) for run in self._rivals.runs)
        present = np.array([np.diagonal(gram[0]) > 0 for gram in self._grams])
        for start in range(0, len(voxels), step):
            block = slice(start, start + step)
            folds = np.stack([fold[:, voxels[block]] for fold in self._voxels])
            precision, classes = folds[:, -2, None], folds[:, -1].astype(int)
            scores = precision * folds[:, :-2]
            grams = precision[:, None] * [
                gram.T.take(each, axis=2) for gram, each in zip(self._grams, classes, strict=True)
            ]
            for design, of_design in enumerate(evidence):
                of_design[block] = _predictive(scores, grams, present & (owners == design), n_volumes)
        return evidence


def _predictive(scores: Floats, grams: Floats, present: Bools, n_volumes: int) -> Floats:
    """Sum ln p(fold | other folds) over folds: scores are (folds, k, voxels), grams (folds, k, k, voxels).

    A coefficient that no other fold holds is predicted to be 0. The prior is worth one volume of data.
    """
    score, gram = scores.sum(axis=0), grams.sum(axis=0)
    diagonal = np.arange(len(gram))
    gram[diagonal, diagonal] *= 1 + 1 / n_volumes
    gram[diagonal, diagonal] += np.finfo(np.float32).tiny
    total = np.zeros(score.shape[1])
    for fold, held in enumerate(present):
        learnt = np.flatnonzero(present.sum(axis=0) > held)
        pairs = np.ix_(learnt, learnt)
        total += _log_marginal(score[learnt], gram[pairs])
        total -= _log_marginal(score[learnt] - scores[fold][learnt], gram[pairs] - grams[fold][pairs])
    return total


def _log_marginal(score: Floats, gram: Floats) -> Floats:
    return np.asarray(sum(left**2 / pivot - np.log(pivot) for left, pivot in eliminate(score, gram)) / 2)

"""Lag products of a run's residuals, with the work that designs have in common done once."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from trialwise.arrays import Floats
from trialwise.glm.first_level.model import voxel_blocks
from trialwise.glm.first_level.passband import SpectralSample
from trialwise.glm.linear import orthonormal_basis, residuals

# With fewer voxels, splitting a design costs more than it saves.
_MANY_VOXELS = 10_000
# The compiled loop only spares the copying that BLAS does, which counts for little among more regressors.
_FEW_ROWS = 24


class RunSeries:
    """A run's series (volumes, voxels). If `shared` by designs, it keeps what nuisance regressors leave."""

    def __init__(self, values: Floats, shared: bool = False) -> None:
        self.values, self.shared = values, shared
        self._left: tuple[bytes, list[Floats]] = b"", []
        self._last: tuple[object, Floats] = None, np.empty(0)
        self._squares: dict[bytes, Floats] = {}

    @cached_property
    def sample(self) -> SpectralSample:
        return SpectralSample(self.values)

    def residual_products(self, basis: Floats, max_lag: int, nuisance: Floats | None = None) -> Floats:
        """Return the lag products (lags, voxels) of the residuals round an orthonormal `basis`.

        `nuisance` holds regressors within that basis which other designs may have too. It only saves time.
        """
        key = basis.tobytes(), max_lag, None if nuisance is None else nuisance.tobytes()
        if key != self._last[0]:  # a design may differ from the one before in its contrasts alone
            self._last = key, residual_lags(*self._without(nuisance, basis), max_lag)
        return self._last[1]

    def residuals(self, basis: Floats, nuisance: Floats | None = None) -> Iterator[Floats]:
        """Yield the residuals themselves, a block of voxels at a time."""
        return residual_blocks(*self._without(nuisance, basis))

    def _without(self, nuisance: Floats | None, basis: Floats) -> tuple[Floats, Iterable[Floats]]:
        """Return what `nuisance` leaves of the basis, and of each block of series."""
        blocks = (self.values[:, block] for block in voxel_blocks(self.values))
        if nuisance is None or self.values.shape[1] < _MANY_VOXELS:
            return basis, blocks
        common = orthonormal_basis(nuisance)
        own = np.linalg.svd(residuals(common, basis), full_matrices=False)[0]
        own = own[:, : basis.shape[1] - common.shape[1]]
        if not self.shared:  # the arithmetic is the same either way
            return own, residual_blocks(common, blocks)
        if self._left[0] != nuisance.tobytes():
            self._left = nuisance.tobytes(), []
            # One large array comes from the system faster than many small ones.
            space = np.empty(self.values.size, self.values.dtype)
            for block, fit in _fitted(common, blocks):
                self._left[1].append(np.subtract(block, fit, out=space[: fit.size].reshape(fit.shape)))
                space = space[fit.size :]
        return own, self._left[1]

    def filtered_squares(self, drift: Floats) -> Floats:
        """Return each voxel's sum of squares round its mean and `drift`."""
        if (key := drift.tobytes()) not in self._squares:
            basis = orthonormal_basis(np.column_stack([np.ones(len(drift)), drift]))
            self._squares[key] = self.residual_products(basis, 0)[0]
        return self._squares[key]


def _fitted(basis: Floats, blocks: Iterable[Floats]) -> Iterator[tuple[Floats, Floats]]:
    """Yield each block, with its fit by an orthonormal `basis`."""
    from trialwise.glm.first_level.loops import products  # this loads numba

    for block in blocks:
        rows = np.ascontiguousarray(basis.T, block.dtype)
        few = len(rows) <= _FEW_ROWS and block.flags.c_contiguous
        yield block, rows.T @ (products(rows, block, 0, block.shape[1]) if few else rows @ block)


def residual_blocks(basis: Floats, blocks: Iterable[Floats]) -> Iterator[Floats]:
    return (np.subtract(block, fit, out=fit) for block, fit in _fitted(basis, blocks))


def residual_lags(basis: Floats, blocks: Iterable[Floats], max_lag: int) -> Floats:
    """Return the lag products (lags, voxels) of what an orthonormal `basis` leaves of blocks of series."""
    from trialwise.glm.first_level.loops import lag_products

    sums = [lag_products(left, max_lag) for left in residual_blocks(basis, map(np.ascontiguousarray, blocks))]
    return np.hstack(sums) if sums else np.empty((max_lag + 1, 0))

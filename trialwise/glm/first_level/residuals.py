"""Lag products of a run's residuals, with the work that designs have in common done once."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from trialwise.arrays import Floats
from trialwise.glm.first_level.model import voxel_blocks
from trialwise.glm.first_level.passband import SpectralSample
from trialwise.glm.linear import orthonormal_basis, residuals

# With fewer voxels, splitting a design costs more than it saves.
_MANY_VOXELS = 10_000


class RunSeries:
    """A run's series (volumes, voxels), which remembers what nuisance regressors leave of it."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._nuisance, self._left = b"", list[Floats]()
        self._shared: Floats = np.empty((0, 0))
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

    def _without(self, nuisance: Floats | None, basis: Floats) -> tuple[Floats, Iterable[Floats]]:
        """Return what `nuisance` leaves of the basis, and of each block of series."""
        blocks = (self.values[:, block] for block in voxel_blocks(self.values))
        if nuisance is None or self.values.shape[1] < _MANY_VOXELS:
            return basis, blocks
        if self._nuisance != nuisance.tobytes():
            self._nuisance, self._shared, self._left = nuisance.tobytes(), orthonormal_basis(nuisance), []
            shared, space = self._shared.astype(self.values.dtype), np.empty_like(self.values).ravel("K")
            for block in blocks:  # one large array comes from the system faster than many small ones
                left, space = space[: block.size].reshape(block.shape), space[block.size :]
                self._left.append(np.subtract(block, shared @ (shared.T @ block), out=left))
        own = np.linalg.svd(residuals(self._shared, basis), full_matrices=False)[0]
        return own[:, : basis.shape[1] - self._shared.shape[1]], self._left

    def filtered_squares(self, drift: Floats) -> Floats:
        """Return each voxel's sum of squares round its mean and `drift`."""
        if (key := drift.tobytes()) not in self._squares:
            basis = orthonormal_basis(np.column_stack([np.ones(len(drift)), drift]))
            self._squares[key] = self.residual_products(basis, 0)[0]
        return self._squares[key]


def residual_lags(basis: Floats, blocks: Iterable[Floats], max_lag: int) -> Floats:
    """Return the lag products (lags, voxels) of what an orthonormal `basis` leaves of blocks of series."""
    from trialwise.glm.first_level.loops import lag_products, products  # this loads numba

    sums = []
    for block in map(np.ascontiguousarray, blocks):
        rows = np.ascontiguousarray(basis.T, block.dtype)
        sums.append(lag_products(block, rows.T @ products(rows, block, 0, block.shape[1]), max_lag))
    return np.hstack(sums) if sums else np.empty((max_lag + 1, 0))

"""The few residual images from which smoothness is estimated, gathered as the runs pass."""

from collections.abc import Iterable

import numpy as np

from trialwise.arrays import Floats, Ints

_MOST_IMAGES = 64


def sampled_images(n_images: int) -> Ints:
    """Return the evenly spaced images that SPM takes.

    >>> sampled_images(3).tolist(), sampled_images(127)[:3].tolist()
    ([0, 1, 2], [0, 2, 4])
    """
    return np.floor(np.linspace(0, n_images - 1, min(n_images, _MOST_IMAGES)) + 0.5).astype(int)


class ResidualSample:
    """Keeps those of all runs' residual images, and each voxel's sum of squares over every volume."""

    def __init__(self, n_volumes: int, n_voxels: int) -> None:
        self._volumes, self._seen, self._squares = sampled_images(n_volumes), 0, np.zeros(n_voxels)
        self._images = np.zeros((len(self._volumes), n_voxels), dtype=np.float32)

    def add_run(self, blocks: Iterable[Floats], n_volumes: int) -> None:
        """Take the next run's residuals, as blocks of voxels in order."""
        rows, start = self._volumes - self._seen, 0
        own = (rows >= 0) & (rows < n_volumes)
        for left in blocks:
            block = slice(start, start := start + left.shape[1])
            self._images[own, block] = left[rows[own]]
            self._squares[block] += np.einsum("tv,tv->v", left, left)
        self._seen += n_volumes

    def normalized(self, voxels: Ints) -> Floats:
        """Return the images at some voxels, each voxel divided by its root mean square."""
        scale = np.sqrt(self._squares[voxels] / self._seen).astype(np.float32)
        return np.asarray(self._images.take(voxels, axis=1) / np.where(scale > 0, scale, np.inf))

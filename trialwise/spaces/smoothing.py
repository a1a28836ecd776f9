"""SPM's smoothing kernel, applied along each axis in turn.

Blocks of volumes are (volumes, z, y, x): the order in which a NIfTI file holds them.
"""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from trialwise.spaces.space import FWHM_PER_SD, Bools, Floats


def smoothing_kernel(fwhm_voxels: float) -> Floats:
    """Return a Gaussian convolved with linear interpolation, sampled out to 6 SD.

    >>> smoothing_kernel(1.0).round(3).tolist()
    [0.0, 0.001, 0.167, 0.664, 0.167, 0.001, 0.0]
    """
    sd = fwhm_voxels / FWHM_PER_SD
    if not (radius := int(6 * sd + 0.5)):
        return np.ones(1)
    # On the negative side the twice-integrated Gaussian is small, so its second difference keeps its digits.
    x = np.arange(-radius - 1, 2) / sd
    half = np.diff(x * scipy.special.ndtr(x) + np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), 2)
    return np.asarray((kernel := np.concatenate([half, half[-2::-1]])) / kernel.sum())


class MaskSmoother:
    """Smooths the rows (volumes, voxels) of a mask (z, y, x) in place, taking all other voxels as zero."""

    def __init__(self, inside: Bools, fwhm_voxels: ArrayLike) -> None:
        """`fwhm_voxels` is ordered x, y, z."""
        spans = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        box = inside[tuple(slice(span[0], span[-1] + 1) for span in spans)]
        kernels = map(smoothing_kernel, np.broadcast_to(fwhm_voxels, 3)[::-1])
        tails = [kernel[len(kernel) // 2 :][:n] for kernel, n in zip(kernels, box.shape, strict=True)]
        # Zeros after each line and plane keep the kernel from reaching the next.
        box = np.pad(box, [(0, len(tail) - 1) for tail in tails])
        self._tails = tuple(tail.astype(np.float32) for tail in tails)
        self._strides, self._places = (box[0].size, box.shape[2], 1), np.flatnonzero(box).astype(np.uint32)
        self._planes = np.unique([0, *box.sum(axis=(1, 2)).cumsum()])

    def __call__(self, series: Floats) -> Floats:
        from trialwise.spaces.convolution import convolve_rows  # this loads numba

        if series.shape[1:] != self._places.shape:  # the compiled loop checks no index
            raise ValueError(f"Rows of shape {series.shape[1:]} do not fill {len(self._places)} voxels.")
        convolve_rows(series, self._places, self._planes, self._tails, self._strides)
        return series


class Smoother:
    """Smooths float32 volumes of one shape. Zeros lie beyond their faces."""

    def __init__(self, shape: tuple[int, ...], fwhm_voxels: ArrayLike, *, renormalise_z: bool = True) -> None:
        """`shape` and `fwhm_voxels` are ordered x, y, z. SPM renormalises the kernel at the ends of z."""
        self._shape = tuple(shape[::-1])
        self._smoother = MaskSmoother(np.ones(self._shape, dtype=bool), fwhm_voxels)
        self._shares = np.ones((1, shape[2]), dtype=np.float32)
        if renormalise_z:
            along_z = np.broadcast_to(fwhm_voxels, 3) * [0, 0, 1]
            MaskSmoother(np.ones((shape[2], 1, 1), dtype=bool), along_z)(self._shares)

    def __call__(self, block: Floats) -> Floats:
        """Return a smoothed copy of finite volumes (volumes, z, y, x)."""
        if block.shape[1:] != self._shape:
            raise ValueError(f"Volumes must be (z, y, x) = {self._shape}, not {block.shape[1:]}.")
        rows = np.array(block, np.promote_types(block.dtype, np.float32), order="C").reshape(len(block), -1)
        smoothed = self._smoother(rows).reshape(block.shape)
        return np.divide(smoothed, self._shares[..., None, None], out=smoothed)

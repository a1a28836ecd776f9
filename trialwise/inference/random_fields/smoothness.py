"""The smoothness of the noise, from a model's residuals (Kiebel et al. 1999; Worsley et al. 1999)."""

from dataclasses import dataclass

import numpy as np

from trialwise.arrays import Bools, Floats, Grid, Ints
from trialwise.errors import InputError
from trialwise.glm.first_level.sampling import sampled_images
from trialwise.inference.checks import as_mask
from trialwise.inference.random_fields.densities import ROUGHNESS_PER_RESEL, SINGULAR_DF
from trialwise.inference.random_fields.resels import whole_cells
from trialwise.spaces import Space

_FEWEST_BLOCKS = 27  # those of a cube four voxels wide
_MOST_ON_FAR_FACES = 0.2
_VOXELS_AT_ONCE = 4096


@dataclass(frozen=True)
class Unavailable:
    """Why random field theory cannot be used here."""

    reason: str


@dataclass(frozen=True, eq=False)
class Smoothness:
    """The FWHM of the Gaussian kernel that would make white noise as smooth as the residuals."""

    fwhm_voxels: Floats
    """Along each array axis of `grid`."""
    grid: Grid

    @property
    def fwhm_mm(self) -> Floats:
        """The FWHM along each array axis."""
        return self.fwhm_voxels * self.grid.voxel_mm

    @property
    def voxels_per_resel(self) -> float:
        return float(self.fwhm_voxels.prod())

    def fwhm_along(self, affine: Floats) -> Floats:
        """Return the FWHM in voxels along the axes of another grid. The identity gives x, y, z in mm.

        >>> Smoothness(np.array([2.0, 4, 8]), Grid((9, 9, 9), np.diag([-2.0, 2, 2, 1]))).fwhm_along(np.eye(4))
        array([ 4.,  8., 16.])
        """
        steps = np.linalg.solve(self.grid.affine[:3, :3], affine[:3, :3])
        return np.asarray(1 / np.linalg.norm(steps / self.fwhm_voxels[:, None], axis=0))


def estimate_smoothness(
    residuals: Floats, mask: Bools, grid: Space, df: float, *, normalized: bool = False
) -> Smoothness | Unavailable:
    """Estimate smoothness as SPM does, or say why it cannot be done.

    `residuals` is images x voxels, with the voxels in the order of `volume[mask]`; `df` is their degrees of
    freedom. They are read in small pieces and never copied whole. `normalized` residuals are a sample of a
    longer series, and have been divided by the root mean square of all of it.
    """
    if not isinstance(grid, Grid):
        return Unavailable(
            "the theory as used here needs a regular lattice, which meshes and parcels are not"
        )
    mask = as_mask(mask, grid.shape)
    if residuals.ndim != 2 or residuals.shape[1] != mask.sum():
        raise InputError(
            f"the residuals have shape {residuals.shape}. Give images x the mask's {mask.sum()} voxels."
        )
    if df <= SINGULAR_DF:
        return Unavailable(
            f"smoothness needs more than 3 residual degrees of freedom, and there are {df:.3g}"
        )
    scale = _root_mean_square(residuals)
    blocks = _block_columns(mask, np.isfinite(scale) & (scale > 0))
    scale = np.ones_like(scale) if normalized else scale
    if blocks.shape[1] < _FEWEST_BLOCKS:
        return Unavailable(
            f"the mask is too small or thin to estimate smoothness: it holds {blocks.shape[1]} whole blocks "
            f"of 2 x 2 x 2 voxels, and {_FEWEST_BLOCKS} are needed"
        )
    pieces = np.array_split(blocks, 1 + blocks.shape[1] // _VOXELS_AT_ONCE, axis=1)
    roughness = np.concatenate([_roughness(residuals, scale, piece) for piece in pieces])
    resels_per_voxel = np.sqrt(np.maximum(np.linalg.det(roughness), 0)).mean()
    per_axis = np.sqrt(np.diagonal(roughness, axis1=1, axis2=2)).mean(axis=0)
    # Rounding alone leaves differences near 1e-7, and a determinant near 1e-8 of the diagonal's product.
    if per_axis.min() < 1e-5 or resels_per_voxel < 1e-4 * per_axis.prod():
        return Unavailable("the residuals do not vary in all three directions, so smoothness is unbounded")
    return Smoothness(np.cbrt(per_axis.prod() / resels_per_voxel) / per_axis, grid)


def _root_mean_square(residuals: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("iv,iv->v", residuals, residuals, dtype=float) / len(residuals)))


def _block_columns(mask: Bools, usable: Bools) -> Ints:
    """Return the residuals' columns, 4 x blocks, for each whole block's corner and its three neighbours."""
    columns = np.full(mask.shape, -1, dtype=np.int32)
    columns[mask] = np.where(usable, np.arange(usable.size), -1)
    # SPM lets a voxel on the array's far faces be its own neighbour, which counts as perfectly smooth.
    columns = np.pad(columns, (0, 1), mode="edge")
    i, j, k = np.nonzero(whole_cells(columns >= 0, (0, 1, 2)))
    blocks = np.stack([columns[i, j, k], columns[i + 1, j, k], columns[i, j + 1, k], columns[i, j, k + 1]])
    on_far_face = (blocks[1:] == blocks[0]).any(axis=0)
    # In a thin slab that would hide much of the search volume, and make p values too small.
    return blocks[:, ~on_far_face] if on_far_face.sum() > _MOST_ON_FAR_FACES * i.size else blocks


def _roughness(residuals: Floats, scale: Floats, blocks: Ints) -> Floats:
    """Return the covariance of the normalized residuals' gradient, blocks x 3 x 3, in resels per voxel."""
    images = sampled_images(len(residuals))
    corners = np.stack([residuals[image][blocks] for image in images]) / scale[blocks]
    gradient = corners[:, 1:] - corners[:, :1]
    return np.asarray(np.einsum("iav,ibv->vab", gradient, gradient) / (images.size * ROUGHNESS_PER_RESEL))

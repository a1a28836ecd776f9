"""Packs volumes for the viewer: cropped, one byte a voxel, deflated."""

import math
import zlib
from base64 import b64encode
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import distribution
from itertools import product
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip

from trialwise.arrays import Bools, Floats, Grid, Ints
from trialwise.report.page import Budget
from trialwise.report.surfaces import in_voxels, read_map
from trialwise.spaces import Space

Packed = dict[str, Any]

NO_DATA = -128
"""The byte of a voxel that was not analysed."""

_TEMPLATE = "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"
_GREYS = 48
# The sizes of z under which a map that is too large for its share leaves values out.
_FLOORS = (0, 1, 2, 3)


@dataclass(frozen=True, eq=False)
class Overlay:
    """A map, and the voxels that pass each of its thresholds."""

    values: Floats
    grid: Space
    unit: str
    """What a value is, such as "z"."""
    step: float
    """The finest difference worth showing."""
    height: float
    """Where the threshold's slider starts."""
    passing: dict[str, Bools]
    """By the threshold's description. They are judged here, before values are rounded."""
    sign: int = 0
    """The one tail that was tested, if it was not both."""

    @property
    def tested(self) -> Floats:
        """The untested tail is no finding; for F it is merely a small F."""
        return np.where(self.sign * self.values < 0, 0, self.values)


def deflated(content: bytes, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    packer = zlib.compressobj(4, strategy=strategy)
    return b64encode(packer.compress(content) + packer.flush()).decode()


def pack(layers: list[Ints], inside: Bools, grid: Grid) -> Packed:
    """Crop byte layers to what is `inside`, and give the affine that takes mm to the cropped indices."""
    used = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = tuple(slice(axis[0], axis[-1] + 1) if len(axis) else slice(0, 1) for axis in used)
    corners = grid.to_mm(np.array(list(product(*((part.start - 0.5, part.stop - 0.5) for part in box)))))
    to_voxel = np.linalg.inv(grid.affine)[:3]
    to_voxel[:, 3] -= [part.start for part in box]
    content = b"".join(layer[box].astype(np.int8).tobytes() for layer in layers)
    return {
        "shape": list(inside[box].shape),
        "toVoxel": to_voxel.round(8).tolist(),
        "low": corners.min(axis=0).round(2).tolist(),
        "high": corners.max(axis=0).round(2).tolist(),
        "bytes": deflated(content, zlib.Z_RLE),  # voxels repeat in runs only, and those are quick to find
    }


def is_mni(space: str | None) -> bool:
    """Whether the template below gives a fair idea of where things are."""
    return (space or "").startswith(("MNI152", "IXI549", "fsLR", "fsaverage"))


def from_nilearn(name: str) -> Path:
    """Find one of nilearn's files. Importing nilearn would take longer than most reports do."""
    return Path(str(distribution("nilearn").locate_file(f"nilearn/{name}")))


@cache
def read_template() -> tuple[Ints, Grid]:
    """Read the ICBM 152 template, whose values run from 0 to 255."""
    image: Any = nib.Nifti1Image.from_bytes(igzip.decompress(from_nilearn(_TEMPLATE).read_bytes()))
    return np.asarray(image.dataobj, dtype=np.uint8), Grid(image.shape, image.affine)


@cache
def packed_template() -> Packed:
    values, grid = read_template()
    greys = np.rint(np.linspace(0, _GREYS, 256)).astype(np.int8)[values]
    return pack([greys], greys > 0, grid) | {"greys": _GREYS}


def pack_mask(path: Path) -> Packed:
    values, space = read_map(path)
    take, grid = in_voxels(space, values)
    return pack([(take(values) > 0).astype(np.int8)], take(values) > 0, grid)


def pack_overlay(overlay: Overlay, budget: Budget, maps_to_come: int) -> Packed | None:
    """Pack a map into its share of the budget, by leaving out weak values if need be, or return None."""
    take, grid = in_voxels(overlay.grid, np.abs(overlay.tested))
    passing = {rule: take(own) > 0 for rule, own in overlay.passing.items()}
    overlay = replace(overlay, values=take(overlay.values), passing=passing)
    analysed = ~np.isnan(overlay.values)
    sizes = np.abs(np.where(analysed, overlay.values, 0))
    top = float(sizes[np.isfinite(sizes)].max(initial=0))
    step = overlay.step * max(1, math.ceil(top / overlay.step / 127))
    levels = np.where(analysed, np.clip(np.rint(overlay.values / step), -127, 127), NO_DATA).astype(np.int8)
    flags = np.zeros(levels.shape, dtype=np.int8)
    for bit, passes in enumerate(overlay.passing.values()):
        flags[passes] |= 1 << bit
    for tenths in _FLOORS:
        floor = round(tenths * 10 * overlay.step, 2)
        weak = analysed & (sizes < floor) & (flags == 0)
        packed = pack([np.where(weak, 0, levels), flags], analysed, grid)
        if len(packed["bytes"]) * maps_to_come <= budget.left:
            break
    heights = np.abs(np.nan_to_num(overlay.tested, posinf=top, neginf=top))
    best = np.unravel_index(np.where(analysed, heights + (flags > 0) * 2 * top, -1).argmax(), sizes.shape)
    about = {
        "unit": overlay.unit,
        "step": round(step, 6),
        "top": round(max(float(heights.max()), overlay.height), 2),
        "sign": overlay.sign,
        "floor": floor,
        "height": round(overlay.height, 2),
        "thresholds": list(overlay.passing),
        "start": grid.to_mm(np.array(best)).round(1).tolist(),
    }
    return packed | about if budget.spend(len(packed["bytes"])) else None

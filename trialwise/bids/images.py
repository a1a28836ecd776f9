"""Headers, whole images, and the maps that trialwise writes: as NIfTI, CIFTI or GIFTI."""

import io
import math
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.arrayproxy import ArrayProxy
from nibabel.cifti2.cifti2 import Cifti2HeaderError
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from trialwise.arrays import Floats, Grid
from trialwise.bids.cifti import is_cifti, open_cifti, write_cifti
from trialwise.bids.gifti import open_gifti, read_gifti, write_gifti
from trialwise.bids.text import unreadable
from trialwise.errors import InputError
from trialwise.spaces import Parcels, Space, Surface

MAX_AXIS = 1024
MAX_VOXELS = 100_000_000
MAX_VOLUMES = 20_000
MAX_WHOLE_IMAGE_VALUES = 1_000_000_000
# Deflate cannot shrink anything further, so a smaller file cannot hold what its header promises.
_BEST_COMPRESSION = 1032
_ISAL_ERROR: Any = isal_zlib.error  # a class, which isal's type stubs declare as an instance
_NOT_PARSED = (ImageFileError, HeaderDataError, WrapStructError, Cifti2HeaderError, ExpatError, ParseError)
_DAMAGE = (OSError, EOFError, ValueError, OverflowError, KeyError, zlib.error, _ISAL_ERROR, *_NOT_PARSED)
_ERROR_LEVEL = threading.Lock()  # nibabel has one for all threads
_SINGLE_FILES = (nib.Nifti1Image, nib.Nifti2Image)

Intent = Literal["estimate", "t", "F", "z", "p", "label"]
_INTENT_CODES = {None: 0, "t": 3, "F": 4, "z": 5, "p": 22, "estimate": 1001, "label": 1002}
_SECONDS = {0: 1.0, 8: 1.0, 16: 1e-3, 24: 1e-6}  # by NIfTI time unit code; 0 is unknown

# The step between 16-bit values, as a share of the largest, is at most this.
_INTEGER_STEP = 2 / 65535
# Spaces that belong to one person. "func" is the name for a series without a space entity.
OWN_SPACES = frozenset({"func", "T1w", "T2w", "anat", "individual", "boldref", "fsnative", "orig", "scanner"})


class Header(NamedTuple):
    """What a header says. `tr` is in seconds, and None where the header does not state it."""

    grid: Space
    n_volumes: int
    tr: float | None


def is_volume(path: Path) -> bool:
    return not (is_cifti(path) or path.suffix == ".gii")


def extension_of(space: Space) -> str:
    """Return the extension of a space's maps, whose format is that of the series."""
    if isinstance(dense := space.dense, Surface):
        return f".{'d' if space is dense else 'p'}scalar.nii" if dense.axis else ".func.gii"
    return ".nii.gz"


def read_header(path: Path) -> Header:
    """Read and check an image's header, and none of its voxels."""
    if is_volume(path):
        return _describe(path, _open(path))
    with naming(path):
        if not is_cifti(path):
            return Header(*open_gifti(path)[:2], None)
        space, maps, _ = open_cifti(path)
    is_timed = getattr(maps, "unit", "").upper() == "SECOND" and maps.step > 0
    return Header(space, len(maps), float(maps.step) if is_timed else None)


def has_orientation(path: Path) -> bool:
    """Whether left and right are stated: in a NIfTI header, or in the .mat file of an Analyze image."""
    return path.with_suffix(".mat").exists() or isinstance(_open(path), nib.Nifti1Pair)


def read_image(path: Path, paired: bool = True) -> tuple[Floats, Any]:
    """Return an image's scaled values and its `Space`. Several volumes give the array one more axis.

    A GIFTI file is read with the other hemisphere's, unless it is not `paired`.
    """
    if not is_volume(path):
        with naming(path):
            space, _, source = open_cifti(path) if is_cifti(path) else open_gifti(path, paired)
            rows = np.asarray(source, dtype=np.float32) if is_cifti(path) else read_gifti(source)
            return rows.reshape(space.shape if rows.shape[1] == 1 else (space.size, rows.shape[1])), space
    with opened(path) as ((grid, n_volumes, _), proxy, file):
        if math.prod(proxy.shape) > MAX_WHOLE_IMAGE_VALUES:
            raise InputError(
                f"{path}: {proxy.shape} is too large for a map, mask or atlas (at most "
                f"{MAX_WHOLE_IMAGE_VALUES:,} values). Save only the volumes that you need."
            )
        layout = (proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
        values = np.asarray(ArrayProxy(io.BytesIO(file.read(stored_bytes(proxy))), layout, mmap=False))
    values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
    return values.reshape(grid.shape if n_volumes == 1 else (*grid.shape, n_volumes)), grid


def read_dense(path: Path, paired: bool = True) -> tuple[Floats, Space]:
    """Read an image, with the values of parcels painted on their positions."""
    values, space = read_image(path, paired)
    return space.paint(values), space.dense


def read_labels(path: Path, paired: bool = False) -> tuple[Floats, Space, dict[int, str]]:
    """Read a mask or an atlas, and the names that it holds. Of a dlabel file, the first map is read."""
    values, space = read_dense(path, paired)
    names: dict[int, str] = {}
    if path.name.endswith(".dlabel.nii"):
        names = {key: name for key, (name, _) in open_cifti(path)[1].label[0].items()}
        values = values.reshape(space.size, -1)[:, 0]
    elif path.suffix == ".gii":
        surface, _, files = open_gifti(path, paired)
        for structure, span, _ in surface.spans():
            # The hemispheres may use the same numbers and names, and yet are separate parcels.
            first = int(np.nanmax(values[: span.start], initial=0))
            side = f"{structure.partition('_')[2]} " * paired
            values[span] += first * (values[span] > 0)
            table = nib.GiftiImage.from_filename(files[structure]).labeltable.get_labels_as_dict()
            names |= {key + first: f"{side}{name}" for key, name in table.items() if key > 0}
    return values, space, names


@contextmanager
def opened(path: Path) -> Iterator[tuple[Header, Any, io.BufferedIOBase]]:
    """Yield an image's header, nibabel's account of how its values are stored, and their open file."""
    image = _open(path)
    header, source = _describe(path, image), Path(image.file_map["image"].filename)
    with naming(path), igzip.open(source) if source.suffix == ".gz" else source.open("rb") as file:
        stored = image.dataobj
        # The standard reads a smaller vox_offset in a single file as the header's length; nibabel keeps a 0.
        offset = max(stored.offset, image.header.single_vox_offset if isinstance(image, _SINGLE_FILES) else 0)
        layout = stored.shape, stored.dtype, offset, stored.slope, stored.inter
        yield header, ArrayProxy(source, layout), file
        file.read(1)  # gzip compares its checksum only on reaching the end


def write_map(
    path: Path,
    array: NDArray[Any],
    grid: Space,
    *,
    space: str | None = None,
    intent: Intent | None = None,
    df: float | tuple[float, ...] | None = None,
) -> None:
    """Write a float32 map under a fresh header, in its space's format. `df` is one number, or two for F."""
    if not isinstance(grid.dense, Grid):
        _write_rows(path, [array], grid, [intent or "map"])
        return
    values = np.asarray(grid.paint(array), dtype=np.float32)
    header = _map_header(values.shape, grid.dense, space, intent)
    for index, value in enumerate(() if df is None else np.atleast_1d(df), start=1):
        header[f"intent_p{index}"] = value
    header.write_to(file := io.BytesIO())
    path.write_bytes(igzip.compress(file.getvalue() + values.tobytes(order="F"), compresslevel=1, mtime=0))


def read_written_map(path: Path) -> Floats:
    """Read a volume that `write_map` wrote, without the checks, which take longer than inflating it."""
    with naming(path):
        content = igzip.decompress(path.read_bytes())
        shape = np.frombuffer(content, nib.nifti1.header_dtype, 1)["dim"][0, 1:4]
        values = np.frombuffer(content, np.float32, offset=nib.Nifti1Header.single_vox_offset)
        return values.reshape(shape, order="F")


def write_series(path: Path, maps: Iterable[Floats], length: int, grid: Space, space: str | None) -> None:
    """Write maps of estimates as one image. Of volumes, only one is held at a time."""
    if not isinstance(dense := grid.dense, Grid):
        _write_rows(path, maps, grid, [f"estimate {number + 1}" for number in range(length)])
        return
    header = _map_header((*dense.shape, length), dense, space, "estimate")
    with path.open("wb") as raw, igzip.GzipFile("", "wb", 1, raw, mtime=0) as file:
        header.write_to(file)
        for values in maps:
            file.write(np.asarray(grid.paint(values), dtype=np.float32).tobytes(order="F"))


def _write_rows(path: Path, maps: Iterable[Floats], space: Space, names: list[str]) -> None:
    assert isinstance(space, Surface | Parcels) and isinstance(space.dense, Surface)
    if space.axis:
        write_cifti(path, np.array(list(maps), dtype=np.float32), space, names)
    else:
        write_gifti(path, np.array(list(map(space.paint, maps)), dtype=np.float32), space.dense, names)


def _map_header(shape: tuple[int, ...], grid: Grid, space: str | None, intent: Intent | None) -> Any:
    if shape[:3] != grid.shape:
        raise ValueError(f"An array of shape {shape} does not lie on a grid of {grid.shape}.")
    header = _placed_header(shape, tuple(grid.affine.flat), _space_code(space)).copy()
    header["intent_code"] = _INTENT_CODES[intent]
    return header


@lru_cache(maxsize=16)
def _placed_header(shape: tuple[int, ...], entries: tuple[float, ...], code: str) -> Any:
    image = nib.Nifti1Image(np.broadcast_to(np.float32(0), shape), affine := np.reshape(entries, (4, 4)))
    image.set_sform(affine, code)
    image.set_qform(affine, code)
    header = image.header
    if not np.allclose(header.get_qform(), affine, atol=1e-3):
        header["qform_code"] = 0  # a qform cannot hold shears
    header.set_xyzt_units("mm")
    header.set_slope_inter(1, 0)
    return header


def _space_code(space: str | None) -> str:
    if space is None or space in OWN_SPACES:
        return "aligned"
    other = "talairach" if space == "Talairach" else "template"
    return "mni" if space.startswith(("MNI152", "IXI549")) else other


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file raises into a fault that names it."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise unreadable(path, error) from error
    except _DAMAGE as error:
        kind = "CIFTI" if is_cifti(path) else "GIFTI" if ".gii" in path.suffixes else "NIfTI"
        cause = f"this is not a whole {kind} image ({(str(error).splitlines() or [''])[0]})"
        raise InputError(f"{path}: {cause}. Copy or make the file again.") from error


def _open(path: Path) -> Any:
    # nibabel mends a vox_offset that is too small, but by default raises all the same, at level 40.
    with naming(path), np.errstate(all="ignore"), _ERROR_LEVEL, nib.imageglobals.ErrorLevel(41):
        image = nib.load(path)
    if not isinstance(image, nib.AnalyzeImage):  # of which NIfTI is a kind
        raise InputError(f"{path}: this is not a NIfTI or Analyze volume. Convert it to .nii or .nii.gz.")
    return image


def stored_bytes(proxy: Any) -> int:
    """Return the length of an image's file before compression."""
    return int(proxy.offset + math.prod(proxy.shape) * proxy.dtype.itemsize)


def _describe(path: Path, image: Any) -> Header:
    x, y, z, n_volumes = (*map(int, image.shape), 1, 1, 1, 1)[:4]
    if len(image.shape) < 3 or min(image.shape) < 1 or math.prod(image.shape[4:]) != 1:
        raise InputError(f"{path}: its shape is {image.shape}. Give a 3D image or a 4D series.")
    if max(x, y, z) > MAX_AXIS or x * y * z > MAX_VOXELS or n_volumes > MAX_VOLUMES:
        raise InputError(
            f"{path}: its shape {image.shape} is past the limits of {MAX_AXIS} voxels along an axis, "
            f"{MAX_VOXELS:,} in a volume and {MAX_VOLUMES:,} volumes. Crop, resample or split it."
        )
    if image.dataobj.dtype.kind not in "iuf":
        raise InputError(f"{path}: its voxels are not real numbers. Save it as integers or floats.")
    source = Path(image.file_map["image"].filename)
    with naming(source):
        size = source.stat().st_size
    if size * (_BEST_COMPRESSION if source.suffix == ".gz" else 1) < stored_bytes(image.dataobj):
        raise InputError(f"{path}: the file is too short for its shape {image.shape}. Copy or make it again.")
    tr = _tr(image.header) if isinstance(image, nib.Nifti1Pair) else None
    return Header(Grid((x, y, z), _affine(path, image)), n_volumes, tr)


def _affine(path: Path, image: Any) -> Floats:
    is_nifti = isinstance(image, nib.Nifti1Pair)
    if is_nifti and image.header["sform_code"] == 0 and image.header["qform_code"] == 0:
        raise InputError(
            f"{path}: sform_code and qform_code are both 0, so left and right are unknown. "
            "Set the orientation in the header."
        )
    if is_nifti and int(image.header["xyzt_units"]) & 0x07 not in (0, 2):
        raise InputError(f"{path}: its coordinates are not in mm. Save it with mm as the spatial unit.")
    affine = np.asarray(image.affine, dtype=np.float64)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{path}: its affine gives voxels no volume. Set the orientation in the header.")
    return affine


def _tr(header: Any) -> float | None:
    # The shortest decimal of a float32 is the number that was meant: 2.51, not 2.5099999905.
    step, unit = float(str(header["pixdim"][4])), int(header["xyzt_units"]) & 0x38
    # A step of 1 without a unit is what an untouched header holds.
    if unit not in _SECONDS or not 0 < step < math.inf or (unit == 0 and step == 1):
        return None
    return step * _SECONDS[unit]


def read_foreign_map(path: Path, space: Space | None = None) -> Floats:
    """Read a map with NaN where there are no data, which SPM marks as NaN, and FSL, AFNI and nilearn as 0.

    The corners show a background of 0 that a map has beside NaN, or that saving as integers has moved.
    """
    values, own = read_image(path)
    corners = np.sort(values[np.ix_(*[[0, -1]] * 3)], axis=None) if values.ndim == 3 else np.full(8, np.nan)
    background, largest = corners[4], np.abs(values[np.isfinite(values)]).max(initial=0)
    if (corners == background).sum() <= 4 or abs(background) > _INTEGER_STEP * largest:
        background = np.nan if np.isnan(values).any() else 0
    return (space or own).select(np.where(values == background, np.nan, values), own)

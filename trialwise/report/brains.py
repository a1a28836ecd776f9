"""Slices, a glass brain or the surfaces of a z map: what survives is outlined, and all else is faint.

nilearn gives the anatomy and the glass brain's strokes. The views are placed on the figure in pixels, since
importing nilearn's plots, making axes and resampling images would take four times as long as all the rest.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Transform
from nibabel.processing import resample_to_output
from PIL import Image

from trialwise.arrays import Bools, Floats, Grid
from trialwise.outputs.tables import Row
from trialwise.report.overlays import read_view
from trialwise.report.plots import house_style
from trialwise.report.surfaces import draw_hemispheres, in_voxels
from trialwise.report.volumes import from_nilearn, is_mni, read_template
from trialwise.report.wording import shown
from trialwise.spaces import Surface

_COLOURS = LinearSegmentedColormap.from_list(
    "z", ["#b8f4ff", "#1e9bf0", "#1437b8", "#e8e8e8", "#c4161c", "#f58216", "#fff176"]
)
_WIDTH_IN, _DPI = 7.0, 300
# The opacity at the cluster-forming height. It falls with a power of z: steeply in a projection, which
# shows the highest noise along each line.
_FAINT, _FALL_IN_SLICE, _FALL_IN_GLASS = 0.5, 2, 5
# A higher peak, such as a seed's own, would leave all other clusters pale.
_HIGHEST_Z = 12
_BOX_MM = np.array([[-80.0, 80], [-114, 80], [-76, 88]])
_PLANES = ([1, 2], [0, 2], [0, 1])
# The name of nilearn's drawing along each axis, and the scale and shift that take it to mm.
_DRAWINGS = (("side", 0.38, (-108, -70)), ("back", 0.39, (-73, -73)), ("top", (0.36, 0.37), (-71, -107)))
_NO_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def draw_view(view: Mapping[str, Any]) -> Iterator[tuple[str, bytes, str]]:
    """Yield the kind, content and end of the caption of each figure. Only MNI spaces get anatomy."""
    overlay, survives = read_view(view)
    space, strength, places = overlay.grid, np.abs(overlay.values), view["places"]
    top = max(min(highest := float(np.nanmax(strength)), _HIGHEST_Z), 1.5 * overlay.height)
    caption = f" The colours end at a z of {top:.3g}." * bool(highest > top)
    has_anatomy = is_mni(view["space"])

    def tinted(values: Floats, opaque: Floats | Bools, fall: int) -> Floats:
        image = _COLOURS(0.5 + 0.5 * values / top)
        image[..., 3] = np.where(opaque, 1, _FAINT * np.minimum(np.abs(values) / overlay.height, 1) ** fall)
        return np.asarray(image)

    def paint(panel: _Panel, axis: int, values: Floats, opaque: Floats | Bools, fall: int) -> None:
        panel.fill(tinted(values, opaque, fall), extent := _bounds(grid)[_PLANES[axis]])
        panel.outline(opaque, extent)

    def saved(figure: Figure) -> bytes:
        _colour_bar(figure, -top * (view["tail"] != "positive"), top * (view["tail"] != "negative"), top)
        return _encoded(figure, view["format"])

    in_volume = ~space.on_mesh() if isinstance(space, Surface) else np.array(True)
    if isinstance(space, Surface) and space.meshes:
        with house_style():
            tints = tinted(np.nan_to_num(overlay.values), survives, _FALL_IN_SLICE)
            draw_hemispheres(figure := Figure((_WIDTH_IN, 4.4), _DPI), space, tints, survives, strength)
            yield "surface", saved(figure), caption + " The sulci, in darker grey, have been opened up."
        places = [place for place in places if in_volume[space.nearest(np.array(place[0]))]]
    if not np.isfinite(strength[in_volume]).any():
        return
    take, grid = in_voxels(space, strength, in_volume)
    at, grid = _upright(grid)
    z, marked = np.append(np.nan, take(overlay.values))[at], np.append(0, take(survives))[at] > 0
    analysed, z = ~np.isnan(z), np.nan_to_num(z)
    box = _BOX_MM if has_anatomy else _bounds(grid)
    places = places or [(grid.to_mm(np.argwhere(np.abs(z) == np.abs(z).max())[0]), None)]
    with house_style():
        figure, panels = _panels(len(places), box)
        backdrop, its_grid = read_template() if has_anatomy else (196 * analysed, grid)
        for row, (point, label) in zip(panels, places, strict=True):
            row[0].write(0, 1, label or "", size=9)
            for axis, (panel, mm) in enumerate(zip(row, point, strict=True)):
                panel.write(0, 0, f"{'xyz'[axis]} = {shown(round(mm, 1))}")
                greys = _cut(backdrop, its_grid, axis, mm) / 255
                panel.fill(np.dstack([greys, greys, greys, greys > 0]), _bounds(its_grid)[_PLANES[axis]])
                paint(panel, axis, _cut(z, grid, axis, mm), _cut(marked, grid, axis, mm), _FALL_IN_SLICE)
        anatomy = " The anatomy is the ICBM 152 template (2009a, symmetric)." * has_anatomy
        yield "slices", saved(figure), caption + anatomy
        if has_anatomy and isinstance(space, Grid):
            figure, [row] = _panels(1, box)
            for axis, panel in enumerate(row):
                strong, every = _projected(z * marked, axis), _projected(z, axis)
                paint(panel, axis, np.where(strong, strong, every), strong != 0, _FALL_IN_GLASS)
                look: Row = {"facecolors": "none", "alpha": 0.55, "transform": panel.from_mm}
                figure.add_artist(PathCollection(**_strokes(axis), **look))
            projection = " Each point shows the strongest value along the line of sight, outlined ones first."
            yield "glass", saved(figure), caption + projection


class _Pixels(Artist):
    """RGBA bytes at the figure's resolution, from the bottom row up."""

    def __init__(self, corner: Floats, pixels: Any) -> None:
        super().__init__()
        self._corner, self._pixels = corner, pixels

    def draw(self, renderer: Any) -> None:
        x, y = self._corner / renderer.get_image_magnification()
        renderer.draw_image(renderer.new_gc(), x, y, self._pixels)


@dataclass(frozen=True, eq=False)
class _Panel:
    """A part of a figure, from its lower left `corner` in pixels, that shows a `box` of axes x 2 in mm."""

    figure: Figure
    corner: Floats
    box: Floats
    scale: Floats
    """Pixels per mm, along each axis."""

    @property
    def from_mm(self) -> Transform:
        to_pixels = Affine2D().translate(*-self.box[:, 0]).scale(*self.scale).translate(*self.corner)
        return to_pixels.scale(1 / _DPI) + self.figure.dpi_scale_trans

    def write(self, x: float, y: float, text: str, **look: Any) -> None:
        """Put text at a share of the width and height."""
        x, y = self.box[:, 0] + np.ptp(self.box, axis=1) * (x, y)
        self.figure.text(x, y, text, transform=self.from_mm, **look)

    def fill(self, colours: Floats, extent: Floats) -> None:
        """Draw an image of across x up x RGBA, whose outer edges are `extent`."""
        at = []
        for axis, ((start, end), (low, high)) in enumerate(zip(self.box, extent, strict=True)):
            mm = start + np.arange(0.5, (end - start) * self.scale[axis]) / self.scale[axis]
            at.append((1 + colours.shape[axis] * (mm - low) / (high - low)).astype(int))
        whole = np.pad(np.rint(255 * colours).astype(np.uint8, order="C").view(np.uint32)[..., 0].T, 1)
        pixels = whole.take(at[0], 1, mode="clip").take(at[1], 0, mode="clip")
        self.figure.add_artist(_Pixels(self.corner, pixels[..., None].view(np.uint8)))

    def lines(self, mm: Any) -> None:
        look: Row = {"color": "black", "lw": 0.5, "capstyle": "projecting", "transform": self.from_mm}
        self.figure.add_artist(LineCollection(mm, **look))

    def outline(self, inside: Floats | Bools, extent: Floats) -> None:
        """Draw each edge between a voxel that is `inside` and one that is not."""
        across, up = (np.argwhere(np.diff(inside > 0, 1, axis, False, False))[:, None] for axis in (0, 1))
        edges = np.vstack([np.add(across, [(0, 0), (0, 1)]), np.add(up, [(0, 0), (1, 0)])])
        self.lines(list((extent[:, 0] + edges * np.ptp(extent, axis=1) / inside.shape).clip(*self.box.T)))


def _panels(n_rows: int, box: Floats) -> tuple[Figure, list[list[_Panel]]]:
    """Lay out rows of a sagittal, a coronal and an axial view, all at one scale."""
    sizes = np.ptp(box, axis=1)
    scale = min(0.9 * _WIDTH_IN * _DPI / sizes[[1, 0, 0]].sum(), _WIDTH_IN * _DPI / sizes[1:].max())
    lefts, height = 10 + scale * np.cumsum([0, *sizes[[1, 0]]]), max(scale * sizes[1:].max(), 2 * _DPI) + 40
    figure = Figure((_WIDTH_IN, (n_rows * height + 20) // 1 / _DPI), _DPI)
    panels = [
        [
            _Panel(figure, np.rint([left, 20 + row * height]), box[plane], np.full(2, scale))
            for left, plane in zip(lefts, _PLANES, strict=True)
        ]
        for row in reversed(range(n_rows))
    ]
    for panel in (panel for row in panels for panel in row[1:]):
        panel.write(0.06, 0.9, "L")
        panel.write(0.9, 0.9, "R")
    return figure, panels


def _colour_bar(figure: Figure, low: float, high: float, top: float) -> None:
    corner, box = np.rint([1964, figure.bbox.height / 2 - 210]), np.array([[0, 1], [low, high]])
    bar = _Panel(figure, corner, box, np.array([30, 420 / (high - low)]))
    bar.fill(_COLOURS(0.5 + 0.5 * np.linspace(low, high, 256)[None] / top), box)
    bar.outline(np.ones((1, 1)), box)
    bar.write(0.5, 1.06, "z score", ha="center", size=9)
    ticks = [int(z) for z in MaxNLocator(6, integer=True).tick_values(low, high) if low <= z <= high]
    bar.lines([[(1, z), (1.4, z)] for z in ticks])
    for z in ticks:
        bar.write(1.7, (z - low) / (high - low), str(z).replace("-", "\N{MINUS SIGN}"), va="center_baseline")


def _encoded(figure: Figure, kind: str) -> bytes:
    if kind != "png":
        figure.savefig(file := BytesIO(), format=kind, dpi=_DPI, metadata=_NO_DATE[kind])
        return file.getvalue()
    # Without transparency and with the quickest strategy, this takes half of the time of `savefig`.
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.frombytes("RGB", canvas.get_width_height(), canvas.buffer_rgba(), "raw", "RGBX")
    image.save(file := BytesIO(), "png", dpi=(_DPI, _DPI), compress_type=zlib.Z_RLE)
    return file.getvalue()


def _upright(grid: Grid) -> tuple[Any, Grid]:
    """Return a grid along the axes of the world, and the number of the voxel at each place: from 1, or 0."""
    numbers = np.arange(1, 1 + grid.size, dtype=np.int32).reshape(grid.shape)
    image: Any = nib.as_closest_canonical(nib.Nifti1Image(numbers, grid.affine))
    if nib.affines.obliquity(image.affine).max() > 1e-4:
        image = resample_to_output(image, nib.affines.voxel_sizes(image.affine), order=0)
    return np.asarray(image.dataobj), Grid(image.shape, image.affine)


def _bounds(grid: Grid) -> Floats:
    """Return the outer edges of an upright grid, axes x 2."""
    return grid.to_mm(np.array([(0, 0, 0), grid.shape]) - 0.5).T


def _cut(volume: Any, grid: Grid, axis: int, mm: float) -> Floats:
    """A slice beyond the image is empty."""
    index, n = round((mm - grid.affine[axis, 3]) / grid.affine[axis, axis]), grid.shape[axis]
    return np.asarray(np.moveaxis(volume, axis, 0)[index % n] * (0 <= index < n))


def _projected(volume: Floats, axis: int) -> Floats:
    return np.take_along_axis(volume, np.abs(volume).argmax(axis, keepdims=True), axis).squeeze(axis)


@cache
def _strokes(axis: int) -> Row:
    """Return nilearn's drawing of the glass brain, in mm. Its pieces are straight lines and Bézier curves."""
    name, scale, shift = _DRAWINGS[axis]
    file = from_nilearn(f"plotting/glass_brain_files/brain_schematics_{name}.json")
    lines, paths = json.loads(file.read_bytes())["paths"], []
    kinds = {2: Path.LINETO, 3: Path.CURVE3, 4: Path.CURVE4}
    for pieces in ([item["pts"] for item in line["items"]] for line in lines):
        codes = [kinds[len(piece)] if at else Path.MOVETO for piece in pieces for at in range(len(piece))]
        paths.append(Path(np.vstack(pieces) * scale + shift, codes))
    widths = [0.6 * line["linewidth"] for line in lines]
    return {"paths": paths, "edgecolors": [line["edgecolor"] for line in lines], "linewidths": widths}

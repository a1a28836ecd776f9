"""The kinds of panel that the studies' figures are made of."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trialwise.outputs import Results
from trialwise.outputs.tables import matching
from trialwise.report.svg import BLUE, RED
from trialwise.settings.group import ONE_SAMPLE
from trialwise.studies.written import z_map

INK = "#333333"
_SHOWN_Z = 3.29  # p < 0.001, two-sided
_PANEL_INCHES = (3.3, 2.7)


def canvas(results: Results, *rows: str) -> tuple[Figure, dict[str, Axes]]:
    """Return a figure with a panel for each letter. A letter that is repeated spans more room."""
    size = (_PANEL_INCHES[0] * len(rows[0]), _PANEL_INCHES[1] * len(rows) + 0.3)
    figure = Figure(figsize=size, layout="constrained")
    # With the data set's name over them, simulated results say so wherever they go.
    figure.suptitle(results.description["Name"], fontsize="medium", parse_math=False)
    axes = figure.subplot_mosaic(";".join(rows))
    for panel in axes.values():
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize="small")
    return figure, axes


def name(axes: Axes, title: str, x: str = "", y: str = "") -> None:
    axes.set_title(title, loc="left", fontsize="medium")
    axes.set_xlabel(x, fontsize="small")
    axes.set_ylabel(y, fontsize="small")


def paired(axes: Axes, columns: Mapping[str, "pd.Series[float]"]) -> None:
    """Draw a faint line per person across the conditions, under each condition's mean and standard error."""
    table = pd.DataFrame(columns)
    places = np.arange(table.shape[1])
    axes.plot(places, table.to_numpy().T, ".-", color=INK, alpha=0.15, linewidth=0.7)
    axes.errorbar(places, table.mean(), table.sem(), fmt="o-", color=RED, capsize=3)
    axes.axhline(0, color=INK, linewidth=0.5)
    axes.set_xticks(places, list(columns))
    axes.set_xlim(-0.4, places[-1] + 0.4)


def correlation(axes: Axes, results: Results, **which: str) -> None:
    """Draw the points of one correlation in group/statistics.tsv, with its coefficient and p."""
    points = matching(results.table("group/statistic_values.tsv"), **which)
    test = matching(results.table("group/statistics.tsv"), **which).iloc[0]
    axes.scatter(points["x"], points["y"], s=14, color=BLUE)
    outcome = f"{test['method']} {test['estimate']:.2f}, p = {test['p']:.2g}"
    text = outcome if pd.notna(test["p"]) else "not tested"
    axes.margins(y=0.2)
    axes.text(0.03, 0.98, text, transform=axes.transAxes, va="top", size="small")


def group_map(
    axes: Axes,
    results: Results,
    glm: str,
    contrast: str,
    cut_mm: tuple[int, int, int],
    test: str = ONE_SAMPLE,
) -> None:
    """Draw a contrast's group z map on the MNI template, at p < 0.001 uncorrected."""
    import nibabel as nib
    from nilearn.plotting import plot_anat

    z, grid = z_map(results, glm, contrast, test)
    shown = np.where(np.abs(z) > _SHOWN_Z, z, 0)
    slices = plot_anat(cut_coords=cut_mm, axes=axes, draw_cross=False, black_bg=False, colorbar=False)
    if shown.any():
        image, limit = nib.Nifti1Image(shown, grid.affine), float(np.abs(shown).max())
        slices.add_overlay(image, threshold=_SHOWN_Z, cmap="RdBu_r", vmin=-limit, vmax=limit, colorbar=True)

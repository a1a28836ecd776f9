"""Which maps get a figure, where they are cut, and which of their clusters are outlined."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trialwise.arrays import Bools
from trialwise.bids.gifti import files_of
from trialwise.bids.images import read_dense
from trialwise.outputs import Results
from trialwise.outputs.layout import MESHES
from trialwise.outputs.tables import Row, groups, rows
from trialwise.report.peaks import BRAIN, TEST, best_first, peaks_of, read_tests, title_of, volume_name
from trialwise.report.volumes import Overlay
from trialwise.report.wording import LEVEL, listed
from trialwise.settings.figures import Figures

_MOST_ROWS, _APART_MM = 3, 20
Surviving = list[tuple[Path | None, list[list[float]]]]


def choose_views(results: Results, settings: Figures) -> Iterator[Row]:
    """Yield all that each chosen test's figures depend on, in plain values and paths."""
    of_parcels = results.layout.unit == "parcel"
    for test, _ in groups(read_tests(results).dropna(subset="map_z"), *TEST):
        key = {column: test[column] for column in TEST}
        own = best_first(peaks_of(results, test))
        passing = own[own["survives"]]
        names = {"all", test["glm"], test["contrast"], "{glm}.{contrast}".format(**key), test["defined_by"]}
        is_named = not names.isdisjoint(settings.maps)
        if not is_named and (passing.empty or "significant" not in settings.maps):
            continue
        found = by_volume(results, passing)
        legend = _legend(test, own, passing, of_parcels)
        read = [results.root / test["map_z"], results.root / MESHES["left"]]
        yield {
            "test": key,
            "is_named": is_named,
            "stem": Path(test["map_z"]).name.rpartition("_stat-z_")[0].replace("hemi-L_", ""),
            "z": results.root / test["map_z"],
            "also_read": [file for path in read for file in files_of(path)],
            "of_parcels": of_parcels,
            "space": results.layout.space,
            "tail": test["tail"],
            "p": test["cluster_forming_p"],
            "surviving": found,
            "places": [(mm, None) for mm in settings.slices_at or ()]
            or _places(passing if found else own[:1]),
            "format": settings.format,
            "caption": f"{title_of(test)}. Colour is the z score, and left is left. {legend}",
        }


def by_volume(results: Results, peaks: pd.DataFrame) -> Surviving:
    """Return each search volume's mask, unless it is the whole map, and the places of its peaks."""
    places: dict[str, list[list[float]]] = {}
    for volume, mm in zip(peaks["volume"], peaks.get("mm", []), strict=True):
        places.setdefault(volume, []).append(mm)
    mask = results.layout.region_mask
    return [(None if name == BRAIN else results.root / mask(name), own) for name, own in places.items()]


def _places(peaks: pd.DataFrame) -> list[tuple[list[float], str | None]]:
    """Take the best peak of each volume before any second best, and none close to another."""
    chosen: list[tuple[list[float], str | None]] = []
    for peak in rows(peaks.iloc[np.argsort(peaks.groupby("volume").cumcount(), kind="stable")]):
        if len(chosen) < _MOST_ROWS and all(math.dist(peak["mm"], mm) > _APART_MM for mm, _ in chosen):
            chosen.append((peak["mm"], peak["label"]))
    return chosen


def _legend(test: Row, peaks: pd.DataFrame, passing: pd.DataFrame, of_parcels: bool) -> str:
    family = " over its family of contrasts and regions" * bool(peaks["p_family"].notna().any())
    correction = f"family-wise error correction at p < {LEVEL}{family}"
    if test["why_no_rft"] and not test["permutations"]:
        return "No corrected p values could be given, so all is drawn faintly."
    if passing.empty:
        return f"Nothing survives {correction}, so all is drawn faintly, and more so where z is small."
    tails = "two" if test["tail"] == "both" else "one"
    clusters = f"clusters (formed at p < {test['cluster_forming_p']:g}, {tails}-tailed) whose size or peak"
    return (
        f"Outlined are the {'parcels whose mean' if of_parcels else clusters} survives {correction}, by "
        f"{listed(passing['method'])}, within: {listed(passing['volume'].map(volume_name))}. "
        "All else is drawn faintly, and more so where z is small."
    )


def outlined(
    overlay: Overlay, surviving: Surviving, of_parcels: bool = False, read: Callable[[Path], Any] = read_dense
) -> Bools:
    """Return the clusters that hold the surviving peaks. As in the tables, a region cuts its clusters."""
    marked, labels = np.zeros(overlay.grid.shape, dtype=bool), np.zeros(overlay.grid.shape, dtype=int)
    for region, points in surviving:
        at = overlay.grid.nearest(np.array(points))
        inside, peaks = read(region)[0] > 0 if region else True, overlay.values.flat[at]
        for sign in () if of_parcels else np.unique(np.sign(peaks)):
            beyond = (sign * overlay.values > overlay.height) & inside
            labels[:], labels[beyond] = -1, overlay.grid.neighbours(beyond).clusters()
            marked[beyond] |= np.isin(labels[beyond], labels.flat[at])
        # In a small region, a peak can survive below the height at which clusters form.
        marked.flat[at] = True
        marked |= of_parcels and np.isin(overlay.values, peaks)  # a parcel is painted with one value
    return marked

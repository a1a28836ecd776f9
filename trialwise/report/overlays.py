"""Finds the maps that the viewer offers, and reads each with its thresholds."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from trialwise.arrays import Bools
from trialwise.bids.images import read_dense
from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching, rows
from trialwise.report.brain_views import by_volume, outlined
from trialwise.report.page import Budget
from trialwise.report.peaks import MEAN, TEST, map_key, peaks_of, read_tests, title_of
from trialwise.report.surfaces import read_map
from trialwise.report.volumes import Overlay, pack_overlay
from trialwise.report.wording import LEVEL, in_units
from trialwise.settings.compare import DECISIVE, NEITHER

_PERSON_P = 0.001
# These bound the time and the size that people's own maps take. The browser reads the rest from the folder.
_OWN_POSITIONS, _LEAST_POSITIONS, _OWN_BYTES = 2_500_000, 20_000, 3_000_000
_SIGNS = {"both": 0, "positive": 1, "negative": -1}
_FINDINGS = "Clusters whose size or peak survives, as under What was found"
_PERMUTED = f"with p < {LEVEL}, corrected over the whole map by permutation"
_CORRECTED = {
    "map_p_peak": f"Voxels {_PERMUTED}, and peaks that survive in a region",
    "map_p_cluster": f"Clusters, by size, {_PERMUTED}",
    "map_p_tfce": f"Voxels, by TFCE, {_PERMUTED}",
    "map_q_fdr": f"Voxels at a false discovery rate of q < {LEVEL} over the whole map",
}


@dataclass(frozen=True)
class Source:
    """A map that has not been read yet."""

    key: str
    group: str
    title: str
    read: Callable[[], Overlay]
    about: str = ""
    test: Row | None = None
    """Its first row in tests.tsv, if it was tested."""


def list_sources(results: Results) -> list[Source]:
    """List the maps that were tested, and the comparisons of designs."""
    read = partial(_test_overlay, results, cache(read_dense))  # the tests share their regions' masks
    sources = [
        Source(map_key(test), test["glm"], title_of(test), partial(read, test), test=test)
        for test in rows(read_tests(results).dropna(subset="map_z").drop_duplicates(TEST))
    ]
    return [*sources, *_comparisons(results)]


def z_overlay(path: Path, p: float, tail: str) -> Overlay:
    z, grid = read_map(path)
    height = -special.ndtri(p / 2 if tail == "both" else p)
    overlay = Overlay(z, grid, "z score", 0.1, height, {}, _SIGNS[tail])
    sides = "two-tailed" if tail == "both" else "one-tailed"
    overlay.passing[f"Uncorrected p < {p:g}, {sides} (beyond {height:.2f})"] = np.abs(overlay.tested) > height
    return overlay


def read_view(view: Mapping[str, Any]) -> tuple[Overlay, Bools]:
    """Read the tested tail of a figure's map, and what is outlined in it."""
    overlay = z_overlay(view["z"], view["p"], view["tail"])
    overlay = replace(overlay, values=overlay.tested)
    return overlay, outlined(overlay, view["surviving"], view.get("of_parcels", False))


def _test_overlay(results: Results, read_mask: Callable[[Path], object], test: Row) -> Overlay:
    tail, unit = "positive" if test["statistic"] == "F" else test["tail"], results.layout.unit
    overlay = z_overlay(results.root / test["map_z"], test["cluster_forming_p"], tail)
    peaks = peaks_of(results, test)
    passing = by_volume(results, peaks[peaks["survives"]])
    overlay.passing[_FINDINGS] = outlined(overlay, passing, unit == "parcel", read_mask)
    for column, rule in _CORRECTED.items():
        if test[column]:
            passes = read_dense(results.root / test[column])[0] < np.float32(LEVEL)
            if column == "map_p_peak" and (own := list(peaks[peaks["p_peak_perm"] < LEVEL].get("mm", []))):
                passes.flat[overlay.grid.nearest(np.array(own))] = True
            overlay.passing[in_units(rule, unit)] = passes
    return overlay


def own_maps(results: Results, first: Collection[str]) -> list[Row]:
    """List each contrast's own maps. Pack everyone's for as many as fit, starting with those in `first`."""
    contrasts, entries = matching(results.per_person("contrasts"), estimable=True), []
    for row, own in groups(contrasts, "glm", "contrast"):
        path = partial(results.layout.statmap, glm=row["glm"], contrast=row["contrast"], stat="z")
        if results.has(path(row["participant_id"])):
            entry = {"key": map_key(row | {"test": MEAN}), "group": row["glm"], "maps": {}}
            entry |= {"title": "{glm}: {contrast}".format(**row), "ending": path("").name}
            entry |= {"people": list(own["participant_id"]), "sign": int(row["kind"] == "F")}
            entries.append((entry, path))
    fitted, room = results.per_person("diagnostics"), Budget(_OWN_BYTES)
    cost = len(results.people) * max([_LEAST_POSITIONS, *fitted.get("n_voxels", [])]) or 1
    number = _OWN_POSITIONS // cost or int(cost <= 5 * _OWN_POSITIONS)  # one contrast is worth more
    chosen = sorted(entries, key=lambda each: each[0]["key"] not in first)[:number]
    maps = [(entry, person, path(person)) for entry, path in chosen for person in entry["people"]]
    for place, (entry, person, file) in enumerate(maps):
        overlay = z_overlay(results.root / file, _PERSON_P, "positive" if entry["sign"] else "both")
        entry["maps"][person] = pack_overlay(overlay, room, len(maps) - place)
    return [entry for entry, _ in entries]


def _selection_overlay(path: Path) -> Overlay:
    values, grid = read_map(path)
    passing = {f"Protected exceedance > {DECISIVE}": values > DECISIVE}
    return Overlay(values, grid, "probability", 0.01, DECISIVE, passing, 1)


def _comparisons(results: Results) -> Iterator[Source]:
    for name, settings in results.settings["compare"].items():
        for design in [*settings["designs"], NEITHER]:
            if results.has(file := results.layout.group_map(name, design, "compare", "pxp")):
                yield Source(
                    file.name,
                    f"comparison {name}",
                    f"comparison {name}: {design}",
                    partial(_selection_overlay, results.root / file),
                    f"The protected exceedance probability of {design} among the rivals of {name}, at each "
                    "voxel. It is not corrected for the number of voxels.",
                )

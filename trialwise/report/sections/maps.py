"""The brain viewer, with each map's description and peaks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching, rows
from trialwise.report.blocks import Block, Fold, Heading, Items, Remark, Viewer
from trialwise.report.overlays import Source, list_sources, own_maps
from trialwise.report.page import Page
from trialwise.report.peaks import TEST, best_first, is_personal, map_key, peaks_of, read_peaks, read_tests
from trialwise.report.quantities import read_terms
from trialwise.report.volumes import Packed, is_mni, pack_mask, pack_overlay, packed_template
from trialwise.report.wording import LEVEL, count, headings, listed, shown

_MOST_PEAKS = 100
_MOST_REASONS = 4
_SHOWN = 4
_TAILS = {"both": "two-tailed", "positive": "positive tail only", "negative": "negative tail only"}
_PEAKS = headings(
    """searched peak label vertex stat z p_family p_peak_perm p_peak_rft p_tfce_perm cluster cluster_size
    cluster_area_mm2 p_cluster_family p_cluster_perm p_cluster_rft p_cluster_monte_carlo p_mass_perm""",
    stat="Statistic",
    p_family="Peak p, family",
)
_PARCELS = {key: title for key, title in _PEAKS.items() if "cluster" not in key} | {"q_peak_fdr": "q, FDR"}
_VOLUMES = headings("""searched n_voxels resels_3 height peak_threshold_perm
    peak_threshold_rft extent_threshold_perm extent_threshold_monte_carlo""")
_REASONS = {
    "why_not_tested": "Not tested",
    "why_no_perm": "No permutation p values",
    "why_no_rft": "No random-field p values",
    "why_no_monte_carlo": "No Monte Carlo threshold",
    "cautions": "Caution",
}


def maps(results: Results, page: Page) -> Iterator[Block]:
    sources, peaks = list_sources(results), read_peaks(results)
    surviving = {map_key(best): best for best, _ in groups(best_first(peaks[peaks["p_peak"] < LEVEL]), *TEST)}
    own = [] if is_personal(results) else own_maps(results, surviving)
    if not (sources or own):
        return
    rois = rows(results.table_or_empty("group/rois.tsv"))
    regions = [pack_mask(results.root / roi["file"]) | {"name": roi["roi"]} for roi in rois]
    regions = [region for region in regions if page.maps.spend(len(region["bytes"]))]
    packed: dict[str, Packed] = {}
    # Should room run out, maps with findings have had theirs.
    for place, source in enumerate(sorted(sources, key=lambda source: source.key not in surviving)):
        if volume := pack_overlay(source.read(), page.maps, len(sources) - place):
            best, about = surviving.get(source.key), {"key": source.key, "group": source.group}
            opening = {"start": best["mm"], "region": best["volume"]} if best else {}
            packed[source.key] = volume | opening | about | {"title": source.title + " ★" * bool(best)}
    offered = [source for source in sources if source.key in packed]
    space, on_meshes = results.layout.space, results.layout.extension != ".nii.gz"
    if offered or own:
        data = {
            "template": packed_template() if is_mni(space) else None,
            "maps": [packed[source.key] for source in offered],
            "own": own,
            "regions": regions,
            "first": next((index for index, source in enumerate(offered) if source.key in surviving), 0),
        }
        yield Viewer(data, [list(_panel(results, page, source)) for source in offered])
        cut = " The slices cut through the meshes, and each cube shows its strongest vertex."
        yield Remark(_how_to_read(space, has_stars=bool(surviving)) + cut * on_meshes)
    if len(peaks):
        yield Remark(
            "A family holds one test in all of the design's contrasts, and all regions. The other p values "
            "are family-wise within the volume, by permutation (perm.) or random fields (RFT)."
            + " A peak of size 0 is a region's highest, and lies under the cluster-forming threshold."
            * (page.unit != "parcel")
        )
    if omitted := [source.title for source in sources if source.key not in packed]:
        yield f"To keep this page small, these maps are only in their files: {listed(omitted, 20)}."
    if figures := rows(results.table_or_empty("figures/brain.tsv")):
        pictures = [
            page.picture(results.root, row["file"], row["caption"])
            for row in figures[:_SHOWN]
            if not row["file"].endswith(".pdf")
        ]
        files = Items([row["file"] for row in figures[len(pictures) :]])
        yield Fold("Figures for a paper", [*pictures, files], "captions are in figures/brain.tsv", on_meshes)


def _how_to_read(space: str | None, has_stars: bool) -> str:
    backdrop = (
        "The backdrop, darker where nothing was analysed, is the ICBM 152 template (2009a, symmetric; "
        "copyright Louis Collins, McConnell Brain Imaging Centre, Montreal Neurological Institute, McGill "
        "University). It is for orientation, and may differ from the data's template by a few mm."
        if is_mni(space)
        else f"No anatomy is drawn, since the maps' space is {space or 'not stated'}: grey marks what was "
        "analysed." + " If they are in an MNI space, name it with --space." * (space is None)
    )
    stars = " A star marks a map with a peak that survives correction in some volume." * has_stars
    moving = "Click or drag to move. The place and the threshold stay when you change the map."
    return f"{moving} The brain's left is on the left.{stars} {backdrop}"


def _panel(results: Results, page: Page, source: Source) -> Iterator[Block]:
    yield Heading(source.title)
    if (test := source.test) is None:
        yield source.about
        return
    own, person = peaks_of(results, test), test.get("participant_id")
    files = results.layout.participant_file(person, test["glm"], "").as_posix() if person else "group/"
    yield _description(test, df_varies := _df_varies(test, own))
    if meaning := read_terms(results).meaning(test["glm"], test["contrast"]):
        yield Remark(meaning)
    if len(own):
        titles = (_PARCELS if page.unit == "parcel" else _PEAKS) | {"stat": test["statistic"]}
        titles |= {"n": "n", "df": "df"} if df_varies else {}
        table = page.table(own[own["is_listed"]], titles, f"{files}peaks.tsv", _MOST_PEAKS)
        which = f"Of {count(len(own), 'peak')}, the highest and any that survive. {table.caption}"
        yield table._replace(caption=which)
    else:
        yield f"No {page.unit} passes the cluster-forming threshold."
    volumes = matching(read_tests(results), **{column: test[column] for column in TEST})
    table = page.table(volumes, _VOLUMES, f"{files}tests.tsv")
    affected: dict[tuple[str, str], list[str]] = {}
    for row in rows(volumes):
        for column, title in _REASONS.items():
            if row[column]:
                affected.setdefault((title, row[column]), []).append(row["searched"])
    reasons = [f"{title} ({listed(names, 3)}): {why}" for (title, why), names in affected.items()]
    aside = count(len(reasons := reasons[:_MOST_REASONS]), "remark") * bool(reasons)
    yield Fold("Search volumes and thresholds", [table, Items(reasons)], aside)


def _df_varies(test: Row, peaks: pd.DataFrame) -> bool:
    return bool(test["map_n"]) or not np.allclose(peaks.get("df", []), test["df"])


def _description(test: Row, df_varies: bool) -> str:
    df = [test["df"]] if test["statistic"] == "t" else [test["df_numerator"], test["df"]]
    parts = [
        f"Tested within {person}, against the noise of their own scans"
        if (person := test.get("participant_id"))
        else f"Tested: {test['meaning']}, in {count(test['n'], 'participant')}"
        + (f" for whom {test['where']}" if test["where"] else ""),
        f"{test['statistic']}({', '.join(map(shown, df))}){' at the median voxel' * df_varies}"
        + f", {_TAILS[test['tail']]}" * (test["statistic"] == "t"),
    ]
    if test.get("weighting") == "precision":
        parts.append("People are weighed by precision, as group/weights.tsv lists")
    if test["coding"]:
        parts.append(f"Model: {test['model']} ({test['coding']})")
    if test["permutations"]:
        parts.append(f"{'All ' * bool(test['exact'])}{int(test['permutations']):,} {test['scheme']}")
    if widths := [shown(width) for axis in "xyz" if (width := test[f"fwhm_{axis}_mm"])]:
        parts.append(f"Smoothness {' x '.join(widths)} mm FWHM")
    if test.get("incomplete"):
        parts.append(f"Lacking a map, and kept where their others inform: {test['incomplete']}")
    if test["left_out"]:
        parts.append(f"Left out: {test['left_out']}")
    return ". ".join(parts) + "."

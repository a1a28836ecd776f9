"""Methods: tests over people, regions, and the further analyses."""

from collections.abc import Iterator

import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching, rows
from trialwise.report.methods.prose import formula, prose_of, quoted, words
from trialwise.report.peaks import BRAIN, MEAN, is_personal, read_tests
from trialwise.report.wording import LEVEL, count, joined, listed, shown, span
from trialwise.settings.compare import DECISIVE
from trialwise.settings.rois import standard_atlas

TAILS = {"both": "two-tailed", "positive": "one-tailed (positive)", "negative": "one-tailed (negative)"}
_VARIANCES = {
    "unequal": "without assuming equal variances",
    "equal": "assuming equal variances between groups",
    "spm": "with one error term whose non-sphericity was pooled over voxels (Friston et al., 2002)",
}
_ARTICLES = {"mean": "the ", "slope": "the ", "interaction": "the ", "difference": "the difference "}


def paragraphs(results: Results) -> Iterator[str]:
    if not is_personal(results) and len(done := read_tests(results).dropna(subset="map_z")):
        yield " ".join(_tests(results, done))
        yield " ".join(_corrections(results, done))
    yield " ".join(_regions(results))
    yield " ".join(_further(results))


def _tests(results: Results, tests: pd.DataFrame) -> Iterator[str]:
    settings = results.settings["group"]
    if len(means := matching(tests, test=MEAN)):
        yield (
            f"Participants' contrast estimates entered a {TAILS[settings['tail']]} one-sample t test for "
            f"each contrast (n = {span(means['n'])})."
        )
    for name, test in settings["tests"].items():
        if len(own := matching(tests, test=name)):
            yield _named_test(results, name, test, own)
    if tests["is_conjunction"].any():
        null = "the null that any part is absent (Nichols et al., 2005)"
        yield f"Conjunctions used the minimum statistic, against {null}."
    if len(weighted := matching(tests, weighting="precision")):
        where = "all tests" if len(weighted) == len(tests) else _test_names(weighted)
        yield (
            f"In {where}, each participant was weighted by 1 / (v + b), and the error variance was estimated "
            "from the weighted residuals (Knapp and Hartung, 2003). Here v is the participant's first-level "
            "variance relative to the group's median (its median over voxels for a map, and from the mean "
            "of the voxels' variances for a region). The between-participant variance b was estimated once "
            "for each map or region, by maximum likelihood from the residuals of the null model, with a "
            "free scale of at most 1."
        )
    if tests["incomplete"].notna().any():
        yield (
            "Participants who lacked some conditions stayed in the pairwise comparisons that they had, and "
            "in averages over conditions. There, their own average was adjusted by the difference that the "
            "model predicted from complete participants, with augmented inverse probability weighting "
            "(Robins et al., 1994)."
        )
    share = settings["min_coverage"]
    whom = "every participant" if share == 1 else f"at least {100 * share:g}% of participants"
    mask = f" and lay within the mask {settings['mask']}" if "mask" in settings else ""
    yield f"A voxel was tested if it had data from {whom}{mask}."


def _test_names(tests: pd.DataFrame) -> str:
    names = tests["defined_by"]
    return listed("the one-sample tests" if name == MEAN else f"the test {quoted(name)}" for name in names)


def _contrasts(results: Results, names: list[str]) -> list[str]:
    """Name contrasts. A design that they all share is named once, at the end."""
    said, glms = [], [name.removeprefix("-").rpartition(".")[0] for name in names]
    for place, (name, glm) in enumerate(zip(names, glms, strict=True), 1):
        said.append("negative " * (name[0] == "-") + quoted(name.removeprefix("-").rpartition(".")[2]))
        if glm and (place == len(names) or len(set(glms)) > 1):
            said[-1] += f" of {prose_of(results).designs(glm) if glm in results.designs else quoted(glm)}"
    return said


def _named_test(results: Results, name: str, test: Row, own: pd.DataFrame) -> str:
    (first, _), prose = next(groups(own, "test")), prose_of(results)
    # A folder of release 0.1.0 does not record the kind of term.
    is_mean = first["term_kind"] == MEAN or test["model"] == "1"
    within = _contrasts(results, test.get("conjunction") or test.get("within", []))
    if "conjunction" in test:
        what = f"the conjunction of the contrasts {joined(within)}"
    elif weights := list(map(shown, test.get("weights") or ())):
        what = f"the sum of the contrasts {joined(within)}, weighted by {joined(weights)}"
    elif within[2:]:
        what = f"differences among the contrasts {joined(within)}"
    elif within:
        what = "the contrast " + " minus ".join(_contrasts(results, test["within"][::-1]))
    else:
        what = _ARTICLES.get(first["term_kind"], "") + words(first["meaning"])
    if within and not is_mean:
        what = f"the effect of {formula(test.get('term') or test['model'])} on {what}"
    kind = "An F test" if first["statistic"] == "F" else f"A {TAILS[first['tail']]} t test"
    text = f"{kind} ({quoted(name)}; n = {span(own['n'])}) examined {what}"
    text += f", for {joined(_contrasts(results, test['contrasts']))}" if "contrasts" in test else ""
    text += f", in participants for whom {prose.holds(test['where'])}" if "where" in test else ""
    text += f", in a model of {formula(test['model'])}" if test["model"] != "1" else ""
    has_groups = first.get("n_factors") or "within" in test
    text += f", {_VARIANCES[test['variance']]}" if has_groups or test["variance"] == "spm" else ""
    return text + (", and each level was also tested by itself." if test["each_level"] else ".")


def _corrections(results: Results, tests: pd.DataFrame) -> Iterator[str]:
    has_regions = tests["volume"].nunique() > 1
    size = span(matching(tests, volume=BRAIN)["n_voxels"])
    controlled = f"Family-wise error was controlled at {LEVEL} over all {size} tested voxels"
    controlled += " and, as a small-volume correction, within each region" * has_regions
    permuted = tests[tests["permutations"].fillna(0) > 0]
    fields, unit = tests["why_no_rft"].isna(), results.layout.unit
    measures = "peak height, cluster size and cluster mass" if unit != "parcel" else "statistic"
    if len(permuted):
        exact = permuted["exact"].astype(bool)
        drawn = f"{span(permuted['permutations'][~exact])} rearrangements"
        drawn += ", or all if fewer" * bool(exact.any())
        draws = "all possible rearrangements" if exact.all() else drawn
        schemes = permuted["scheme"].str.split(" and ")
        how = f"{draws}, by {listed(schemes.explode())}; Winkler et al., 2014"
        yield f"{controlled}, by permutation of the largest {measures} ({how})."
        if any(len(each) > 1 for each in schemes):
            yield "Slopes were tested under both kinds of rearrangement, and the larger p value is given."
        if results.settings["group"].get("skew_guard"):
            yield (
                "To guard against skewed errors, each observed z was first divided by 1 + K|z| / 3 (after "
                "Hall, 1992). K is the skewness of the estimate against its own direction, or 0 if there "
                "was none. It was estimated from the residuals, multiplied by 1 + 6 / n for a group of n, "
                "and taken as the larger of its mean over the map and its local mean (at twice the "
                "residuals' FWHM) less a margin of up to one standard error."
            )
    if len(alone := tests[fields].drop(permuted.index, errors="ignore")):
        how = f"For {_test_names(alone)}, permutation was replaced" if len(permuted) else f"{controlled},"
        yield f"{how} by random-field theory (Worsley et al., 1996)."
    if fields[permuted.index].any():
        yield "Random-field p values (Worsley et al., 1996) were also computed, where the theory applied."
    if permuted.empty and alone.empty:
        yield "No correction for the number of voxels could be made."
    halves = ", shared equally between the tails of a two-tailed test" * bool((tests["tail"] == "both").any())
    usual, *others = groups(tests, "cluster_forming_p")
    forming = f"{usual[0]['cluster_forming_p']:g}" + "".join(
        f" ({first['cluster_forming_p']:g} for {_test_names(own)})" for first, own in others
    )
    joined = "voxels that share a face or an edge" if unit == "voxel" else "neighbouring voxels"
    if unit != "parcel":
        yield f"Clusters were formed from {joined}, at an uncorrected p < {forming}{halves}."
    if tests["map_tfce"].notna().any():
        powers = f"E = {0.5 if unit == 'voxel' else 1}, H = 2"
        yield f"Threshold-free cluster enhancement ({powers}; Smith and Nichols, 2009) was also used."
    if tests["extent_threshold_monte_carlo"].notna().any():
        yield f"Cluster-extent thresholds were also simulated from {_noise(results)} (Forman et al., 1995)."
    if tests["weighting"].notna().any() and (len(permuted) or len(alone)):
        which = f"peak{' and cluster-size' * (unit != 'parcel')} p values"
        family = "its contrasts" + " and, for small volumes, over regions" * has_regions
        yield f"For each test and design, {which} were further corrected over {family},"
        yield f"{_family_method(tests)}. No correction was made across tests or designs."


def _family_method(tests: pd.DataFrame) -> str:
    if not tests["permutations"].fillna(0).any():
        return "by Bonferroni's method"
    return "by the largest statistic under shared rearrangements or, failing that, by Bonferroni's method"


def _noise(results: Results) -> str:
    group = results.settings["group"]
    options = [each["monte_carlo"] for each in (group, *group["tests"].values()) if "monte_carlo" in each]
    return listed(
        f"{each['draws']} images of Gaussian noise with the smoothness of "
        + (f"{each['fwhm_mm']:g} mm FWHM" if "fwhm_mm" in each else "the residuals")
        for each in options
    )


def _points(points: list[list[float]]) -> str:
    return listed(f"[{', '.join(map(shown, point))}]" for point in points)


def _region(roi: Row, space: str | None) -> str:
    if "named" in roi:
        atlas = roi.get("atlas") or standard_atlas(roi["named"], space).credit
        text = f"the standard region {quoted(roi['named'])} of {atlas}"
    elif "mask" in roi:
        text = f"the mask {roi['mask']}"
    elif "atlas" in roi:
        text = f"{listed(roi['labels'])} of the atlas {roi['atlas']}"
    elif "sphere" in roi:
        text = (
            f"the voxels within {roi['radius_mm']:g} mm of {_points(roi['sphere']).replace(' and ', ' or ')}"
        )
    elif "vertex" in roi:
        text = f"the cortex within {roi['radius_mm']:g} mm of vertex {roi['vertex']}, along the mesh"
    elif "box" in roi:
        text = f"a box of {' x '.join(map(shown, roi['size_mm']))} mm around {_points([roi['box']])}"
    elif "control" in roi:
        text = f"a control region of the size of {quoted(roi['size_of'])}, around {_points(roi['control'])}"
    else:
        kind = "union" if "union" in roi else "intersection"
        text = f"the {kind} of {quoted(*roi[kind])}"
    text += f", thresholded at {roi['threshold']:g}" if "threshold" in roi else ""
    text += f", {roi['hemisphere']} side only" if "hemisphere" in roi else ""
    if roi["accept_other_space"]:
        text += f", taken as it stood in {roi.get('space', 'its own template')} and not warped to the data's"
    return text + (f", without {quoted(*roi['without'])}" if "without" in roi else "")


def _regions(results: Results) -> Iterator[str]:
    if (rois := results.table_or_empty("group/rois.tsv")).empty:
        return
    sizes = {row["roi"]: count(int(row["n_voxels_in_brain"]), "voxel") for row in rows(rois)}
    space, prose = results.layout.space, prose_of(results)
    described = (
        f"{quoted(name)} was {_region(roi, space)} ({sizes.get(name, 'used only to build others')})"
        for name, roi in results.settings["rois"].items()
    )
    yield f"We defined {count(len(rois), 'region')} of interest: {'; '.join(described)}."
    if len(tests := results.table_or_empty("group/roi_tests.tsv")) and tests["p"].notna().any():
        method = _family_method(results.table_or_empty("group/tests.tsv"))
        family = f"with correction over the regions and contrasts of each test and design, {method}"
        correction = family if "p_family" in tests else "without correction"
        yield f"Each participant's estimates were also averaged over each region and tested, {correction}."
    for first, own in groups(results.table_or_empty("group/time_courses.tsv"), "name"):
        course = results.settings["time_courses"][first["name"]]
        bins = f", separately by {prose.value(*course['bins'])}" if course["bins"] else ""
        trials = f" where {prose.holds(course['where'])}" if "where" in course else ""
        glm, _, event = course["event"].partition(".")
        yield (
            f"Time courses around the {words(event)} events of {prose.designs(glm)}{trials} were estimated "
            "from regions' unsmoothed means by a finite impulse response model, from "
            f"{span(course['window_s'])} s in steps of {course['step_s']:g} s{bins}."
        )
        if modulators := prose.value(*course.get("modulators", ())):
            yield f"The model had a weight at each time for {modulators}, centred by bin and run."
        if "p_corrected" in own and own["p_corrected"].notna().any():
            yield (
                "Each curve was tested against zero over participants, and corrected over its time points by "
                "the largest t under sign flips of whole curves (Winkler et al., 2014)."
            )


def _further(results: Results) -> Iterator[str]:
    prose = prose_of(results)
    if results.designs and (comparisons := results.settings["compare"].values()):
        runs = matching(results.per_person("diagnostics"), glm=next(iter(results.designs)))
        numbers = runs["participant_id"].value_counts()
        folds = listed("the halves of a single run" if number == 1 else "runs" for number in numbers)
        rivals = "; ".join(" against ".join(map(prose.designs, each["designs"])) for each in comparisons)
        yield (
            f"Rival designs ({rivals}) were compared, together with a baseline of what they share, by their "
            f"log evidence, cross-validated over {folds} (after Soch et al., 2016). Random-effects "
            "selection over participants followed (Stephan et al., 2009), and a protected exceedance "
            f"probability over {DECISIVE} counted as decisive (Rigoux et al., 2014)."
        )
    for first, own in groups(results.table_or_empty("group/sweeps.tsv"), "sweep"):
        values = listed(matching(own, parameters="swept")["value"])
        variants = [f"with {words(first['parameter'])} set in turn to {values} for everyone"] * bool(values)
        variants += ["with the group's median parameters"] * bool(len(matching(own, parameters="group")))
        yield (
            f"To see whether the contrast {quoted(first['contrast'])} of {prose.designs(first['glm'])} "
            f"depended on the fit of {prose.models(first['fit'])}, it was estimated again in "
            f"{quoted(*own['roi'])} {', and '.join(variants)}."
        )
    outcomes = results.table_or_empty("group/statistics.tsv")
    if len(outcomes) and len(tested := outcomes[outcomes["p"].notna()]):
        yield f"Per-participant values were analysed by these tests: {listed(tested['method'])}."
        if "p_family" in tested and tested["p_family"].notna().groupby(tested["name"]).sum().max() > 1:
            yield "The terms or values within each such analysis were adjusted by Holm's method."
        if tested["p_holm"].notna().any():
            yield "Pairwise comparisons were adjusted by Holm's method within each factor."

"""What each study of a cohort finds: a row for each claim and volume."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from trialwise import roi
from trialwise.arrays import Bools, Floats
from trialwise.inference.analyse import GroupRows, Load, Search, analyse_test
from trialwise.inference.plan import Source, plan_tests, select_people
from trialwise.pipeline.records import EffectMaps, Maps
from trialwise.simulate.validation.cohort import Row, fit_cohort, traits
from trialwise.simulate.validation.scenario import Claim, Scenario, Slope, TrueEffect

ALPHA = 0.05
MAP_METHODS = ("peak_perm", "cluster_perm", "mass_perm", "peak_rft", "cluster_rft")
"""Each is a column of the peak table, after "p_"."""

Finding = dict[str, Any]
_Scans = Mapping[Source, Mapping[str, list[Floats]]]
"""By contrast and person, a volume for each repeat."""


def run_cohort(scenario: Scenario, seed: int, count: int) -> list[Finding]:
    """Draw a cohort, scan it `count` times, and analyse each of these studies."""
    study, analysis = scenario.build(seed), scenario.analysis
    row = Row(study.head, count, max(glm.first_level.smoothing_mm for glm in analysis.glm.values()))
    maps = fit_cohort(study, analysis, row)
    effects, variances = _split(maps.effects, row), _split(maps.variances, row)
    grid, people = study.head.grid, traits(study)
    search = Search(
        grid, {name: roi.place(roi.Voxels(mask, grid), grid) for name, mask in study.rois.items()}
    )
    tests = {
        (test.glm, test.contrast, test.name): test
        for test in plan_tests(analysis.group.requests(analysis.seed), analysis.t_contrasts())
    }
    findings = []
    for claim in scenario.claims:
        test = tests[claim.glm, claim.contrast, claim.test]
        sample = select_people(test, people, {source: effects[source] for source in test.sources})
        planted = claim.planted(study) if isinstance(claim, Slope) else {}
        for repeat in range(count):
            load, load_variance = partial(_volume, effects, repeat), partial(_volume, variances, repeat)
            rows = analyse_test(test, sample, load, search, load_variance=load_variance)
            for volume in claim.volumes:
                found = {"repeat": repeat, "glm": claim.glm, "contrast": claim.contrast, "test": claim.test}
                found |= {"volume": volume, **dict(_read(rows, claim, volume))}
                if planted:
                    found |= _recovery(
                        test.sources[0], load, load_variance, maps, planted, study.rois[volume]
                    )
                findings.append(found)
    return findings


def _split(maps: Maps, row: Row) -> _Scans:
    return {source: {person: row.split(own[person].read()) for person in own} for source, own in maps.items()}


def _volume(scans: _Scans, repeat: int, source: Source, person: str) -> Floats:
    return scans[source][person][repeat]


def _read(rows: GroupRows, claim: Claim, volume: str) -> Iterator[tuple[str, float]]:
    """Yield the ROI mean's test, and each method's least p. Against an effect's direction, p is 1."""

    def counts(value: float) -> bool:
        return not isinstance(claim, TrueEffect) or claim.sign * value > 0

    for mean in rows.roi_tests:
        if (mean["test"], mean["roi"]) == (claim.test, volume):
            yield from ((name, mean[name]) for name in ("n", "estimate", "ci_low", "ci_high"))
            yield "p_roi_mean", mean["p"] if counts(mean["estimate"]) else 1.0
    searches, peaks = (
        [row for row in table if (row["test"], row["volume"]) == (claim.test, volume)]
        for table in (rows.tests, rows.peaks)
    )
    peaks = [peak for peak in peaks if counts(peak["z"])]
    if peaks:
        yield "peak_z", max((peak["z"] for peak in peaks), key=abs)
    for method in MAP_METHODS:
        # A method that could not be applied has no threshold, and is not the same as one that lists no peak.
        if any(f"peak_threshold_{method.rpartition('_')[2]}" in search for search in searches):
            yield f"p_{method}", float(np.nanmin([1.0, *(peak[f"p_{method}"] for peak in peaks)]))


def _recovery(
    source: Source, effect: Load, variance: Load, maps: EffectMaps, planted: Mapping[str, float], core: Bools
) -> Finding:
    """Return the mean planted value, and the share of voxels whose interval holds the person's own."""
    covered = []
    for person, df in maps.df[source].items():
        margin = special.stdtrit(df, 1 - ALPHA / 2) * np.sqrt(variance(source, person)[core])
        covered.append(np.abs(effect(source, person)[core] - planted[person]) <= margin)
    return {
        "planted": float(np.mean([planted[person] for person in maps.df[source]])),
        "voxel_coverage": float(np.mean(covered)),
    }

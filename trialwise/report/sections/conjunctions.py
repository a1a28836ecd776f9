"""Conjunction tests: whether every part of an effect is there."""

from collections.abc import Iterator

import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching
from trialwise.report.blocks import Block, Fold, Remark
from trialwise.report.page import Page
from trialwise.report.peaks import MEAN, TEST, peaks_of, read_tests, title_of
from trialwise.report.sections.regions import region_tests
from trialwise.report.wording import LEVEL, headings, listed

_NOWHERE = "Nowhere is it shown that every part holds."
_PEAKS = headings("searched peak stat p_peak method")


def _tests(results: Results) -> Iterator[tuple[Row, pd.DataFrame, pd.DataFrame]]:
    """Yield each conjunction that was tested, with each volume's best peak and the tests of ROI means."""
    for test, _ in groups(matching(read_tests(results), is_conjunction=True).dropna(subset="map_z"), *TEST):
        key = {column: test[column] for column in TEST}
        own = peaks_of(results, test)
        if len(own):
            own = own.loc[own.groupby("volume")["height"].idxmax()].sort_index()
        yield test, own, matching(results.table_or_empty("group/roi_tests.tsv"), **key)


def _support(peaks: pd.DataFrame, means: pd.DataFrame) -> str:
    """Say where every part holds, if anywhere."""
    volumes = listed(peaks["searched"][peaks["p_peak"] < LEVEL], 5) if len(peaks) else ""
    regions = listed(means["roi"][means.get("p_family", means["p"]) < LEVEL], 5) if len(means) else ""
    places = [f"at a corrected peak in {volumes}"] * bool(volumes)
    places += [f"in the mean of {regions} (p < {LEVEL})"] * bool(regions)
    text = f"Every part holds {', and '.join(places)}." + " No peak survives correction." * (not volumes)
    return text if places else ""


def conjunction_verdicts(results: Results) -> list[str]:
    """Give a line for each conjunction that holds, and one for all that do not."""
    found = {title_of(test): _support(peaks, means) for test, peaks, means in _tests(results)}
    lines = [f"{title}. {support}" for title, support in found.items() if support]
    if failed := [title for title, support in found.items() if not support]:
        several = f"{len(failed)} of the {len(found)} conjunctions are not shown to hold anywhere."
        lines.insert(0, several if failed[1:] else f"{failed[0]}. {_NOWHERE}")
    return lines


def conjunctions(results: Results, page: Page) -> Iterator[Block]:
    tests = list(_tests(results))
    if tests:
        yield Remark(
            "A conjunction claims that every part holds, and is as strong as its weakest part. A minus "
            "sign reverses a part. A prediction error needs both: a positive effect of the outcome, and a "
            "negative one of what was expected. Where a two-tailed test's parts differ in sign, t is 0."
        )
    for place, (test, peaks, means) in enumerate(tests):
        blocks: list[Block] = [(support := _support(peaks, means)) or _NOWHERE]
        if len(peaks):
            blocks.append(page.table(peaks, _PEAKS, "group/peaks.tsv"))
        asked = results.settings["group"]["tests"]
        if len(means) and (signed := asked[test["defined_by"]].get("conjunction")):
            parts = [part.removeprefix("-").rpartition(".")[2] for part in signed]
            alone = matching(results.table_or_empty("group/roi_tests.tsv"), glm=test["glm"], test=MEAN)
            means = pd.concat([means, alone[alone["contrast"].isin(parts)]])
            remark = "The regions' means: the conjunction, then each part in everyone, with its own sign."
            blocks.append(Remark(remark))
        if len(means):
            blocks.append(region_tests(page, means))
        yield Fold(title_of(test), blocks, "" if support else "not shown to hold", is_open=not place)

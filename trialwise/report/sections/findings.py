"""The head of the report: what was analysed, and what was found."""

from collections.abc import Iterator

import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import rows
from trialwise.report.blocks import Block, Fold, Heading, Items, Remark
from trialwise.report.page import HEADING, Page
from trialwise.report.peaks import BRAIN, MEAN, TEST, is_personal, map_key, read_peaks, read_tests, title_of
from trialwise.report.quantities import read_terms
from trialwise.report.sections.comparisons import comparison_verdicts
from trialwise.report.sections.conjunctions import conjunction_verdicts
from trialwise.report.sections.models import model_verdicts
from trialwise.report.sections.population import population_verdicts
from trialwise.report.sections.predictions import check_verdicts
from trialwise.report.sections.recovery import recovery_verdicts
from trialwise.report.sections.statistics import leading, result_name
from trialwise.report.sections.sweeps import sweep_verdicts
from trialwise.report.wording import LEVEL, count, headings, p_value

_MOST_LINES, _MOST_TESTS = 6, 5
_COLUMNS = headings("searched p_peak p_cluster p_mean fallback peak z estimate label", p_peak="Peak p")
_COLUMNS["estimate"] = "Region's mean"
_STATISTICS = headings("name what term n estimate p_led mark label")


def facts(results: Results) -> list[str]:
    """Say in a few words who and what was analysed."""
    provenance, tests = results.provenance, results.table_or_empty("group/tests.tsv")
    imaged = len(set(results.per_person("diagnostics").get("participant_id", [])))
    people = len(results.people) or int(tests["n"].max())
    found = [count(people, "participant") + (f", {imaged} with images" if 0 < imaged < people else "")]
    if runs := len(results.table_or_empty("runs.tsv")):
        found.append(count(runs, "run"))
    found += [f"{key} {provenance[key]}" for key in ("task", "space") if provenance[key]]
    return [*found, f"trialwise {provenance['trialwise']}"]


def findings(results: Results, page: Page) -> Iterator[Block]:
    verdicts = model_verdicts, check_verdicts, recovery_verdicts, population_verdicts
    yield from _lines("Behaviour", [line for each in verdicts for line in each(results)])
    yield from _brain(results, page)
    yield from _lines("Conjunctions", conjunction_verdicts(results))
    yield from _lines("Which design does the brain follow?", comparison_verdicts(results))
    yield from _lines("Does the result depend on the fit?", sweep_verdicts(results))
    yield from _statistics(results, page)


def _lines(title: str, lines: list[str]) -> Iterator[Block]:
    if lines:
        yield Heading(title)
        yield Items(lines[:_MOST_LINES])
    if rest := lines[_MOST_LINES:]:
        yield Fold(f"{len(rest)} more", [Items(rest)])


def _brain(results: Results, page: Page) -> Iterator[Block]:
    if not (results.designs or len(read_tests(results))):
        return
    yield Heading("Brain")
    if (done := read_tests(results).dropna(subset="map_z")).empty:
        yield "No group test of maps was made, so there are no corrected results."
        return
    if is_personal(results):
        yield "There is no group to test, so these are a person's own maps. They say nothing of other people."
    corrected = done[done["permutations"].fillna(0).gt(0) | done["why_no_rft"].isna()].drop_duplicates(TEST)
    n_tests, found = len(done.drop_duplicates(TEST)), _surviving(results, done)
    scope = "the whole map" + (f" or in {count(n, 'region')}" if (n := done["volume"].nunique() - 1) else "")
    correction, keys = f"family-wise error correction at p < {LEVEL}", list(dict.fromkeys(found["key"]))
    if not keys:
        caution = "That does not show that there is no effect."
        yield f"Nothing survives {correction} in {count(n_tests, 'test')}, in {scope}. {caution}"
    else:
        yield f"In {len(keys)} of {count(n_tests, 'test')}, something survives {correction}, in {scope}."
        is_first = found["key"].isin(keys[:_MOST_TESTS])
        yield page.table(found[is_first], _COLUMNS)
        if not is_first.all():
            yield Fold(f"{len(keys) - _MOST_TESTS} more", [page.table(found[~is_first], _COLUMNS, most=1000)])
    if null := [title_of(test) for test in rows(corrected) if map_key(test) not in keys]:
        yield Fold(f"Nothing survives in {count(len(null), 'test')}", [Items(null)], is_open=len(null) < 20)
    if lacking := n_tests - len(corrected):
        yield f"No corrected p values could be given for {count(lacking, 'test')}."
    if hopeless := len(done[done["permutations"].between(1, 1 / LEVEL)].drop_duplicates(TEST)):
        yield f"In {count(hopeless, 'test')}, there are too few rearrangements for any p under {LEVEL}."
    yield Remark(
        "P values are corrected over a family: one test of one design, in all its contrasts, and either in "
        "the whole map or in all regions. That is by permutation unless stated. They are not corrected "
        "across designs or tests, nor for looking at peaks, clusters and means. Each map's table also gives "
        "the p values of its own search, which suit a contrast and region that were chosen beforehand."
        if done["weighting"].notna().any()
        else "P values are corrected within each test and volume only."
    )


def _surviving(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Give each test with a finding a row for the whole map, and one for each region that has one."""
    best = read_peaks(results).sort_values(["survives", "p_peak", "height"], ascending=[True, False, True])
    peak_of = {(map_key(row), row["volume"]): row for row in rows(best)}  # the last one stays
    mean_of = {(map_key(row), row["roi"]): row for row in rows(results.table_or_empty("group/roi_tests.tsv"))}
    found = []
    for test in rows(done):
        key, volume = map_key(test), test["volume"]
        row, mean = peak_of.get((key, volume), {}), mean_of.get((key, volume), {})
        about = f"Tested: {test['meaning']}. " * bool(test["meaning"] and test["defined_by"] != MEAN)
        about += f"One-tailed ({test['tail']}). " * (test["statistic"] == "t" and test["tail"] != "both")
        row[HEADING] = title_of(test), about + read_terms(results).meaning(test["glm"], test["contrast"])
        row |= {"key": key, "is_whole": volume == BRAIN, "estimate": mean.get("estimate")}
        row |= {"p_mean": mean.get("p_family"), "searched": test["searched"]}
        row["fallback"] = None if row.get("method") == "permutation" else row.get("method")
        found.append(row | {"survives": row.get("survives") or (row["p_mean"] or 1) < LEVEL})
    table = pd.DataFrame(found)
    return table[table["survives"] | (table["is_whole"] & table.groupby("key")["survives"].transform("any"))]


def _statistics(results: Results, page: Page) -> Iterator[Block]:
    if not len(tested := leading(results.table_or_empty("group/statistics.tsv"))):
        return
    passes = tested["p_led"] < LEVEL
    yield Heading("Statistics")
    have = f"{passes.sum() or 'none'} {'have' if passes.sum() > 1 else 'has'}"
    yield f"Of {count(len(tested), 'result')} on per-person values, {have} p < {LEVEL}."
    if passes.any():
        table = tested[passes].assign(mark=tested["caveat"].notna().map({True: "yes"}))
        yield page.table(table, _STATISTICS, "group/statistics.tsv")
    named = ((", ".join(filter(None, (row["name"], result_name(row)))), row) for row in rows(tested[~passes]))
    if null := [f"{name} (p = {p_value(row['p_led'])})" for name, row in named]:
        yield f"Nothing is found in these: {'; '.join(null)}."
    adjusted = "over each statistic's terms and values" if "p_family" in tested else "for pairs of levels"
    yield Remark(f"P values have Holm's adjustment {adjusted}. They are not corrected across statistics.")

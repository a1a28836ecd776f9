"""Regions of interest: each person's mean effect, and the tests of those means."""

from collections.abc import Iterator

import pandas as pd

from trialwise.expressions.expression import names_in, parse
from trialwise.outputs import Results
from trialwise.outputs.tables import groups, matching, rows
from trialwise.report import charts
from trialwise.report.blocks import Block, Fold, Items, Picture, Remark, Table
from trialwise.report.page import Page
from trialwise.report.peaks import MEAN, read_tests
from trialwise.report.quantities import read_terms
from trialwise.report.svg import Panel
from trialwise.report.wording import count, headings, intervals, listed, shown

_REGIONS = headings("roi kind n_voxels n_voxels_in_brain volume_mm3 area_mm2 centre", kind="Defined as")
_TESTS = headings("""contrast test roi n estimate interval estimate_unweighted t F dfs p_family p_perm p
    one_tail p_wilcoxon""")
_HELD_OUT = headings("contrast roi count mean sem peak_of")
_CHANGE = headings("contrast roi count mean sem per scale_factor", mean="Mean (%)")


def region_tests(page: Page, tests: pd.DataFrame) -> Table:
    """Show rows of roi_tests.tsv."""
    pairs = ([row["df_numerator"]] * (row["t"] is None) + [row["df"]] for row in rows(tests))
    table = tests.assign(
        interval=intervals(tests),
        dfs=[", ".join(map(shown, pair)) for pair in pairs],
        F=tests["F"].where(tests["t"].isna()),
        one_tail=tests["tail"].where(tests["tail"].ne("both") & tests["t"].notna()),
    )
    return page.table(table, _TESTS, "group/roi_tests.tsv", most=600)


def regions(results: Results, page: Page) -> Iterator[Block]:
    if (rois := results.table_or_empty("group/rois.tsv")).empty:
        return
    centres = [", ".join(shown(round(roi[f"{axis}_mm"] or 0.0, 1)) for axis in "xyz") for roi in rows(rois)]
    yield page.table(rois.assign(centre=centres), _REGIONS, "group/rois.tsv")
    yield Remark(
        "The family's p is corrected over the regions and contrasts of one test and design; the other p "
        "values are not. Where people are weighed by precision, the unweighted estimate stands beside the "
        "weighted one. If the two differ much, the result describes mainly those who were measured well."
    )
    origins = dict(zip(*(read_tests(results)[key] for key in ("test", "defined_by")), strict=True))
    for place, (first, values) in enumerate(groups(results.table_or_empty("group/roi_values.tsv"), "glm")):
        glm = first["glm"]
        blocks = [*_effects(results, page, glm, values), Items(read_terms(results).meanings(glm))]
        tests = matching(results.table_or_empty("group/roi_tests.tsv"), glm=glm)
        tests = tests.assign(named=[origins.get(each, each) for each in tests.get("test", [])])
        for test, own in groups(tests, "named"):
            table, name = region_tests(page, own), test["named"]
            figures = _by_term(results, page, own, values)
            blocks.append(table if name == MEAN else Fold(f"Test {name}", [*figures, table]))
        blocks += _effect_sizes(results, page, glm)
        yield Fold(glm, blocks, count(values["contrast"].nunique(), "contrast"), is_open=not place)


def _effects(results: Results, page: Page, glm: str, values: pd.DataFrame) -> Iterator[Block]:
    """Contrasts that are means of one term's cells share an axis. Any other has its own."""
    asked, terms = results.designs.get(glm, {}).get("contrasts", {}), read_terms(results)
    found, names = charts.samples(values, "value", "contrast", "roi"), list(dict.fromkeys(values["roi"]))
    alike: dict[str, list[str]] = {}
    for contrast in dict.fromkeys(values["contrast"]):
        own = asked.get(contrast, {"of": ["the maps"]})
        is_mean = not (own.get("weights") or "across" in own)
        alike.setdefault(listed(own["of"]) if is_mean else f" {contrast}", []).append(contrast)
    wheres = {name: f" ({own['where']})" for name, own in asked.items() if "where" in own}
    panels = []
    for term, (first, *others) in alike.items():
        x, cells = f"Effect ({terms.unit(glm, first)})", []
        if not others:
            panels.append(charts.dot_rows({roi: found[first, roi] for roi in names}, first, x))
            continue
        for roi in names:
            effects = {each + wheres.get(each, ""): found[each, roi] for each in (first, *others)}
            cells.append(charts.dot_rows(effects, roi, x))
        caption = f"The contrasts of {term}, on one axis in every region. {charts.DOTS}"
        yield page.figure(charts.on_one_axis(cells), f"regions {glm} {term}", caption)
    if panels:
        caption = f"Each contrast's mean over each region, on an axis of its own. {charts.DOTS}"
        yield page.figure(panels, f"regions {glm}", caption)
    events = results.designs.get(glm, {}).get("events", {})
    weighed = [key for it in asked.values() for key in [it.get("across"), *names_in(*it.get("weights", ()))]]
    for term in dict.fromkeys(term for own in asked.values() for term in own["of"]):
        split = events.get(term.partition(".")[0], {}).get("split")
        if split and not wheres.keys() & alike.get(term, []):
            column = max(split, key=weighed.count)
            yield Remark(
                f"To see the cells of {term} on one axis, add a line for each to [glm.{glm}.contrasts]: "
                f'NAME = {{ of = "{term}", where = "{column} == VALUE" }}. These join the corrected family.'
            )


def _by_term(results: Results, page: Page, tests: pd.DataFrame, values: pd.DataFrame) -> Iterator[Picture]:
    """Draw people's means by the group, or against the covariate, of a named test."""
    glm, name, people = *tests[["glm", "named"]].iloc[0], results.table_or_empty("participants.tsv")
    if (settings := results.settings["group"]["tests"].get(name)) is None:
        return
    term, where = settings.get("term", settings["model"]).strip("` "), parse(settings.get("where", "true"))
    if not {term, *where.names} <= set(people.columns) or settings.keys() & {"within", "conjunction"}:
        return
    covariate = people.set_index("participant_id")[term][where.select(people)]
    values = values.assign(x=values["participant_id"].map(covariate)).dropna(subset="x").sort_values("x")
    kinds = matching(read_tests(results), glm=glm, test=name)["term_kind"]
    is_factor, panels = kinds.isin(["difference", "omnibus"]).any() or values["x"].dtype.kind not in "iuf", []
    for contrast, roi in dict.fromkeys(zip(tests["contrast"], tests["roi"], strict=True)):
        own, title = matching(values, contrast=contrast, roi=roi), f"{contrast} in {roi}"
        effect = f"Effect ({read_terms(results).unit(glm, contrast)})"
        if is_factor:
            panels.append(charts.dot_rows(charts.samples(own, "value", "x"), title, effect))
        else:
            panels.append(Panel(title, term, effect).add("dot", own["x"], own["value"]))
    dots = charts.DOTS if is_factor else "Each dot is a person."
    yield page.figure(panels, f"regions {glm} test {name}", f"By {term}, with no other term removed. {dots}")


def _effect_sizes(results: Results, page: Page, glm: str) -> Iterator[Block]:
    change = matching(results.table_or_empty(file := "group/roi_signal_change.tsv"), glm=glm)
    if len(change) and change["percent"].notna().any():
        by_region = change.groupby(["contrast", "roi"], sort=False)
        table = by_region["percent"].agg(["count", "mean", "sem"])
        table = table.assign(per=by_region["per"].first(), scale_factor=by_region["scale_factor"].median())
        remark = Remark("The height of the response to one isolated trial. Report the scale factor with it.")
        yield Fold("Percent signal change", [page.table(table.reset_index(), _CHANGE, file), remark])
    held_out = matching(results.table_or_empty(file := "group/roi_peaks.tsv"), glm=glm, selection="held_out")
    if len(held_out):
        by_peak = held_out.groupby(["contrast", "roi", "peak_of"], sort=False)["value"]
        remark = Remark(
            "Each person's effect at the peak of everyone else. The mean is an unbiased effect size, but the "
            "values are not independent, so the SEM is too small for a test."
        )
        table = by_peak.agg(["count", "mean", "sem"]).reset_index()
        yield Fold("Effects at held-out peaks", [page.table(table, _HELD_OUT, file), remark])

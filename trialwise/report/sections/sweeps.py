"""An ROI effect under other model parameters."""

from collections.abc import Iterator

import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching
from trialwise.report import charts
from trialwise.report.blocks import Block, Fold, Picture, Remark
from trialwise.report.page import Page
from trialwise.report.quantities import read_terms
from trialwise.report.svg import BLUE, GREEN, ORANGE, Panel
from trialwise.report.wording import headings, intervals, span

_FILE = "group/sweeps.tsv"
_KINDS = {"fitted": "as fitted", "group": "group medians", "swept": "swept"}
_MARKS = {"fitted": ("diamond", ORANGE), "group": ("cross", GREEN)}
_COLUMNS = headings("roi kind value n estimate interval t p correlation correlation_min", kind="Parameters")


def _verdict(first: Row, region: pd.DataFrame) -> str:
    fitted, group, swept = (matching(region, parameters=kind) for kind in _KINDS)
    parts = [f"t is {span(fitted['t']) or 'not available'} as fitted"]
    if group["t"].notna().any():
        parts.append(f"{span(group['t'])} with the group's medians")
    if swept["t"].notna().any():
        parts.append(f"{span(swept['t'])} for {first['parameter']} from {span(swept['value'])}")
    return f"{first['glm']}: {first['contrast']} in {first['roi']}: {'; '.join(parts)}."


def sweep_verdicts(results: Results) -> list[str]:
    return [_verdict(*region) for region in groups(results.table_or_empty(_FILE), "sweep", "roi")]


def sweeps(results: Results, page: Page) -> Iterator[Block]:
    named = list(groups(results.table_or_empty(_FILE), "sweep"))
    if named:
        yield Remark(
            "Compare t, since a parameter changes the modulator's spread and so the slope's unit. A flat "
            "curve means that the finding does not rest on the fit, and also that it is no evidence for "
            "the fitted value. P values are not corrected for the search, so the best row is not the "
            "result."
        )
    for place, (first, table) in enumerate(named):
        plain = table.assign(kind=table["parameters"].map(_KINDS), interval=intervals(table))
        blocks: list[Block] = [
            _figure(page, first, table, read_terms(results).unit(first["glm"], first["contrast"])),
            Fold("Each value", [page.table(plain, _COLUMNS, _FILE)]),
        ]
        aside = f"{first['glm']}: {first['contrast']}, under other parameters of {first['fit']}"
        yield Fold(first["sweep"], blocks, aside, is_open=not place)


def _figure(page: Page, first: Row, table: pd.DataFrame, unit: str) -> Picture:
    measures = {
        f"Effect ({unit})": ("estimate", "ci_low", "ci_high"),
        "t": ("t", "t", "t"),
        "r with the fitted regressor": ("correlation", "correlation_min", "correlation"),
    }
    panels = [_curve(*roi, y, *columns) for roi in groups(table, "roi") for y, columns in measures.items()]
    caption = (
        "The region's effect with its 95% interval, its t, and the regressor's mean correlation with the "
        "fitted one, down to the lowest person's. Fitted parameters are marked at their median."
    )
    return page.figure(panels, f"sweep {first['sweep']}", caption)


def _curve(first: Row, region: pd.DataFrame, y: str, column: str, low: str, high: str) -> Panel:
    swept = matching(region, parameters="swept").sort_values("value")
    if swept.empty:
        panel = Panel(first["roi"], y, rows=[_KINDS[kind] for kind in _MARKS], x_covers=(0,))
    else:
        panel = Panel(first["roi"], first["parameter"], y, y_covers=(0,))
        charts.band(panel, swept["value"], swept[low], swept[high], BLUE)
        panel.add("line", swept["value"], swept[column])
        panel.add("point", swept["value"], swept[column], name="one value for everyone")
    for place, (kind, (mark, colour)) in enumerate(_MARKS.items()):
        if len(own := matching(region, parameters=kind)) and swept.empty:
            panel.join("line", (own[low], own[high]), (place, place), colour)
            panel.add(mark, own[column], place, colour)
        elif len(own):
            panel.join("line", (own["value"], own["value"]), (own[low], own[high]), colour)
            panel.add(mark, own["value"], own[column], colour, _KINDS[kind])
    return panel

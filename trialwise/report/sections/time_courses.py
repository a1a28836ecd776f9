"""The response around an event and its modulators' weights, in each region and bin of trials."""

from collections.abc import Iterator
from itertools import cycle, product

import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups
from trialwise.report import charts
from trialwise.report.blocks import Block, Fold, Picture
from trialwise.report.page import Page
from trialwise.report.svg import COLOURS, Panel
from trialwise.report.wording import LEVEL, headings, shown, span

_UNITS = {"percent": "Signal change (%)", "raw": "Signal (image units)"}
_FILE = "group/time_courses.tsv"
_PEAKS = headings("modulator roi bin time_s mean t p_corrected")


def time_courses(results: Results, page: Page) -> Iterator[Block]:
    for place, (first, table) in enumerate(groups(results.table_or_empty(_FILE), "name")):
        settings = results.settings["time_courses"][first["name"]]
        table = table.reindex(columns=table.columns.union(list(_PEAKS)))  # 0.1.0 wrote no weights or tests
        blocks: list[Block] = [_figure(page, *each) for each in groups(table, "modulator")]
        if len(tested := table.dropna(subset="p_corrected")):
            order = tested.assign(size=-tested["t"].abs()).sort_values(["p_corrected", "size"])
            best = order.drop_duplicates(["modulator", "roi", "bin"]).sort_index()
            blocks.append(page.table(best, _PEAKS, _FILE))
        aside = f"around {settings.get('onset', settings['event'])}"
        aside += f", where {settings['where']}" if "where" in settings else ""
        yield Fold(first["name"], blocks, aside, not place)


def _figure(page: Page, first: Row, table: pd.DataFrame) -> Picture:
    modulator, panels = shown(first["modulator"]), []
    unit = _UNITS[first["unit"]] + f" per unit of {modulator}" * bool(modulator)
    looks = dict(zip(dict.fromkeys(table["bin"].map(shown)), cycle(product(("line", "dashes"), COLOURS))))
    for region, curves in groups(table, "roi"):
        panels.append(panel := Panel(region["roi"], "Time (s)", unit, x_covers=(0,), y_covers=(0,)))
        for row, curve in groups(curves, "bin"):
            (kind, colour), x, mean = looks[shown(row["bin"])], curve["time_s"], curve["mean"]
            charts.band(panel, x, mean - curve["sem"], mean + curve["sem"], colour)
            panel.add(kind, x, mean, colour, shown(row["bin"]) or "all trials")
            panel.add("point", x, mean.where(curve["p_corrected"] < LEVEL), colour)
    caption = (
        f"The weight of {modulator}. "
        * bool(modulator)
        + f"The mean over {span(table['n'])} people, with its standard error. Each point is a regression "
        "coefficient, so responses to neighbouring trials are taken out."
        + f" Dots mark p < {LEVEL}, corrected over the curve's time points."
        * bool(table["p_corrected"].count())
    )
    return page.figure(panels, f"time course {first['name']} {modulator}", caption)

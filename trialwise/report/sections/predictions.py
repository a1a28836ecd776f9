"""Do the models' agents behave as people did, and do the fits predict runs that they have not seen?"""

from collections.abc import Iterator

import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import groups, matching
from trialwise.report import charts
from trialwise.report.blocks import Block, Fold, Heading, Remark
from trialwise.report.page import Page
from trialwise.report.svg import INK, ORANGE, Panel
from trialwise.report.wording import count, headings, listed

_CHECKS = headings("model condition n observed observed_se simulated simulated_low simulated_high")
_HELD_OUT = headings("model n nll difference se n_best", nll="Held-out -log likelihood", n_best="Best for")


def held_out(results: Results, page: Page, comparison: str) -> Iterator[Block]:
    if len(table := matching(results.table_or_empty("behaviour/held_out.tsv"), comparison=comparison)):
        yield page.table(table, _HELD_OUT, "behaviour/held_out.tsv")
        yield Remark(
            f"Each {results.settings['behaviour']['held_out']} was predicted from parameters fitted "
            "to the person's other ones. Lower is better, and no penalty for parameters is needed."
        )


def _outside(table: pd.DataFrame) -> str:
    return f"{table['outside'].fillna(False).astype(bool).sum()} of {count(len(table), 'condition')}"


def check_verdicts(results: Results) -> list[str]:
    table = results.table_or_empty("behaviour/checks.tsv")
    fits = groups(table.dropna(subset="simulated") if len(table) else table, "model")
    said = listed((f"{_outside(own)} for {first['model']}" for first, own in fits), 6)
    return [f"In the predictive checks, people lie outside the agents' band in {said}."] if said else []


def checks(results: Results, page: Page) -> Iterator[Block]:
    for first, table in groups(results.table_or_empty("behaviour/checks.tsv"), "check"):
        name, panels = first["check"], []
        asked = results.settings["behaviour"]["checks"][name]
        yield Heading(name)
        by = f", by {listed(asked['by'])}" if asked["by"] else ""
        yield f"This check is the mean of {asked['value']}{by}."
        for fit, own in groups(table, "model"):
            if own["simulated"].isna().all():
                yield f"{fit['model']} has no agents, since [recover] does not state the task's rule."
            else:
                yield f"People lie outside the band of {fit['model']} in {_outside(own)}."
            panel = Panel(fit["model"] + by, f"Mean of {asked['value']}", rows=list(own["condition"]))
            y = range(len(own))
            panel.join("bar", (own["simulated_low"], own["simulated_high"]), (y, y), ORANGE, "Agents")
            panel.add("tick", own["simulated"], y, ORANGE)
            panels.append(panel.add("point", own["observed"], y, INK, "People"))
        caption = (
            "The mean over people, and the central 95% of that mean in simulated repeats of the study with "
            "their estimates. The band leaves out the uncertainty of those estimates."
        )
        yield page.figure(charts.on_one_axis(panels), f"check {name}", caption)
        yield Fold("Numbers", [page.table(table, _CHECKS, "behaviour/checks.tsv")])

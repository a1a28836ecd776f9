"""What `trialwise recover` found: can these trials tell the parameters, and the models, apart?"""

from collections.abc import Iterator

from trialwise.outputs import Results
from trialwise.outputs.tables import groups, matching, rows
from trialwise.report.blocks import Block, Fold, Remark
from trialwise.report.page import Page
from trialwise.report.sections.models import RATIOS
from trialwise.report.svg import GREY, Panel
from trialwise.report.wording import headings, listed, span

SUMMARY, CONFUSION = "behaviour/recovery_summary.tsv", "behaviour/recovery_confusion.tsv"
_RATIOS = "behaviour/recovery_likelihood_ratios.tsv"
_SUMMARY = headings("model estimator parameter n spearman bias rmse share_on_bound", n="Agents")
_CONFUSION = headings("criterion simulated fitted share", simulated="Agents follow")


def recovery_verdicts(results: Results) -> list[str]:
    lines = []
    if len(summary := results.table_or_empty(SUMMARY)) and len(known := summary.dropna(subset="spearman")):
        worst = "{model}.{parameter} ({estimator})".format(**rows(known.nsmallest(1, "spearman"))[0])
        lines.append(
            f"In simulated agents, estimates follow the true parameters with rank correlations of "
            f"{span(known['spearman'])}. The weakest is {worst}."
        )
    by_bic = rows(matching(results.table_or_empty(CONFUSION), criterion="bic"))
    if own := [f"{it['share']:.0%} for {it['fitted']}" for it in by_bic if it["fitted"] == it["simulated"]]:
        lines.append(f"The share of agents for whom BIC picks their own model is {listed(own)}.")
    return lines


def recovery(results: Results, page: Page) -> Iterator[Block]:
    if not len(summary := results.table_or_empty(SUMMARY)):
        return
    yield from recovery_verdicts(results)
    yield page.table(summary, _SUMMARY, SUMMARY)
    for first, agents in groups(results.table_or_empty("behaviour/recovery_parameters.tsv"), "model"):
        panels = []
        for row, own in groups(agents, "estimator", "parameter"):
            name, ends = row["parameter"], own["true"].agg(["min", "max"])
            panel = Panel(f"{name} ({row['estimator']})", f"True {name}", f"Estimate of {name}")
            panels.append(panel.add("rule", ends, ends, GREY).add("dot", own["true"], own["estimate"]))
        caption = "Each dot is an agent. Perfect estimates would lie on the line."
        yield Fold(first["model"], [page.figure(panels, f"recovery {first['model']}", caption)])
    if len(confusion := results.table_or_empty(CONFUSION)):
        yield Fold("Which model is taken for which", [page.table(confusion, _CONFUSION, CONFUSION)])
    if len(ratios := results.table_or_empty(_RATIOS)):
        yield Fold("Tests of nested models", [page.table(ratios, RATIOS, _RATIOS)])
    yield Remark("Agents did the participants' trials, as behaviour/recovery_analysis.toml says.")

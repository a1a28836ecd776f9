"""The comparison of learning models."""

from collections.abc import Iterator

import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching, rows
from trialwise.report import charts
from trialwise.report.blocks import Block, Fold, Picture, Remark
from trialwise.report.page import Page
from trialwise.report.sections.predictions import held_out
from trialwise.report.svg import GREEN, RED
from trialwise.report.wording import count, headings, probability, shown
from trialwise.settings.compare import DECISIVE

_TOTALS = headings("model n n_parameters nll aic bic log_evidence pseudo_r2 n_best protected_exceedance")
_TOTALS["pseudo_r2"] = "Mean pseudo-R²"
RATIOS = headings("model against n evidence_gain null_evidence_gain p statistic df p_chi_squared")
_CRITERIA = headings("criterion model frequency exceedance protected_exceedance")


def _repeats_on_fewer_trials(results: Results, first: Row) -> bool:
    """Whether a comparison is one of `compare_first_n`, and not of a named fit with its own `first_n`."""
    return first["first_n"] is not None and first["model"] not in results.settings["behaviour"]["fits"]


def _scope(results: Results, first: Row) -> str:
    if first["comparison"] == "all":
        return "The main comparison"
    if _repeats_on_fewer_trials(results, first):
        return f"On the first {shown(first['first_n'])} trials"
    return f"On the trials and responses of {first['model']}"


def _verdict(totals: pd.DataFrame) -> str:
    lowest = rows(totals.sort_values("bic", kind="stable"))[0]
    if len(totals) == 1:
        fit = f"mean pseudo-R² {shown(lowest['pseudo_r2'])}"
        return f"{lowest['model']} was fitted to {count(lowest['n'], 'participant')} ({fit}), with no rival."
    leader = rows(totals.sort_values("protected_exceedance", ascending=False, kind="stable"))[0]
    chance = leader["protected_exceedance"]
    evidence = f"protected exceedance probability {probability(chance)}"
    margin = totals["bic"].nsmallest(2).max() - lowest["bic"]
    by_bic = f"has the lowest summed BIC, by {margin:,.0f}, "
    by_bic += f"and the lowest BIC for {lowest['n_best']} of {lowest['n']} people"
    opening = f"None of {len(totals)} fits clearly suits most people; {leader['model']} leads ({evidence})."
    if chance > DECISIVE:
        opening = f"{leader['model']} wins among {len(totals)} fits ({evidence})."
    return f"{opening} {'It' if lowest['model'] == leader['model'] else lowest['model']} {by_bic}."


def model_verdicts(results: Results) -> list[str]:
    """Say which model won the main comparison, and each other one with rivals that uses all its trials."""
    return [
        _verdict(totals) if first["comparison"] == "all" else f"{_scope(results, first)}: {_verdict(totals)}"
        for first, totals in groups(results.table_or_empty("behaviour/comparison.tsv"), "comparison")
        if first["comparison"] == "all" or (len(totals) > 1 and not _repeats_on_fewer_trials(results, first))
    ]


def models(results: Results, page: Page) -> Iterator[Block]:
    comparisons = list(groups(results.table_or_empty("behaviour/comparison.tsv"), "comparison"))
    for place, (first, totals) in enumerate(comparisons):
        blocks = list(_comparison(results, page, first["comparison"], totals))
        yield from [Fold(_scope(results, first), blocks, count(len(totals), "fit"))] if place else blocks
    if comparisons:
        yield Remark(
            "Only fits of the same responses on the same trials are compared. Criteria are sums over "
            "people, from maximum-likelihood fits; lower AIC and BIC and higher log evidence are better. "
            "The protected exceedance probability is the chance that a model is more frequent in the "
            "population than any rival, allowing that all may be equally frequent. The best of these "
            "models need not be a good one."
        )


def _comparison(results: Results, page: Page, name: str, totals: pd.DataFrame) -> Iterator[Block]:
    selection, ratios = (
        matching(results.table_or_empty(f"behaviour/{stem}.tsv"), comparison=name)
        for stem in ("selection", "likelihood_ratios")
    )
    yield _verdict(totals)
    if len(selection):
        yield _figure(page, name, totals, matching(selection, criterion="log_evidence"))
    yield page.table(totals, _TOTALS, "behaviour/comparison.tsv")
    yield from held_out(results, page, name)
    if len(selection):
        table = page.table(selection, _CRITERIA, "behaviour/selection.tsv")
        yield Fold("Selection under each criterion", [table])
    if len(ratios):
        remark = Remark(
            "Gains are summed over people, so a few people can carry a test. A nested model is tested "
            "against simulated agents who follow it, and has no p where they cannot be simulated."
        )
        table = page.table(ratios, RATIOS, "behaviour/likelihood_ratios.tsv")
        yield Fold("Tests of nested models", [table, remark])


def _figure(page: Page, name: str, totals: pd.DataFrame, selection: pd.DataFrame) -> Picture:
    excess = {key.upper(): totals[key] - totals[key].min() for key in ("bic", "aic")}
    criteria = charts.paired_bars(totals["model"], excess, "Sum over people, minus the lowest", (GREEN, RED))
    caption = "How far each fit lies behind the best, which has no bar, and random-effects selection on "
    panels = [criteria, charts.selection_bars(selection["model"], selection)]
    return page.figure(panels, f"model comparison {name}", caption + "the Laplace log evidence.")

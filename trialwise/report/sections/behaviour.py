"""Each fit: people's responses beside the model's, and the parameters."""

from collections.abc import Iterator

import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching
from trialwise.report import charts
from trialwise.report.blocks import Block, Fold, Picture
from trialwise.report.page import Page
from trialwise.report.sections.people import best_fit
from trialwise.report.svg import BLUE, GREY, INK, ORANGE, RED, Panel
from trialwise.report.wording import count, headings, listed, shown

ESTIMATORS = {
    "mle": "maximum likelihood",
    "map": "maximum a posteriori estimation",
    "hierarchical": "hierarchical estimation (empirical Bayes)",
    "table": "values given in a table",
}
_POOR = {"chance", "not_converged"}
_MOST_POINTS = 100
_CURVES = {
    "observed": ("line", INK, "People"),
    "predicted": ("line", BLUE, "Model, one trial ahead"),
    "simulated": ("dashes", ORANGE, "Simulated agents"),
}
_PARAMETERS = headings("parameter level n median quartiles bounds on_bound undetermined")
_PEOPLE = headings("participant_id level")
_SCORES = headings("nll bic pseudo_r2 flags")


def behaviour(results: Results, page: Page) -> Iterator[Block]:
    fits = list(groups(results.table_or_empty("behaviour/models.tsv"), "model"))
    if not fits:
        return
    best = best_fit(results) or fits[0][0]["model"]
    if len(fits) > 1 and best_fit(results):
        yield "The fit with the lowest summed BIC is open. Click another to see it."
    for fit, _ in fits:
        name = fit["model"]
        if fit["response"] is None:
            yield f"{name} explains no response. Its parameters are held, and it gives only variables."
            continue
        people = matching(results.table_or_empty("behaviour/parameters.tsv"), model=name)
        aside = f"{ESTIMATORS[fit['estimator']]} · median pseudo-R² {shown(people['pseudo_r2'].median())}"
        if poor := sum(not _POOR.isdisjoint(flags.split()) for flags in people["flags"].dropna()):
            aside += f" · {count(poor, 'fit')} at chance or not converged"
        bound = matching(results.table_or_empty("behaviour/estimates.tsv"), model=name, status="on_bound")
        if len(bound):
            aside += f" · {count(bound['participant_id'].nunique(), 'participant')} on a bound"
        yield Fold(name, list(_fit(results, page, fit, people)), aside, is_open=name == best)


def _fit(results: Results, page: Page, fit: Row, people: pd.DataFrame) -> Iterator[Block]:
    estimates = matching(results.table_or_empty("behaviour/estimates.tsv"), model=fit["model"])
    if len(matching(results.table_or_empty("behaviour/curves.tsv"), model=fit["model"])):
        yield _responses(results, page, fit)
    if len(estimates):
        yield _parameters(page, fit["model"], estimates)
        yield page.table(_summary(estimates), _PARAMETERS, "behaviour/estimates.tsv")
        if len(tied := matching(estimates, status="confounded")):
            yield (
                f"For {count(tied['participant_id'].nunique(), 'participant')}, the trials cannot tell "
                f"{listed(tied['parameter'])} apart, so those estimates say little. Hold one of them."
            )
    # A user's parameter may be named like a p value.
    own = {f"value of {name}": name for name in dict.fromkeys(estimates.get("parameter", []))}
    people = people.assign(level=people.get("level"), **{key: people[name] for key, name in own.items()})
    yield Fold("Each person", [page.table(people, _PEOPLE | own | _SCORES, "behaviour/parameters.tsv")])


def _series(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the curves worth a panel. Of two options, one says it all."""
    for _, context in groups(table, "context"):
        options = list(groups(context, "option"))
        for first, curve in options[1:] if len(options) == 2 else options:
            parts = [f"{key} {shown(first[key])}" for key in ("context", "option") if first[key] is not None]
            yield ", ".join(parts) or "all trials", curve.sort_values("trial")


def _responses(results: Results, page: Page, fit: Row) -> Picture:
    curves = matching(results.table_or_empty("behaviour/curves.tsv"), model=fit["model"])
    chooses, longest = curves["option"].notna().any(), int(curves["trial"].max())
    unit, covers = ("Share of choices", (0.0, 1.0)) if chooses else ("Response (task units)", ())
    block, panels = 1 if longest <= _MOST_POINTS else -(-3 * longest // _MOST_POINTS), []
    for title, whole in _series(curves):
        curve, panel = in_blocks(whole, block), Panel(title, "Trial", unit, y_covers=covers)
        x, observed, error = curve["trial"], curve["observed"], curve["observed_se"]
        charts.band(panel, x, observed - error, observed + error, INK)
        for column, (kind, colour, name) in _CURVES.items():
            if curve[column].notna().any():
                panel.add(kind if len(curve) > 1 else "point", x, curve[column], colour, name)
        panels.append(panel)
    bins = matching(results.table_or_empty("behaviour/calibration.tsv"), model=fit["model"])
    x, observed, error = bins["predicted"], bins["observed"], bins["observed_se"]
    panel, ends = Panel("data against model", "Predicted", unit), [x.min(), x.max()]
    panel.add("rule", ends, ends, GREY).join("rule", (x, x), (observed - error, observed + error), INK)
    panels.insert(0, panel.add("point", x, observed, INK))
    simulated = (
        "Simulated agents have people's parameters, and learn from their own responses."
        if curves["simulated"].notna().any()
        else "No agents were simulated, since [recover] does not state the task's rule."
    )
    average = "with its standard error" if block == 1 else f"in blocks of {block} trials"
    caption = (
        f"People's mean response {average}, and the model's prediction given each person's earlier trials. "
        f"{simulated} The first panel bins trials by the prediction: a calibrated model lies on the diagonal."
    )
    return page.figure(panels, f"responses {fit['model']}", caption)


def in_blocks(curve: pd.DataFrame, size: int) -> pd.DataFrame:
    """Average a curve over blocks of trials, by their people. A block's standard error is not known."""
    if size == 1:
        return curve
    blocks, people = (curve["trial"] - 1) // size, curve["n"]
    sums = curve[["trial", *_CURVES]].mul(people, axis=0).groupby(blocks).sum(min_count=1)
    return sums.div(people.groupby(blocks).sum(), axis=0).assign(observed_se=0.0)


def _parameters(page: Page, name: str, estimates: pd.DataFrame) -> Picture:
    panels = []
    for first, own in groups(estimates.assign(sound=estimates["status"] == "ok"), "parameter"):
        levels, sound = charts.samples(own, "estimate", "level"), charts.samples(own, "sound", "level")
        panels.append(panel := Panel(x=f"Estimate of {first['parameter']}", rows=list(levels)))
        for place, (level, values) in enumerate(levels.items()):
            y, good = place + charts.spread(len(values)), sound[level] > 0
            panel.add("dot", values[good], y[good]).add("cross", values[~good], y[~good], RED)
            panel.add("tick", pd.Series(values).median(), place, INK)
    caption = (
        "Each person's estimate, and the median. A cross is an estimate that lies on a bound or that the "
        "data do not determine."
    )
    return page.figure(panels, f"parameters {name}", caption)


def _summary(estimates: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        first
        | {
            "n": own["estimate"].count(),
            "median": own["estimate"].median(),
            "quartiles": " to ".join(map(shown, own["estimate"].dropna().quantile([0.25, 0.75]))),
            "bounds": f"{shown(first['low'])} to {shown(first['high'])}",
            "on_bound": (own["status"] == "on_bound").sum(),
            "undetermined": (~own["status"].isin(["ok", "on_bound"])).sum(),
        }
        for first, own in groups(estimates, "parameter", "level")
    )

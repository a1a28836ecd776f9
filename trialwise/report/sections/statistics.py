"""Tests on per-person values, each with the values that it used."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching, rows
from trialwise.report import charts
from trialwise.report.blocks import Block, Flag, Fold, Picture, Remark
from trialwise.report.page import Page
from trialwise.report.quantities import value_labels
from trialwise.report.svg import INK, Panel
from trialwise.report.wording import headings, intervals, listed, p_value, shown

_MOST_OPEN = 3
_KEYS = ("subset", "value", "against")
_COLUMNS = headings(
    """subset value against term method n missing estimate interval result p p_family p_holm one_tail
    size sd median mark""",
    method="Method",
    p_family="p, Holm over the statistic",
)


def leading(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Keep the results that have a p, but not the pairs that follow an ANOVA, and add their adjusted p."""
    if outcomes.empty:
        return outcomes
    tested = outcomes.dropna(subset="p")
    is_pair, names = tested["p_holm"].notna(), tested["name"]
    tested = tested[~is_pair | is_pair.groupby(names).transform("all")]
    parts = [
        (row["subset"], row["value"], row["against"] and f"against {shown(row['against'])}")
        for row in rows(tested)
    ]
    varies = tested.groupby("name")[list(_KEYS)].transform("nunique").gt(1).to_numpy()
    what = [" ".join(map(shown, compress(*each))) for each in zip(parts, varies, strict=True)]
    adjusted = tested.get("p_family", tested["p_holm"]).fillna(tested["p_holm"])
    return tested.assign(p_led=adjusted.fillna(tested["p"]), what=what)


def result_name(row: Row) -> str:
    return ", ".join(filter(None, (row["what"], shown(row["term"]))))


def statistics(results: Results, page: Page) -> Iterator[Block]:
    table, labels = results.table_or_empty("group/statistics.tsv"), value_labels(results)
    named, led = list(groups(table, "name")), rows(leading(table))
    for first, outcomes in named:
        blocks, name = list(_results(page, outcomes)), first["name"]
        values = matching(results.table_or_empty("group/statistic_values.tsv"), name=name)
        if len(values) and first["test"] != "chi_squared":
            blocks.append(_figure(page, name, results.settings["statistics"][name], values, labels))
        ps = [f"{result_name(row)} p = {p_value(row['p_led'])}".strip() for row in led if row["name"] == name]
        aside = [shown(first["label"]), first["test"], *(ps if len(ps) < 5 else [f"{len(ps)} results"])]
        aside.append("has a caveat" * bool(outcomes["caveat"].notna().any()))
        yield Fold(name, blocks, " · ".join(filter(None, aside)), is_open=len(named) <= _MOST_OPEN)


def _statistic(row: Row) -> str:
    dfs = ", ".join(shown(row[key]) for key in ("df", "df_error") if row[key] is not None)
    name = f"{row['statistic_name']}({dfs})" if dfs else row["statistic_name"]
    return "" if row["statistic"] is None else f"{name} = {shown(row['statistic'])}".replace(" ", "\xa0")


def _results(page: Page, outcomes: pd.DataFrame) -> Iterator[Block]:
    caveats = {text: str(number) for number, text in enumerate(dict.fromkeys(outcomes["caveat"].dropna()), 1)}
    shared = [key for key in (*_KEYS, "method") if outcomes[key].nunique(dropna=False) == 1]
    hidden = [*shared, *["p_family"] * bool(outcomes["p"].count() - outcomes["p_holm"].count() < 2)]
    about = [f"{_COLUMNS[key]}: {listed(outcomes[key])}." for key in shared if outcomes[key].notna().all()]
    if any(outcomes.get("unshrunk", ())):
        about.append("Fitted values are freed of the prior's shrinkage, so single ones may pass a bound.")
    yield Remark(" ".join(about))
    for text, number in caveats.items():
        yield Flag(f"Caveat {number}", text, is_urgent=True)
    table = outcomes.assign(
        interval=intervals(outcomes),
        result=[_statistic(row) for row in rows(outcomes)],
        size=[
            "" if row["effect"] is None else f"{row['effect_name']} = {shown(row['effect'])}"
            for row in rows(outcomes)
        ],
        missing=outcomes["n_missing"].where(outcomes["n_missing"] > 0),
        one_tail=outcomes["tail"].where(outcomes["tail"] != "both"),
        mark=outcomes["caveat"].map(caveats),
    )
    titles = {key: title for key, title in _COLUMNS.items() if key not in hidden}
    yield page.table(table, titles, "group/statistics.tsv")


def _figure(page: Page, name: str, asked: Row, values: pd.DataFrame, labels: dict[str, str]) -> Picture:
    def label(*names: object) -> str:
        return listed(labels.get(shown(each), each) for each in names)

    test, panels, caption = asked["test"], [], charts.DOTS
    for first, own in groups(values, *_KEYS, *["condition"] * (test == "regression")):
        is_one, against = first["value"] in asked["values"], shown(first["against"])
        value, subset = label(*[first["value"]] if is_one else asked["values"]), shown(first["subset"])
        if test in ("pearson", "spearman", "regression"):
            partner = first["condition"] or against
            title = ", ".join(filter(None, (subset, f"{first['value']} against {partner}")))
            panels.append(Panel(title, label(partner), value).add("dot", own["x"], own["y"]))
            caption = "Each dot is a person." + " No other predictor is taken out." * (test == "regression")
        elif test == "line":
            wide = own.dropna(subset="x").pivot_table(index="participant_id", columns="x", values="y")
            x, gap = np.array(wide.columns, dtype=float), np.full((len(wide), 1), np.nan)
            predictors = ", ".join(map(shown, asked["weights"]))
            panel = Panel(subset, f"Predictor of each value ({predictors})", value)
            panel.add("faint", np.append(x, np.nan), np.hstack([wide, gap]))
            panels.append(panel.add("line", x, wide.mean(), INK).add("diamond", x, wide.mean(), INK))
            caption = f"Each thin line is a person's {listed(asked['values'])}, and the thick one their mean."
        else:
            # Values with a partner are tested as differences.
            tested = own.assign(y=own["y"] - own["x"]) if against else own
            split = charts.samples(tested, "y", "group", "condition")
            named = {"; ".join(filter(None, map(shown, key))): each for key, each in split.items()}
            title = ", ".join(filter(None, (subset, first["value"] * is_one)))
            if against:
                title += f" minus {against}"
                value += ", as a difference" if label(against) == value else f" minus {label(against)}"
            panel = charts.dot_rows(named, title, value, from_zero=bool(against))
            panels.append(replace(panel, y=", ".join(asked.get("by", []))))
    if test not in ("pearson", "spearman", "regression", "line") and len({each.x for each in panels}) == 1:
        panels = charts.on_one_axis(panels)
    return page.figure(panels, f"statistic {name}", caption)

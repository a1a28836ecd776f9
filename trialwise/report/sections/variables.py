"""The trial-wise variables: the designs' modulators, and what the models give."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from trialwise.outputs import Results
from trialwise.report import charts
from trialwise.report.blocks import Block, Fold, Picture, Remark
from trialwise.report.page import Page
from trialwise.report.svg import Panel
from trialwise.report.wording import headings, left_off, span

_CONSTANT = 1e-12
_MOST_TRACES = 6
_MOST_CORRELATED = 10
_COLUMNS = headings("name is_modulator n mean sd sd_span", name="Variable", n="Rows per person")


def variables(results: Results, page: Page) -> Iterator[Block]:
    used = [
        modulator["column"]
        for glm in results.designs.values()
        for event in glm["events"].values()
        for modulator in event["modulators"]
    ]
    lists = results.table_or_empty("behaviour/models.tsv").get("variables", pd.Series()).dropna()
    traced = [name for names in lists for name in names.split(", ")]
    if not used and not traced:
        return
    wanted = list(dict.fromkeys([*used, *traced]))
    # Trial tables can be very wide, and only numbers are needed of them.
    files = results.table("runs.tsv")["trials"]
    needed = {*wanted, "participant_id"}.__contains__
    tables = [pd.read_table(results.root / file, usecols=needed) for file in files]
    trials = pd.concat(tables, ignore_index=True)
    numbers = trials.filter(wanted).apply(pd.to_numeric, errors="coerce").astype(float)
    values = numbers.replace([np.inf, -np.inf], np.nan).dropna(axis=1, how="all")
    if not (names := list(values.columns)):
        return
    people = values.groupby(trials["participant_id"], sort=False)
    spreads, counts = people.std(), people.count()
    varying = [name for name in names if spreads[name].max() > _CONSTANT]
    if drawn := [name for name in varying if name in used] or varying:
        yield _traces(page, values[drawn], trials["participant_id"])
    if len(varying) > 1:
        yield _correlations(page, values[varying], trials["participant_id"])
    summary = pd.DataFrame(
        {
            "name": names,
            "is_modulator": [name in used if used else None for name in names],
            "n": [span(counts[name]) for name in names],
            "mean": people.mean().median().to_numpy(),
            "sd": spreads.median().to_numpy(),
            "sd_span": [span(spreads[name]) for name in names],
        }
    )
    remark = Remark(
        "Means and SDs are the median person's, before a design selects, centres or scales trials. A slope "
        "is per unit of its modulator, so a person whose modulator hardly varies can get a very large "
        "slope."
    )
    table = page.table(summary, _COLUMNS, "sub-*/**/*_trials.tsv")
    yield Fold("Size and spread of each variable", [table, remark])


def _traces(page: Page, values: pd.DataFrame, people: pd.Series) -> Picture:
    person = people[values.notna().any(axis=1)].iloc[0]
    panels = [
        Panel("", "Trial with a value", str(name)).add("line", np.arange(own.count()) + 1, own.dropna())
        for name, own in values[people == person].iloc[:, :_MOST_TRACES].items()
    ]
    cut = left_off(values.shape[1], _MOST_TRACES, "variables")
    return page.figure(panels, "variables", f"The variables of {person}, as an example, over all runs.{cut}")


def _correlations(page: Page, values: pd.DataFrame, people: pd.Series) -> Picture:
    each = values.iloc[:, :_MOST_CORRELATED].groupby(people, sort=False).corr(min_periods=3)
    median = each.groupby(level=1, sort=False).median()
    caption = (
        "The median person's correlation between variables, over the rows that have both. As regressors, "
        f"two variables that correlate highly are hard to tell apart. {charts.CORRELATIONS}"
        + left_off(values.shape[1], _MOST_CORRELATED, "variables")
    )
    panel = charts.correlations(list(median.columns), median.to_numpy())
    return page.figure([panel], "variable correlations", caption)

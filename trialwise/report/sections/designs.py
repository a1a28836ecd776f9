"""Each design: what its slopes mean, how well its contrasts can be estimated, and a run's matrix."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching
from trialwise.report import charts
from trialwise.report.blocks import Block, Fold, Heading, Items, Picture, Remark
from trialwise.report.page import Page
from trialwise.report.quantities import definition, read_terms
from trialwise.report.sections.people import fitted_runs, read_matrix
from trialwise.report.svg import Panel
from trialwise.report.wording import count, headings, left_off, listed, shown, span

_MOST_REGRESSORS = 30
_CONTRASTS = headings("contrast kind definition people formed runs inflation worst")
_CELLS = headings("cell people trials n_unmodulated n_untimed n_outside")
_TRIALS_FILE = "group/single_trials.tsv"
_TRIALS = headings("participant_id n_trials n_left_out variance_inflation image")
_TRIALS["variance_inflation"] = "Median inflation"
_LOST = headings("contrast participant_id reason")


def designs(results: Results, page: Page) -> Iterator[Block]:
    for place, (name, glm) in enumerate(results.designs.items()):
        contrasts = matching(results.per_person("contrasts"), glm=name)
        aside = f"{count(len(glm['events']), 'event')} · {count(len(glm['contrasts']), 'contrast')}"
        if len(contrasts) and (worst := shown(contrasts["variance_inflation"].max())):
            aside += f" · variance inflation up to {worst}"
        yield Fold(name, list(_design(results, page, name, contrasts)), aside, is_open=not place)
    if results.designs:
        yield Remark(
            "Variance inflation is how many times larger a contrast's variance is than it would be if its "
            "regressors were uncorrelated with all others. Collinearity costs power; it does not bias "
            "estimates. Under People are each person's own regressors, trial counts and inflation."
        )


def _design(results: Results, page: Page, name: str, contrasts: pd.DataFrame) -> Iterator[Block]:
    if len(contrasts):
        yield Heading("What the terms mean")
        yield Items(read_terms(results).meanings(name))
        asked, parts = results.designs[name]["contrasts"], groups(contrasts, "contrast")
        summary = pd.DataFrame(_contrast(own, asked[first["contrast"]]) for first, own in parts)
        yield page.table(summary, _CONTRASTS, "sub-*/func/*_contrasts.tsv")
    if len(lost := matching(contrasts, estimable=False)):
        yield Fold(f"Left out of a contrast: {listed(lost['participant_id'], 5)}", [page.table(lost, _LOST)])
    for first, own in groups(matching(results.table_or_empty(_TRIALS_FILE), glm=name), "event"):
        aside = f"{span(own['n_trials'])} trials a person"
        yield Fold(f"Single trials of {first['event']}", [page.table(own, _TRIALS, _TRIALS_FILE)], aside)
    yield _matrix(results, page, name)
    counts = matching(results.per_person("cells"), glm=name)
    trials = counts.groupby(["cell", "participant_id"], sort=False)["n_modelled"].sum().groupby("cell")
    cells = counts.groupby("cell", sort=False)[["n_unmodulated", "n_untimed", "n_outside"]].sum()
    cells = cells.assign(people=trials.agg(np.count_nonzero), trials=trials.agg(span)).reset_index()
    remark = Remark(
        "Counts other than the trials per person are totals. A trial that lacks a modulator has an "
        "unmodulated regressor of its own."
    )
    unmodulated = int(cells["n_unmodulated"].sum())
    yield Fold(
        "Trials in each cell",
        [page.table(cells, _CELLS, "sub-*/func/*_cells.tsv"), remark],
        f"{count(unmodulated, 'trial')} without a modulator's value" if unmodulated else "",
    )


def _contrast(own: pd.DataFrame, settings: Row) -> Row:
    estimated = matching(own, estimable=True)
    return {
        "contrast": own["contrast"].iloc[0],
        "kind": listed(own["kind"].dropna()),
        "definition": definition(settings),
        "people": f"{len(estimated)} of {len(own)}",
        "formed": listed(own["formed"].dropna()).replace("_", " "),
        "runs": span(estimated["n_runs"]),
        "inflation": own["variance_inflation"].median(),
        "worst": own["variance_inflation"].max(),
    }


def _matrix(results: Results, page: Page, name: str) -> Picture:
    first = next(row for row in fitted_runs(results) if row["glm"] == name)
    header, values = read_matrix(first["path"].read_text(encoding="utf-8"))
    person, run, matrix = first["participant_id"], first["run_id"], pd.DataFrame(values.T, columns=header)
    columns = results.table(results.layout.participant_file(person, name, "columns.tsv").as_posix())
    estimated = matching(columns, run_id=run, estimated=True)["column"]
    names = list(matrix.columns.intersection(list(estimated))) or list(matrix.columns[:1])
    task = matrix[names[:_MOST_REGRESSORS]]
    greys = (matrix / matrix.abs().max().replace(0, 1)).to_numpy()[..., None].repeat(3, axis=-1) / 2 + 0.5
    panels = [
        Panel("Design matrix", "Regressor", "Volume", image=greys),
        charts.correlations(list(task.columns), task.corr().to_numpy()),
    ]
    caption = (
        f"An example, {run}. The matrix has the task's regressors, then confounds and the constant, each "
        f"scaled to its largest value. The correlations are those before filtering. {charts.CORRELATIONS}"
        + left_off(len(names), _MOST_REGRESSORS, "regressors")
    )
    return page.figure(panels, f"design {name}", caption)

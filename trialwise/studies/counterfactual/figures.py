"""Our versions of the paper's figures 2 to 5, and one of the behaviour that its text describes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trialwise.outputs import Results
from trialwise.outputs.tables import matching
from trialwise.report.svg import BLUE, GREEN, RED
from trialwise.studies.counterfactual.tables import (
    COUNTERFACTUAL,
    DOPAMINE,
    LEARNERS,
    NON_LEARNERS,
    SEROTONIN,
    STANDARD,
    members,
)
from trialwise.studies.panels import INK, canvas, group_map, name
from trialwise.studies.written import roi_values

_GROUPS = {"placebo": GREEN, "dopamine": RED, "serotonin": BLUE}
_HALVES = {LEARNERS: GREEN, NON_LEARNERS: INK}
_MARGIN_INCHES = 0.6
_ROUNDS_PER_BLOCK = 10


class _Row(NamedTuple):
    """A map cut through a region, and beside it everyone's mean in that region."""

    title: str
    contrast: str
    test: str
    region: str
    glm: str = "counterfactual"


def behaviour(results: Results, rated: pd.DataFrame) -> Figure:
    figure, axes = canvas(results, "ABC")
    groups = members(results)
    choices = results.trials().dropna(subset="won")
    best = (choices["state"] == 4) & (choices["bet"] >= 2)
    blocks = (choices["round_number"] - 1) // _ROUNDS_PER_BLOCK + 1
    shares = best.groupby([choices["participant_id"], blocks]).sum().unstack() / _ROUNDS_PER_BLOCK
    for group, colour in _GROUPS.items():
        axes["A"].plot(shares.reindex(groups[group]).mean(), "o-", color=colour, label=group)
        by_state = rated.T.groupby("rated_state").mean().T.reindex(groups[group])
        axes["C"].errorbar(by_state.columns, by_state.mean(), by_state.sem(), color=colour, capsize=2)
    axes["A"].legend(frameon=False, fontsize="small")
    name(axes["A"], "A  Learning", "Block of 10 rounds", "Rounds with 2 or 3 bet in state 4")
    earnings = results.table("participants.tsv").set_index("participant_id")["earnings"]
    _bars(axes["B"], earnings, groups, _GROUPS)
    name(axes["B"], "B  Earnings", y="Euros")
    name(axes["C"], "C  Ratings", "State", "Wins never (1) to very often (5)")
    return figure


def model_comparison(results: Results) -> Figure:
    figure, axes = canvas(results, "AB")
    totals = results.table("behaviour/comparison.tsv")
    totals = totals[(totals["comparison"] == "all") | totals["first_n"].notna()]
    all_trials = results.trials().groupby("participant_id")["trial_number"].max().max()
    for model, colour, label in ((COUNTERFACTUAL, RED, "counterfactual"), (STANDARD, BLUE, "standard")):
        own = matching(totals, model=model).fillna({"first_n": all_trials}).sort_values("first_n")
        axes["A"].plot(own["first_n"], own["pseudo_r2"], "o-", color=colour, label=label)
    axes["A"].legend(frameon=False, fontsize="small")
    name(axes["A"], "A  Fit, before any penalty", "First trials fitted", "Pseudo-r²")
    fits = results.table("behaviour/parameters.tsv")
    bic = fits.pivot(index="participant_id", columns="model", values="bic")
    _bars(axes["B"], bic[STANDARD] - bic[COUNTERFACTUAL], members(results), _GROUPS)
    name(axes["B"], "B  For the counterfactual model", y="Difference in BIC")
    return figure


def expected_value(results: Results) -> Figure:
    rows = (
        _Row("Q under placebo", "q", "groups.placebo", "vmpfc"),
        _Row("The standard model's Q under placebo", "q", "groups.placebo", "vmpfc", glm="standard"),
        _Row("Q, dopamine minus placebo", "q", DOPAMINE, "midbrain"),
        _Row("Q, serotonin minus placebo", "q", SEROTONIN, "caudate"),
    )
    return _maps_and_means(results, rows, _GROUPS)


def other_signals(results: Results) -> Figure:
    rows = (
        _Row("Bet under placebo", "bet", "groups.placebo", "bet_striatum"),
        _Row("Bet, dopamine minus placebo", "bet", DOPAMINE, "left_bet_striatum"),
        _Row("TD in all groups", "td", "groups.conjunction", "td_striatum"),
        _Row("TD, dopamine minus placebo", "td", DOPAMINE, "amygdala"),
        _Row("f+ in all groups", "f_plus", "groups.conjunction", "regret_striatum"),
        _Row("f- in everyone", "f_minus", "mean", "regret_striatum"),
    )
    return _maps_and_means(results, rows, _GROUPS)


def learners(results: Results) -> Figure:
    rows = (
        _Row("Q in placebo learners", "q", "learners.true", "vmpfc"),
        _Row("f+, learners minus non-learners", "f_plus", "learners", "learner_striatum"),
    )
    return _maps_and_means(results, rows, _HALVES)


def _maps_and_means(results: Results, rows: Sequence[_Row], colours: Mapping[str, str]) -> Figure:
    letters = list(zip("ACEGIK", "BDFHJL", strict=True))[: len(rows)]
    figure, axes = canvas(results, *(left * 2 + right for left, right in letters))
    groups, mapped = members(results), results.table("group/tests.tsv").dropna(subset="map_z")
    centres = results.table("group/rois.tsv").set_index("roi")[["x_mm", "y_mm", "z_mm"]].round().astype(int)
    # nilearn's slices stay where their panel was when they were drawn, so no layout engine may move it.
    figure.set_layout_engine(None)
    margin = _MARGIN_INCHES / figure.get_figheight()
    figure.subplots_adjust(
        left=0.01, right=0.98, bottom=margin, top=1 - 1.3 * margin, wspace=0.3, hspace=0.45
    )
    for row, (left, right) in zip(rows, letters, strict=True):
        if matching(mapped, glm=row.glm, contrast=row.contrast, test=row.test).empty:
            axes[left].set_axis_off()
            name(axes[left], f"{left}  {row.title}: not tested")
        else:
            x, y, z = centres.loc[row.region].to_numpy().tolist()
            group_map(axes[left], results, row.glm, row.contrast, (x, y, z), row.test)
            name(axes[left], f"{left}  {row.title}: z at p < 0.001, uncorrected")
        _bars(axes[right], roi_values(results, row.glm, row.region)[row.contrast], groups, colours)
        name(axes[right], f"{right}  Mean in {row.region}", y="Slope per euro")
    return figure


def _bars(
    axes: Axes, values: "pd.Series[float]", groups: Mapping[str, "pd.Index[str]"], colours: Mapping[str, str]
) -> None:
    """Draw each group's mean and standard error, and a dot for each person."""
    for place, (group, colour) in enumerate(colours.items()):
        own = values.reindex(groups[group]).dropna()
        axes.bar(place, own.mean(), yerr=own.sem(), color=colour, alpha=0.5, capsize=3)
        axes.scatter(place + np.linspace(-0.25, 0.25, len(own)), own, s=6, color=colour)
    axes.axhline(0, color=INK, linewidth=0.5)
    axes.set_xticks(range(len(colours)), [group.replace(" ", "\n") for group in colours])

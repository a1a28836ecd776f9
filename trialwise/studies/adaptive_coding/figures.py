"""One function for each of the paper's six figures. Values are as estimated, not z-scored per person."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trialwise.outputs import Results
from trialwise.outputs.tables import matching
from trialwise.report.svg import BLUE, GREEN, RED
from trialwise.studies.adaptive_coding.task import SDS
from trialwise.studies.panels import canvas, correlation, group_map, name, paired
from trialwise.studies.written import roi_values

_SD_COLOURS = dict(zip(SDS, (RED, GREEN, BLUE), strict=True))
_ROIS = {"sn_vta": "SN/VTA", "ventral_striatum": "Ventral striatum"}
_STRIATAL_PEAK, _MIDBRAIN_PEAK, _OCCIPITAL_PEAK = (-18, 1, -10), (-8, -18, -10), (34, -68, -18)
_SLOPE, _PERFORMANCE = "RPE slope", "Mean |prediction - EV|"
_MAP = "z at p < 0.001, uncorrected"


def behaviour(results: Results) -> Figure:
    figure, axes = canvas(results, "AABC", "DDEE")
    trials = results.trials().dropna(subset="rpe")
    for sd, colour in _SD_COLOURS.items():
        errors = matching(trials, sd=sd)["rpe"]
        axes["A"].hist(
            errors, range(-60, 61, 3), density=True, histtype="step", color=colour, label=f"SD {sd}"
        )
    axes["A"].legend(frameon=False)
    name(axes["A"], "A  Errors that were shown", "Reward - prediction", "Density")
    rates = _parameter(results, "by_sd", "alpha")
    paired(axes["B"], {f"SD {sd}": rates[str(sd)] for sd in SDS})
    name(axes["B"], "B  By SD", y="Initial learning rate")
    rates = _parameter(results, "by_context", "alpha")
    paired(axes["C"], {"with SD 5": rates["wider"], "with SD 15": rates["narrower"]})
    name(axes["C"], "C  SD 10 by context", y="Initial learning rate")
    for panel, value, label in (
        ("D", "behavioural_adaptation.r2", "Behavioural adaptation (R²)"),
        ("E", "working_memory", "Digit span"),
    ):
        correlation(axes[panel], results, name="behaviour_and_performance", value=value)
        name(axes[panel], f"{panel}  Performance", _PERFORMANCE, label)
    return figure


def adaptive_coding(results: Results) -> Figure:
    figure, axes = canvas(results, "AABC", "DEFG")
    group_map(axes["A"], results, "adaptive", "adaptation", _STRIATAL_PEAK)
    name(axes["A"], f"A  Adaptation: {_MAP}")
    for (region, title), course, slope in zip(_ROIS.items(), "BC", "DE", strict=True):
        _time_courses(axes[course], matching(results.table("group/time_courses.tsv"), roi=region))
        name(axes[course], f"{course}  {title}", "Seconds after reward", "% change, errors of size 5-15")
        slopes = roi_values(results, "adaptive", region)
        paired(axes[slope], {f"SD {sd}": slopes[f"sd{sd}"] for sd in SDS})
        name(axes[slope], f"{slope}  {title}", y=_SLOPE)
    axes["B"].legend(frameon=False, fontsize="x-small", title="dashed: negative", title_fontsize="x-small")
    fits = matching(results.table("group/statistic_values.tsv"), name="inverse_against_linear")
    paired(axes["F"], {"linear": fits["x"], "1/SD": fits["y"]})
    name(axes["F"], "F  Fit to slopes (liberal)", y="R²")
    paired(axes["G"], {"with SD 15 - with SD 5": roi_values(results, "context", "a_priori")["context"]})
    name(axes["G"], "G  SD 10 by context", y=f"Difference in {_SLOPE}")
    return figure


def normalized_errors(results: Results) -> Figure:
    figure, axes = canvas(results, "AAB", "CCD")
    group_map(axes["A"], results, "normalized", "scaled_rpe", _MIDBRAIN_PEAK)
    name(axes["A"], f"A  RPE/SD: {_MAP}")
    for (region, title), panel in zip(_ROIS.items(), "BD", strict=True):
        slopes = roi_values(results, "normalized", region)
        paired(axes[panel], {"RPE": slopes["rpe"], "RPE/SD": slopes["scaled_rpe"]})
        name(axes[panel], f"{panel}  {title}", y="Slope on the z-scored modulator")
    group_map(axes["C"], results, "learning_rate", "rate", _OCCIPITAL_PEAK)
    name(axes["C"], f"C  Learning rate: {_MAP}")
    return figure


def time_scale(results: Results) -> Figure:
    figure, axes = canvas(results, "AB")
    for (region, title), panel in zip(_ROIS.items(), "AB", strict=True):
        values = roi_values(results, "time_scale", region)
        paired(axes[panel], {phase: values[phase] for phase in ("early", "middle", "late")})
        name(axes[panel], f"{panel}  {title}", "Trials", "Slopes weighted by centred 1/SD")
    return figure


def brain_and_behaviour(results: Results) -> Figure:
    figure, axes = canvas(results, "AB", "CD")
    lines = dict(zip(("sn_vta_adaptation.r2", "striatal_adaptation.r2"), _ROIS.values(), strict=True))
    partners = {"behavioural_adaptation.r2": "Behavioural adaptation (R²)", "performance_error": _PERFORMANCE}
    pairs = [(line, partner) for partner in partners for line in lines]
    for panel, (line, partner) in zip("ABCD", pairs, strict=True):
        correlation(axes[panel], results, name="brain_and_behaviour", value=line, against=partner)
        name(axes[panel], f"{panel}  {lines[line]}", partners[partner], "Neural adaptation (R²)")
    return figure


def error_sign(results: Results) -> Figure:
    figure, axes = canvas(results, "AB", "CD")
    values = roi_values(results, "adaptive", "a_priori")
    # A mean over the two signs and their difference give back each sign.
    paired(axes["A"], _by_sign(values["rpe"], values["sign"]))
    name(axes["A"], "A  Slopes", y=_SLOPE)
    rates = matching(results.table("behaviour/parameters.tsv"), model="two_rates")
    paired(axes["B"], {"negative": rates["alpha_neg"], "positive": rates["alpha_pos"]})
    name(axes["B"], "B  Learning rates", y="Learning rate")
    paired(axes["C"], _by_sign(values["adaptation"] / 2, values["sign_by_sd"]))
    name(axes["C"], "C  Adaptation", y="Slopes weighted by centred 1/SD")
    correlation(axes["D"], results, name="sign_effects")
    name(axes["D"], "D  Negative - positive", "Learning rate", _SLOPE)
    return figure


def _by_sign(mean: "pd.Series[float]", difference: "pd.Series[float]") -> dict[str, "pd.Series[float]"]:
    return {"negative": mean + difference / 2, "positive": mean - difference / 2}


def _parameter(results: Results, fit: str, parameter: str) -> pd.DataFrame:
    """People x levels."""
    rows = matching(results.table("behaviour/parameters.tsv"), model=fit)
    return rows.pivot(index="participant_id", columns="level", values=parameter)


def _time_courses(axes: Axes, courses: pd.DataFrame) -> None:
    for sd, colour in _SD_COLOURS.items():
        for sign, style, label in (("pos", "-", f"SD {sd}"), ("neg", "--", None)):
            course = matching(courses, name="matched_errors", bin=f"sd = {sd}, sign = {sign}")
            time, mean, sem = (course[column] for column in ("time_s", "mean", "sem"))
            axes.plot(time, mean, style, color=colour, label=label, linewidth=1.2)
            axes.fill_between(time, mean - sem, mean + sem, color=colour, alpha=0.15, linewidth=0)

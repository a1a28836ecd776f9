"""Methods: how each person's images were modelled."""

from collections.abc import Iterator

import pandas as pd

from trialwise.bids.confounds import SCRUB_LIMITS
from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, matching
from trialwise.report.methods import designs
from trialwise.report.methods.prose import Prose, prose_of, words
from trialwise.report.wording import count, listed, span
from trialwise.settings.first_level import FirstLevel

_SCALINGS = {
    "percent": "Each voxel's series was scaled to percent of its mean in the run.",
    "grand_mean": "Each run was scaled to a global mean of 100.",
    "none": "The series were not rescaled.",
}
_POOLED = "with one covariance for all voxels, found by restricted maximum likelihood (Friston et al., 2002)"
_NOISE = {
    "ar": "Serial correlation was modelled in each run by a bias-corrected autoregression of order "
    "{order}: voxels were prewhitened in classes of similar autocorrelation, and each voxel's own process "
    "gave its variance.",
    "spm_ar1": f"Serial correlation was modelled as in SPM12's AR(1) model, {_POOLED}.",
    "spm_fast": f"Serial correlation was modelled as in SPM12's FAST model, {_POOLED}.",
    "ols": "The model was fitted by ordinary least squares, without a model of serial correlation.",
}
_DRIFTS = {
    "filter": "Slow drifts were removed by a discrete cosine high-pass filter with a cutoff of "
    "{high_pass_s:g} s",
    "preprocessing": "Slow drifts were modelled by the cosine regressors of the preprocessing",
    "none": "No high-pass filter was applied",
}
_COMBINING = {
    "precision": "Runs that held all of a contrast's conditions were weighted by the precision of their "
    "designs; otherwise each condition was averaged over the runs that had it.",
    "equal": "Each condition was averaged with equal weights over the runs that had it.",
}
_MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
_EXPANSIONS = {
    "": "the six head-motion parameters",
    "_derivative1": "the six motion derivatives",
    "_power2": "the six squared motion parameters",
    "_derivative1_power2": "the six squared motion derivatives",
}


def paragraphs(results: Results) -> Iterator[str]:
    if not results.designs:
        return
    processing = {name: list(_processing(results, name)) for name in results.designs}
    (main, common), *_ = processing.items()
    runs = matching(results.per_person("diagnostics"), glm=main)
    space = results.provenance["space"]
    yield (
        f"Preprocessed images{f' in the space {space}' * bool(space)} from "
        f"{count(runs['participant_id'].nunique(), 'participant')} ({count(len(runs), 'run')} of "
        f"{span(runs['n_volumes'])} volumes, TR {listed(f'{tr:g}' for tr in sorted(runs['tr']))} s) were "
        f"analysed with a general linear model at each voxel. {' '.join(filter(None, common))}"
    )
    yield from designs.paragraphs(results)
    departures: dict[str, list[str]] = {}
    for name, sentences in processing.items():
        if text := "; ".join(own[0].lower() + own[1:-1] for own in sentences if own and own not in common):
            departures.setdefault(text, []).append(name)
    said = (f"In {prose_of(results).designs(*names)}, {text}." for text, names in departures.items())
    yield " ".join([*designs.closing(results), *said])


def _processing(results: Results, name: str) -> Iterator[str]:
    """Yield short sentences, so that those in which designs differ can be picked out."""
    settings = results.designs[name]["first_level"]
    runs = matching(results.per_person("diagnostics"), glm=name)
    width, threshold = settings["smoothing_mm"], settings.get("mask_threshold")
    smoothed = f"Images were smoothed with a Gaussian kernel of {width:g} mm FWHM."
    yield smoothed if width and results.layout.unit != "parcel" else "No smoothing was applied."
    yield "Within any brain mask, voxels were analysed if their signal was finite and not constant" + (
        f", and exceeded {threshold:g} of the global mean in every volume." if threshold else "."
    )
    yield _dark_voxels(settings, runs)
    yield _SCALINGS[settings["scaling"]]
    basis = FirstLevel(hrf=settings["hrf"], fir=settings.get("fir")).basis
    sampling = f"{settings['microtime_bins']} time bins per TR, and sampled at {span(runs['slice_time_ref'])}"
    yield f"Events were convolved with {basis.sentence} at {sampling} of the TR."
    # A folder of release 0.1.0 does not record these facts, and the Methods do not guess.
    if is_recorded := "drift_source" in runs and runs["drift_source"].notna().all():
        yield from _nuisance(prose_of(results), runs, settings)
    yield _NOISE[settings["noise"]].format(order=span(runs["ar_order"]))
    if is_recorded and (filtered := int(runs["low_passed"].eq(True).sum())):
        yield f"Low-pass filtered series ({count(filtered, 'run')}) were fitted in their band."
    yield _COMBINING[settings["combine_runs"]]


def _dark_voxels(settings: Row, runs: pd.DataFrame) -> str:
    rules = ["was at most 2 times their standard deviation"] * (settings["scaling"] == "percent")
    if settings["scaling"] != "none" and "mask_threshold" not in settings:
        rules.append("was, without a brain mask, at most 0.2 of the head's intensity")
    removed = f"{span(runs['n_dark'])} voxels per run" if runs["n_dark"].any() else "none"
    found = f"; this removed {removed}" * ("mask_threshold" not in settings)
    return f"Voxels were left out as too dark if their mean {', or '.join(rules)}{found}." if rules else ""


def _nuisance(prose: Prose, runs: pd.DataFrame, settings: Row) -> Iterator[str]:
    used = [str(names).split(", ") for names in runs["confounds"].dropna()]
    confounds = [name for names in used for name in names]
    varying = ", as far as a run had them" * (len(confounds) != len(set(confounds)) * len(runs))
    for end, text in _EXPANSIONS.items():
        if (six := {name + end for name in _MOTION}) <= set(confounds):
            confounds = [text if name in six else name for name in confounds]
    named = f"The confound regressors were {listed(map(words, confounds))}{varying}."
    yield named if confounds else "There were no confound regressors."
    spikes = int(runs["n_spikes"].sum())
    bad = int((found := runs.filter(["n_bad_volumes"]).sum(axis=1)).sum())
    limits = SCRUB_LIMITS if "scrub" in settings.get("confounds", ()) else {}
    rules = [*(f"{name} > {limit:g}" for name, limit in limits.items()), settings.get("censor")]
    rule = " or ".join(f"({own})" for own in rules if own)
    rule = rule and prose.holds(rule)
    total = f"In all, {count(spikes, 'volume')} had a spike regressor"
    total += f", including all where {rule}." if rule else "."
    yield total if spikes else f"There was no volume where {rule}." * bool(rule)
    yield "No volume was censored." * (not spikes and not bad)
    if bad:
        where = f"{bad} in {count(int((found > 0).sum()), 'run')}"
        yield f"Volumes that were blank or gross outliers in their run had spike regressors: {where}."
    sources = list(groups(runs, "drift_source"))
    yield " ".join(
        _DRIFTS[first["drift_source"]].format(**settings)
        + (f" in {count(len(own), 'run')}." if sources[1:] else ".")
        for first, own in sources
    )

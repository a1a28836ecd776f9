"""What the terminal says of a check and of a finished analysis."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from rich.console import Console

from trialwise.bids import Run
from trialwise.bids.patterns import describe, other_images
from trialwise.errors import InputError, Note
from trialwise.outputs.results import Results
from trialwise.pipeline.inputs import Inputs
from trialwise.pipeline.job import Job
from trialwise.pipeline.records import Designs
from trialwise.terminal import say, show_notes, show_table

_MOST_NOTES = 12


def show_results(console: Console, results: Results) -> None:
    """Print the closing summary of a finished analysis."""
    models = results.table_or_empty("behaviour/comparison.tsv")
    columns = ["comparison", "model", "n", "nll", "aic", "bic", "protected_exceedance"]
    show_table(console, "Models (sums over people)", models.filter(columns))
    if results.has("group/peaks.tsv"):
        peaks = results.table("group/peaks.tsv").sort_values("p_family", kind="stable")
        top = peaks[peaks["p_family"] < 0.05].drop_duplicates(["glm", "contrast", "test", "volume"])
        columns = ["glm", "contrast", "test", "volume", "x_mm", "y_mm", "z_mm", "stat", "p_family", "label"]
        show_table(
            console,
            "Top peaks with p_family < 0.05, corrected over contrasts and ROIs",
            top[columns].dropna(axis=1, how="all"),
        )
        means = results.table("group/roi_tests.tsv").sort_values("p_family", kind="stable")
        columns = ["glm", "contrast", "test", "roi", "n", "estimate", "t", "p_family", "p"]
        show_table(console, "ROI means; p_family is corrected over contrasts and ROIs", means[columns])
    if len(own := results.per_person("peaks")):
        search = ["participant_id", "glm", "contrast", "volume"]
        columns = [*search, "x_mm", "y_mm", "z_mm", "label", "stat", "p_peak_rft"]
        top = own.drop_duplicates(search).sort_values("p_peak_rft", kind="stable")[columns]
        top = top.iloc[:, int(len(results.people) == 1) :].dropna(axis=1, how="all")
        show_table(console, "A person's highest peaks, corrected by random fields", top)
    show_table(console, "Excluded", results.table_or_empty("exclusions.tsv"))
    notes = results.table("notes.tsv")
    flagged = notes[notes["attention"]]
    show_notes(console, map(Note, flagged["place"], flagged["message"]), _MOST_NOTES)
    say(console, f"Report: {results.root / 'report.html'}")


def show_check(console: Console, job: Job, source: Path) -> None:
    """Print what `check` found, apart from the faults."""
    inputs = job[Inputs]
    runs, scans = (sum(map(len, each.values())) for each in (inputs.runs, inputs.scans))
    say(console, f"{inputs.name}: {len(inputs.trials)} participants, {runs} runs, {scans} with images.")
    if patterns := job.analysis.data.files.model_dump(exclude_none=True):
        matched = [_matched(run, patterns, source) for own in inputs.runs.values() for run in own]
        show_table(console, "Files matched", pd.DataFrame(matched), None)
    if "bold" in patterns and (others := _passed_over(job, source)):
        say(console, f"Images passed over: {others}.")
    designs = [(glm, design) for own in job[Designs].summaries.values() for glm, design in own.items()]
    designs.sort(key=lambda each: list(job.analysis.glm).index(each[0]))
    counts = [(glm, *count) for glm, design in designs for count in design.n_trials.items()]
    cells = pd.DataFrame(counts, columns=["glm", "cell", "n"]).groupby(["glm", "cell"], sort=False)["n"]
    spread = cells.agg(people="count", min="min", median="median", max="max")
    show_table(console, "Trials per person and cell", spread.reset_index(), None)
    rows = [
        (glm, name, name in design.inflation, design.inflation.get(name, float("nan")))
        for glm, design in designs
        for name in (*design.inflation, *design.left_out)
    ]
    contrasts = pd.DataFrame(rows, columns=["glm", "contrast", "estimable", "inflation"])
    contrasts = contrasts.groupby(["glm", "contrast"], sort=False).agg(
        people=("estimable", "size"),
        estimable=("estimable", "sum"),
        median_inflation=("inflation", "median"),
        max_inflation=("inflation", "max"),
    )
    show_table(console, "Contrasts, with variance inflation", contrasts.reset_index(), None)
    show_table(console, "Excluded", inputs.exclusions, None)
    show_notes(console, sorted(job.notes, key=lambda note: not note.attention), None)


def _matched(run: Run, kinds: Iterable[str], source: Path) -> dict[str, object]:
    files = {kind: getattr(run, kind) for kind in kinds}
    shown = {kind: path and str(path).removeprefix(f"{source}{os.sep}") for kind, path in files.items()}
    return {"run": run.name} | shown | ({"3D files": len(run.volumes)} if run.volumes else {})


def verdict(job: Job, source: Path) -> str:
    """Return the last line of a check that found no fault, unless `run` would refuse for want of images."""
    if not job.analysis.glm or job[Inputs].space:
        return "No faults found."
    if others := _passed_over(job, source):
        raise InputError(
            f"{source}: the analysis has designs, but no preprocessed series were found. These images were "
            f"passed over: {others}. Name the series in [data.files] bold, or their folder in "
            "[data] derivatives."
        )
    return "No faults found in the trials and designs, but `trialwise run` needs preprocessed images."


def _passed_over(job: Job, source: Path) -> str:
    runs = [run for own in job[Inputs].runs.values() for run in own]
    used = {
        *job.analysis.files(),
        *(path for run in runs for path in (run.bold, run.mask, *run.volumes) if path),
    }
    return describe(other_images(source, used))

"""Who was excluded, and how good the images are."""

from collections.abc import Iterator

import pandas as pd

from trialwise.arrays import Floats
from trialwise.outputs import Results
from trialwise.outputs.tables import matching
from trialwise.report.blocks import Block, Fold
from trialwise.report.charts import samples
from trialwise.report.page import Page
from trialwise.report.peaks import kept
from trialwise.report.wording import count, headings, in_units, listed, span, without_folders

_SCOPES = {"images": "the imaging analysis", "all": "everything"}
EXCLUSIONS = headings("participant_id run_id scope reason", reason="Reason")
RUNS = headings(
    """run_id n_volumes tr fd_mean fd_max n_spikes n_bad_volumes n_voxels dropped tsnr
    residual_autocorrelation whitened_autocorrelation df""",
    n_voxels="Voxels used",
)


def excluded(exclusions: pd.DataFrame) -> str:
    """Count the people left out, and the runs left out of those who stayed."""
    people = set(exclusions["participant_id"][exclusions["run_id"].isna()])
    runs = exclusions["run_id"][~exclusions["participant_id"].isin(people)].nunique()
    return listed(count(n, noun) for n, noun in ((len(people), "participant"), (runs, "run")) if n)


def read_exclusions(results: Results) -> pd.DataFrame:
    if (table := results.table_or_empty("exclusions.tsv")).empty:
        return table
    return table.assign(
        run_id=table["run_id"].fillna("all"),
        scope=table["scope"].map(_SCOPES),
        reason=table["reason"].map(without_folders),
    )


@kept
def read_motion(results: Results) -> dict[str, Floats]:
    """Read each run's framewise displacement."""
    files = filter(results.has, map(results.layout.displacement, results.people))
    tables = (samples(results.table(file.as_posix()), "framewise_displacement", "run_id") for file in files)
    return {run: own for table in tables for run, own in table.items()}


@kept
def read_runs(results: Results) -> pd.DataFrame:
    """Read the first design's diagnostics, with each run's head motion."""
    if (runs := matching(results.per_person("diagnostics"), glm=next(iter(results.designs), None))).empty:
        return runs
    if moved := {run: (own[1:].mean(), own[1:].max()) for run, own in read_motion(results).items()}:
        runs = runs.join(pd.DataFrame(moved, ["fd_mean", "fd_max"]).T, on="run_id")
    lost = runs.filter(["n_spikes", "n_bad_volumes"]).sum(axis=1, min_count=1)
    dropped = runs["n_not_finite"] + runs["n_constant"] + runs["n_dark"]
    return runs.assign(dropped=dropped, share_censored=100 * lost / runs["n_volumes"])


def quality(results: Results, page: Page) -> Iterator[Block]:
    if len(exclusions := read_exclusions(results)):
        yield page.table(exclusions, EXCLUSIONS, "exclusions.tsv")
    elif results.people:
        yield "No participant or run was excluded."
    if len(runs := read_runs(results)):
        yield (
            f"{count(len(runs), 'run')} of {span(runs['n_volumes'])} volumes entered the first level, with "
            f"{span(runs['n_voxels'])} {in_units('voxels', page.unit)} each. "
        ) + (
            f"Their mean framewise displacement is {span(runs['fd_mean'])} mm, and the largest between two "
            f"volumes is {span([runs['fd_max'].max()])} mm."
            if "fd_max" in runs
            else "These results hold no record of head motion."
        )
        table = page.table(runs, RUNS, "sub-*/func/*_diagnostics.tsv", most=1000)
        yield Fold("Each run", [table], f"under the design {runs['glm'].iloc[0]}")

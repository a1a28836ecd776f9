"""The command line. Each command imports what it needs, so that `--help` is quick."""

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from trialwise.errors import InputError
from trialwise.terminal import open_console, say, show_failure, show_notes, show_table
from trialwise.version import __version__

if TYPE_CHECKING:
    from trialwise.pipeline.workers import Workers

app = App(
    name="trialwise",
    help="Model-based fMRI: from choices to corrected group maps.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)

Source = Annotated[Path, Parameter(help="A data set, a folder of logs, or a table of trials.")]
Bids = Annotated[Path, Parameter(help="A BIDS data set, or the folder that [data.files] describes.")]
Out = Annotated[Path, Parameter(help="The folder for the results.")]
File = Annotated[
    Path | None, Parameter(help="The analysis file. Default: analysis.toml in or beside the input.")
]
Labels = Annotated[
    list[str] | None,
    Parameter(
        alias="--participant_label", consume_multiple=1, help="Only these people, with or without sub-."
    ),
]
Nprocs = Annotated[
    int | None,
    Parameter(
        alias=["--n_cpus", "--n-cpus"], help="Worker processes. Default: every core, as memory allows."
    ),
]


def _workers(
    nprocs: int | None, mem_mb: int | None = None, scheduler: str | None = None
) -> AbstractContextManager["Workers"]:
    from trialwise.pipeline.workers import open_workers

    return open_workers(nprocs, mem_mb, scheduler, open_console(stderr=True))


@app.command(sort_key=0)
def demo(out: Out = Path("trialwise-demo"), /, *, nprocs: Nprocs = None) -> None:
    """Simulate a small study, analyse it, and print where the report is."""
    from trialwise.studies import simulate_demo

    with _workers(nprocs) as workers:
        simulate_demo(out / "data", workers)
    run(out / "data", out / "results", nprocs=nprocs)


@app.command(sort_key=1)
def init(bids: Source, /) -> None:
    """Print a commented analysis file for this data set's tasks and columns."""
    from trialwise.pipeline.inputs.init import init_text

    # The text is redirected into a file, which must not depend on the console's encoding.
    sys.stdout.buffer.write(init_text(bids).encode())


@app.command(sort_key=2)
def check(bids: Source, /, *, analysis: File = None, participant_label: Labels = None) -> None:
    """Show every input and design fault at once, reading no voxels."""
    from trialwise.pipeline import commands, summary
    from trialwise.pipeline.failures import require_everyone

    job = commands.check(bids, analysis, participant_label or ())
    summary.show_check(open_console(), job, bids.resolve())
    require_everyone(job.failures)
    say(open_console(), summary.verdict(job, bids.resolve()))


@app.command(sort_key=3)
def run(
    bids: Bids,
    out: Out,
    level: Annotated[Literal["participant", "group"] | None, Parameter(help="Default: both.")] = None,
    /,
    *,
    analysis: File = None,
    participant_label: Labels = None,
    nprocs: Nprocs = None,
    mem_mb: Annotated[int | None, Parameter(help="Memory for all workers. Default: what is free.")] = None,
    scheduler: Annotated[str | None, Parameter(help="The address of a Dask scheduler to run on.")] = None,
) -> None:
    """Fit the models, the first levels and the group tests, and write the report."""
    from trialwise.pipeline import commands, summary

    with _workers(nprocs, mem_mb, scheduler) as workers:
        results = commands.run(bids, out, analysis, level, participant_label or (), workers)
    if level == "participant":
        message = f"The participant level is up to date in {results.root}. The group level writes the report."
        say(open_console(), message)
    else:
        summary.show_results(open_console(), results)


@app.command(sort_key=4)
def fit(
    source: Source,
    out: Out,
    /,
    *,
    analysis: File = None,
    participant_label: Labels = None,
    nprocs: Nprocs = None,
) -> None:
    """Fit and compare learning models, with no images."""
    from trialwise.pipeline import commands, summary

    with _workers(nprocs) as workers:
        results = commands.fit(source, out, analysis, participant_label or (), workers)
        summary.show_results(open_console(), results)


@app.command(sort_key=5)
def group(
    maps: Annotated[Path, Parameter(help="A table with participant_id, map and any covariates.")],
    out: Out,
    /,
    *,
    analysis: File = None,
    space: Annotated[str | None, Parameter(help="The maps' template. Default: [data] space.")] = None,
    nprocs: Nprocs = None,
) -> None:
    """Test contrast maps that were made elsewhere."""
    from trialwise.pipeline import commands, summary

    with _workers(nprocs) as workers:
        summary.show_results(open_console(), commands.group(maps, out, analysis, space, workers))


@app.command(sort_key=6)
def simulate(
    study: Annotated[
        str, Parameter(help="adaptive-coding, counterfactual, or example (which takes no options).")
    ],
    out: Annotated[Path, Parameter(help="The folder for the simulated BIDS data set.")],
    /,
    *,
    participants: Annotated[int | None, Parameter(help="Default: as many as in the paper.")] = None,
    seed: Annotated[int | None, Parameter(help="Default: 0.")] = None,
    coding: Annotated[
        str | None,
        Parameter(
            help="What is planted: adaptive (default), absolute, saturating or null; for the counterfactual "
            "study, counterfactual (default), standard or null."
        ),
    ] = None,
    voxel_mm: Annotated[
        float | None, Parameter(help="The voxel size. Default: 4, or 5 for counterfactual.")
    ] = None,
    field_of_view: Annotated[str | None, Parameter(help="brain (default), or regions for a slab.")] = None,
    noise: Annotated[float | None, Parameter(help="The noise, as a multiple of the usual.")] = None,
    nprocs: Nprocs = None,
) -> None:
    """Write a simulated study, with its truth and its analysis file."""
    from trialwise import studies

    options = participants, seed, coding, voxel_mm, field_of_view, noise
    if study == "example" and any(option is not None for option in options):
        raise InputError("simulate example: the example is fixed. Leave the options out, or name a study.")
    with _workers(nprocs) as workers:
        if study == "example":
            studies.simulate_example(out, workers)
        else:
            studies.simulate(study, out, *options, workers)
    say(open_console(), f"The simulated data set is in {out}. Analyse it with `trialwise run`.")


@app.command(sort_key=7)
def recover(
    source: Source,
    out: Out,
    /,
    *,
    analysis: File = None,
    participant_label: Labels = None,
    nprocs: Nprocs = None,
) -> None:
    """Measure parameter recovery and model confusion on your own design."""
    from trialwise.pipeline import commands

    with _workers(nprocs) as workers:
        recovery = commands.recover(source, out, analysis, participant_label or (), workers)
    show_table(open_console(), "Parameter recovery", recovery.summary, None)
    show_table(open_console(), "Model confusion", recovery.confusion, None)
    show_table(open_console(), "Likelihood ratios against simulated agents", recovery.likelihood_ratios, None)
    show_notes(open_console(), recovery.notes, None)
    say(open_console(), f"The tables are in {out}.")


@app.command(sort_key=8)
def validate(
    out: Out = Path("trialwise-validation"),
    /,
    *,
    studies: Annotated[int, Parameter(help="Studies for each error rate. Other figures use fewer.")] = 100,
    seed: Annotated[int, Parameter(help="Another seed gives other people and noise.")] = 0,
    nprocs: Nprocs = None,
) -> None:
    """Measure error rates, power and bias in simulated studies. A missed target gives status 1."""
    from trialwise.simulate import validation
    from trialwise.studies.adaptive_coding.validation import scenarios

    with _workers(nprocs) as workers:
        found = validation.validate(scenarios(), out, studies, seed, workers)
    for title, table in found.overview():
        show_table(open_console(), title, table, None)
    say(open_console(), f"{found.conclusion} The tables are in {out / 'validation'}.")
    if not found.missed.empty:
        sys.exit(1)


@app.command(sort_key=9)
def power(
    source: Source,
    out: Out = Path("trialwise-power"),
    /,
    *,
    contrast: Annotated[str, Parameter(help="A t contrast, as DESIGN.NAME.")],
    analysis: File = None,
    tr: Annotated[float | None, Parameter(help="In seconds. Default: from the images or sidecars.")] = None,
    people: Annotated[
        tuple[int, ...] | None, Parameter(consume_multiple=True, help="Sample sizes. Default: 10 to 120.")
    ] = None,
    effects: Annotated[
        tuple[float, ...] | None,
        Parameter(consume_multiple=True, help="In the contrast's unit. Default: d of 0.2 to 1.2."),
    ] = None,
    noise: Annotated[float | None, Parameter(help="A smoothed voxel's SD, in percent. Default: 0.4.")] = None,
    autocorrelation: Annotated[float | None, Parameter(help="Between volumes. Default: 0.3.")] = None,
    smoothness_mm: Annotated[float | None, Parameter(help="The FWHM of the noise. Default: 12.")] = None,
    between: Annotated[
        float | None, Parameter(help="The effect's SD between people, over its mean. Default: 0.5.")
    ] = None,
    radius_mm: Annotated[float | None, Parameter(help="Of the spherical ROI. Default: 8.")] = None,
    nprocs: Nprocs = None,
) -> None:
    """Estimate power against sample size and effect size for your own design. It needs no images."""
    from trialwise.simulate.power import Assumptions, estimate_power

    assumed = Assumptions.given(
        people=people,
        effects=effects,
        noise=noise,
        autocorrelation=autocorrelation,
        smoothness_mm=smoothness_mm,
        between=between,
        radius_mm=radius_mm,
    )
    with _workers(nprocs) as workers:
        found = estimate_power(source, out, contrast, analysis, tr, assumed, workers)
    for title, table in found.overview():
        show_table(open_console(), title, table, None)
    show_notes(open_console(), found.notes, None)
    say(open_console(), f"The table is {found.path}, with its figure and assumptions beside it.")


@app.command(sort_key=10)
def export(bids: Bids, out: Out, /, *, analysis: File = None, nprocs: Nprocs = None) -> None:
    """Write the fitted regressors for SPM, FSL and BIDS Stats Models."""
    from trialwise.pipeline import commands

    with _workers(nprocs) as workers:
        notes = commands.export_regressors(bids, out, analysis, workers)
    show_notes(open_console(), (note for note in notes if note.attention), None)
    say(open_console(), f"The regressors are in {out / 'export'}.")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What users can mend ends in a message and status 1, never in a traceback."""
    # A scheduler ends a job by SIGTERM. Leaving by an exception stops the workers and clears scratch files.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    gc.set_threshold(10_000)  # at the usual 700, collecting takes a tenth of a short command
    atexit.register(gc.freeze)  # and collecting all once more at the exit takes a twentieth
    words = list(sys.argv[1:] if arguments is None else arguments)
    has_level = {"participant", "group"} & set(words[1:])
    if has_level and words[0] not in app and Path(words[0]).is_dir():
        words.insert(0, "run")  # a BIDS App is called without a command
    try:
        app(words)
    except KeyboardInterrupt:
        message = "Interrupted. Finished steps are kept, and the same command goes on from them."
        say(open_console(stderr=True), message)
        sys.exit(130)
    except (InputError, OSError, MemoryError, BrokenExecutor) as error:
        show_failure(open_console(stderr=True), error)
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before)

"""The stage that draws brain figures: a step for each chosen test, keyed on what it shows."""

from collections.abc import Mapping
from typing import Any

from trialwise.bids.gifti import mesh_bytes
from trialwise.errors import Note, suggest
from trialwise.fingerprint import fingerprint
from trialwise.outputs import Results
from trialwise.outputs.layout import MESHES
from trialwise.outputs.tables import Row
from trialwise.pipeline.job import Job
from trialwise.pipeline.records import EffectMaps, map_sources
from trialwise.pipeline.steps import Keyed, Output, Step, saving_tables
from trialwise.settings.figures import Figures
from trialwise.spaces import CORTEX, Surface


def check(job: Job) -> None:
    known = {"significant", "all", "none", "mean", *job.analysis.group.tests}
    contrasts = [(name, contrast) for name, glm in job.analysis.glm.items() for contrast in glm.contrasts]
    for glm, contrast in (*contrasts, *map_sources(job)):
        known |= {glm, contrast, f"{glm}.{contrast}"}
    for name in job.analysis.figures.maps:
        if name not in known:
            job.faults.add(
                f'figures.maps: no design, contrast or test is called "{name}". {suggest(name, known)}'
            )


def steps(job: Job) -> None:
    if EffectMaps not in job:
        return
    if isinstance(surface := job[EffectMaps].grid.dense, Surface):
        job.run(Step("meshes", _write_meshes, surface))
    # Choosing is a step too, so that a rerun with nothing to do never loads the plotting libraries.
    results = Keyed(Results(job.store.root, job.layout), job.written())
    views = job.run(Step("choice", _choose, results, job.analysis.figures))
    # A new region changes the captions and the peaks that survive, but seldom what is outlined.
    steps = [Step(view["stem"], _draw, Keyed(view, view | {"caption": 0, "surviving": 0})) for view in views]
    drawn = zip(views, job.run_all(steps, "Brain figures"), strict=True)
    if rows := [row | {"caption": view["caption"] + row["caption"]} for view, own in drawn for row in own]:
        job.run(saving_tables("captions", {"figures/brain.tsv": rows}))


def _write_meshes(output: Output, surface: Surface) -> None:
    for side, name in CORTEX.items():
        if name in surface.meshes:
            output.save(MESHES[side], mesh_bytes(surface.meshes[name], name))


def _choose(output: Output, results: Results, settings: Figures) -> list[Row]:
    from trialwise.report.brain_views import choose_views
    from trialwise.report.overlays import read_view

    views = list(choose_views(results, settings))
    spare = [view for view in views if not view.pop("is_named")][settings.most :]
    if spare:
        message = f"{len(spare)} significant tests have no figure. Name them in `maps`, or raise `most`."
        output.note(Note("figures", message, attention=False))
    return [view | {"outline": fingerprint(at=read_view(view)[1])} for view in views if view not in spare]


def _draw(output: Output, view: Mapping[str, Any]) -> list[Row]:
    from trialwise.report.brains import draw_view

    rows = []
    for kind, image, caption in draw_view(view):
        output.save(file := f"figures/brain/{view['stem']}_{kind}.{view['format']}", image)
        rows.append({**view["test"], "kind": kind, "file": file, "caption": caption})
    return rows

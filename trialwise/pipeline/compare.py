"""The stage of `[compare]`: each person's evidence for rival designs, and the selection over people."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from trialwise.arrays import Floats
from trialwise.behaviour.selection import select_at_voxels, select_in_rois
from trialwise.bids.names import label
from trialwise.design.readers import as_rivals
from trialwise.errors import Faults, Note, suggest
from trialwise.glm import Rivals
from trialwise.glm.first_level.comparison import RegionComparison, RegionEvidence, VoxelComparison
from trialwise.outputs.columns import lay_out
from trialwise.outputs.contents import AnyMap, Map
from trialwise.outputs.layout import Layout
from trialwise.pipeline.inputs import Inputs
from trialwise.pipeline.inputs.regions import Regions
from trialwise.pipeline.job import Job
from trialwise.pipeline.records import Designs, Images, is_scanned, scanned
from trialwise.pipeline.steps import Call, FromImages, Keyed, Output, Step, saving_tables
from trialwise.pipeline.workers import Workers
from trialwise.spaces import Space

_VALUES = "group/comparison_values.tsv"
_MUST_AGREE = ("smoothing_mm", "high_pass_s", "confounds", "censor", "scaling", "noise", "mask_threshold")
_TIED = "these designs explain the same things, so the data cannot tell them apart"


def check(job: Job) -> None:
    """Refuse comparisons of unknown designs, of designs that are fitted to other data, and of equal ones."""
    faults, known = Faults(), job.analysis.glm
    for name, comparison in job.analysis.compare.items():
        place = f"compare.{name}.designs"
        unknown = [design for design in comparison.designs if design not in known]
        faults.add(*(f'{place}: there is no design "{each}". {suggest(each, known)}' for each in unknown))
        settings = [known[design].first_level for design in comparison.designs if design in known]
        if differing := [key for key in _MUST_AGREE if len({getattr(each, key) for each in settings}) > 1]:
            faults.add(
                f"{place}: these designs differ in {', '.join(differing)}, so their evidence would be about "
                "different data. Give them the same first-level settings."
            )
    faults.raise_any()
    ties = job.preview({person: _ties(job, person) for person in job[Designs].summaries}, "Rival designs")
    for name in job.analysis.compare if ties and job[Inputs].scans.keys() <= set(job.people) else ():
        if all(own[f"{name}/tied"] for own in ties.values()):
            job.faults.add(f"compare.{name}: within each run {_TIED}. Give them regressors that differ.")


def person_steps(job: Job, person: str) -> Iterator[Step[Any]]:
    if not is_scanned(job, person):
        return
    yield from _ties(job, person)
    grid = job[Inputs].scans[person][0].grid
    for name, comparison in job.analysis.compare.items():
        names, estimation = comparison.designs, job.analysis.glm[comparison.designs[0]].first_level.estimation
        series, regions, place = job[Images].series[person], job[Regions].on(grid), f"compare.{name}"
        about, rivals = (person, name, names, job.layout), _rivals(job, person, name)
        # These are apart, so that a new region does not redo the maps.
        maps = FromImages(series, VoxelComparison, rivals, estimation, place=place)
        yield Step(name, _write_own_maps, *about, grid, maps)
        means = FromImages(series, RegionComparison, rivals, estimation, regions, place=place)
        yield Step(f"{name}/regions", _write_regions, *about, means)


def steps(job: Job) -> None:
    if not (job.analysis.compare and (people := scanned(job))):
        return
    grid, values = job[Inputs].scans[people[0]][0].grid, []
    for name, comparison in job.analysis.compare.items():
        values += [job.value_of(person, f"{name}/regions") for person in people]
        maps, coverage = [job.value_of(person, name) for person in people], job.analysis.group.min_coverage
        about = name, comparison.designs, maps, coverage, job.layout, grid
        job.run(Step(f"maps/{name}", _write_maps, *about, Keyed(job.workers)))
    table = pd.concat(values, ignore_index=True)
    job.run(saving_tables("tables", {_VALUES: table, "group/comparisons.tsv": select_in_rois(table)}))


def _rivals(job: Job, person: str, name: str) -> Call[Rivals]:
    names, built = job.analysis.compare[name].designs, job[Designs].built[person]
    return Call(as_rivals, names, *(built[design] for design in names), place=f"compare.{name}")


def _ties(job: Job, person: str) -> Iterator[Step[bool]]:
    for name in job.analysis.compare:
        yield Step(f"{name}/tied", _is_tied, f"{person}, compare.{name}", _rivals(job, person, name))


def _is_tied(output: Output, place: str, rivals: Rivals) -> bool:
    if rivals.tied:
        output.note(Note(place, f"For this person {_TIED}. Their evidence is equal.", attention=False))
    return rivals.tied


def _write_own_maps(
    output: Output,
    person: str,
    name: str,
    designs: Sequence[str],
    layout: Layout,
    grid: Space,
    maps: Sequence[Floats],
) -> list[AnyMap]:
    paths = (
        layout.participant_file(person, name, f"design-{label(each)}_evidence.nii.gz") for each in designs
    )
    return [
        output.save_map(path, Map(values, grid, layout.space, "estimate"))
        for path, values in zip(paths, maps, strict=True)
    ]


def _write_regions(
    output: Output, person: str, name: str, designs: Sequence[str], layout: Layout, regions: RegionEvidence
) -> pd.DataFrame:
    rows = [
        {
            "compare": name,
            "roi": roi,
            "participant_id": person,
            "design": design,
            "log_evidence": value,
            "n_voxels": n,
        }
        for roi, (values, n) in regions.items()
        for design, value in zip(designs, values, strict=True)
    ]
    output.save(layout.participant_file(person, name, "evidence.tsv"), table := lay_out(_VALUES, rows))
    return table


def _write_maps(
    output: Output,
    name: str,
    designs: Sequence[str],
    maps: Sequence[Sequence[AnyMap]],
    min_coverage: float,
    layout: Layout,
    grid: Space,
    workers: Workers,
) -> None:
    counts = sum(np.isfinite(own[0].read(grid)).astype(int) for own in maps)
    covered = np.asarray((counts > 0) & (counts >= min_coverage * len(maps) - 1e-9))
    if not covered.any():
        message = "No voxel is in enough people's masks for maps. Lower [group] min_coverage."
        output.note(Note(f"compare.{name}", message))
        return
    evidence = np.stack(
        [np.stack([each.read(grid)[covered] for each in own], axis=1) for own in maps], axis=1
    )
    each = partial(workers.map, description=f"Comparing {name}")
    for design, *results in select_at_voxels(evidence, designs, each):
        for stat, values in zip(("frequency", "pxp"), results, strict=True):
            volume = np.full(grid.shape, np.nan)
            volume[covered] = values
            output.save(layout.group_map(name, design, "compare", stat), Map(volume, grid, layout.space))

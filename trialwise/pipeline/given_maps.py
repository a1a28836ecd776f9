"""The stage of `trialwise group` that lists contrast maps which were made elsewhere.

Its table has `participant_id`, `map`, any covariates, `contrast` if a person has several maps, and
perhaps `variance`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from trialwise.arrays import Floats
from trialwise.bids import read_header, read_table
from trialwise.bids.gifti import files_of
from trialwise.bids.images import read_foreign_map
from trialwise.bids.names import participant_id, require_distinct_labels
from trialwise.errors import Faults, InputError, Note, located, suggest
from trialwise.expressions import parse
from trialwise.expressions.definitions import derive, in_order, measure
from trialwise.fields import Name
from trialwise.fingerprint import fingerprint
from trialwise.inference.plan import Source
from trialwise.outputs.contents import MapFile
from trialwise.pipeline.inputs import reading_for
from trialwise.pipeline.inputs.ledger import Ledger
from trialwise.pipeline.inputs.region_images import stated_space
from trialwise.pipeline.inputs.spaces import analysed_space
from trialwise.pipeline.job import Job
from trialwise.pipeline.records import EffectMaps, InputFiles, People
from trialwise.pipeline.steps import saving
from trialwise.screen.questions import misassigned, respelled
from trialwise.spaces import Space

GLM = "maps"
_ONLY_CONTRAST = "effect"
_MOST_HELD_BYTES = 2**30
_KEYS = ["participant_id", "contrast", "map"]


@dataclass(frozen=True)
class _GivenMap(MapFile):
    held: dict[str, Any] = field(default_factory=dict, compare=False)
    """It keeps the values as they are first read, while there are bytes left in the "room" of all maps."""

    def read(self, grid: Space | None = None) -> Floats:
        if "values" in self.held:
            values: Floats = np.full(self.held["known"].shape, np.nan, self.held["values"].dtype)
            values[self.held["known"]] = self.held["values"]
            return values
        values = read_foreign_map(self.path, grid)
        if (room := self.held.get("room", [0]))[0] > 0:
            self.held.update(known=(known := ~np.isnan(values)), values=values[known])
            room[0] -= known.nbytes + self.held["values"].nbytes
        return values


class _GivenVariance(_GivenMap):
    def read(self, grid: Space | None = None) -> Floats:
        values = super().read(grid)
        if (values < 0).any() or not (values > 0).any():
            raise InputError(
                f"{self.path}: a variance map needs values above 0 and none below. Name the variance of the "
                "effect, such as FSL's varcope, or drop the column variance."
            )
        return values


def _given(path: Path, digest: str, kind: type[_GivenMap] = _GivenMap) -> _GivenMap:
    """An Analyze image keeps its scale factor in a header beside it, and a GIFTI file has a partner."""
    beside = [path.with_suffix(".hdr")] if path.suffix == ".img" else files_of(path)[1:]
    return kind(path, digest + fingerprint(beside=beside))


def check(job: Job) -> None:
    source, reading = job[InputFiles].source, reading_for(job.analysis)
    table = read_table(source, required=["participant_id", "map"], reading=reading)
    with located(str(source)):
        if "contrast" not in table:
            table["contrast"] = _ONLY_CONTRAST
        # Numbers under this name are a covariate like any other.
        weighted = "variance" in table and not pd.api.types.is_numeric_dtype(table["variance"])
        if "variance" in table and not weighted:
            job.note(Note("group", "The column variance names no maps, so everyone is weighed alike."))
        for column in _KEYS + ["variance"] * weighted:
            if len(blank := np.flatnonzero(table[column].isna())):
                raise InputError(f"row {blank[0] + 1} has no {column}. Fill it in, or drop the row.")
        table = table.astype(dict.fromkeys(_KEYS, str))
        table = _without_excluded(table, job)
        maps = _find_maps(table, source.parent, job)
        variances = _find_variances(table, source.parent, job) if weighted else {}
        people = _people(table.drop(columns=["variance"] * weighted), reading.matters)
    people = _with_columns(people, job)
    job.ask([*respelled(people.index), *misassigned(table[["participant_id", "map"]].to_numpy().tolist())])
    measures = [measure(people.loc[[person]], job.analysis.measures) for person in people.index]
    images = [image for own in (*maps.values(), *variances.values()) for image in own.values()]
    paths = [image.path for image in images]
    job.people = list(people.index)
    template = job.layout.space or stated_space(paths[0], None)
    grid, notes = analysed_space(_common_grid(paths), job.analysis.data, template)
    job.layout = job.layout.on(grid)
    room = [_MOST_HELD_BYTES]
    for image in images:
        image.held["room"] = room
    job.provide(EffectMaps(grid, maps, variances))
    job.provide(People(people.assign(**pd.DataFrame(measures, index=people.index)), job.people))
    job.provide(InputFiles(source, [source, *paths]))
    message = "Where a map has no NaN, or a background of 0, its zeros were taken as missing."
    job.note(Note("group", message, attention=False), *notes)


def steps(job: Job) -> None:
    job.run(saving("", {"exclusions.tsv": job[Ledger].exclusions()}))


def _without_excluded(table: pd.DataFrame, job: Job) -> pd.DataFrame:
    names, ledger = table["participant_id"].map(participant_id), Ledger()
    for name in (listed := dict.fromkeys(map(participant_id, job.analysis.exclude.participants))):
        if name in set(names):
            ledger.exclude(name, None, "all", "listed in [exclude] participants")
        else:
            job.note(Note("exclude.participants", f'The table has no "{name}". {suggest(name, names)}'))
    if names.isin(list(listed)).all():
        raise InputError("exclude: nobody is left. Shorten its list.")
    job.provide(ledger)
    return table[~names.isin(list(listed))]


def _with_columns(people: pd.DataFrame, job: Job) -> pd.DataFrame:
    """Derive columns over the table's people. One that needs trials may be meant for `trialwise run`."""
    for name, text in in_order("columns", job.analysis.columns).items():
        if absent := sorted(parse(text).names - set(people.columns)):
            job.note(Note(f"columns.{name}", f'It is not applied, since the table has no "{absent[0]}".'))
        else:
            people = derive(people, {name: text})
    return people


def _voxel_file(path: Path) -> Path:
    """People's headers can be identical; the voxels are in the other file."""
    if path.suffix == ".gii":  # A link keeps its name, which leads to the other hemisphere.
        return files_of(path.parent.resolve() / path.name)[0]
    return path.with_suffix(".img").resolve() if path.suffix == ".hdr" else path.resolve()


def _find_variances(table: pd.DataFrame, folder: Path, job: Job) -> dict[Source, dict[str, _GivenMap]]:
    faults, found = Faults(), defaultdict[Source, dict[str, _GivenMap]](dict)
    for person, contrast, effect, file in table[[*_KEYS, "variance"]].itertuples(index=False):
        if not (path := _voxel_file(folder / str(file))).is_file():
            faults.add(f"{person}: there is no variance map {path}. Give its path relative to this table.")
        elif path == _voxel_file(folder / effect):
            faults.add(f"{person}: map and variance name one file ({file}). Give the variance of that map.")
        else:
            found[GLM, contrast][person] = _given(path, job.store.digest(path), _GivenVariance)
    faults.raise_any()
    return dict(found)


def _find_maps(table: pd.DataFrame, folder: Path, job: Job) -> dict[Source, dict[str, _GivenMap]]:
    faults = Faults()
    maps = defaultdict[Source, dict[str, _GivenMap]](dict)
    owners: dict[str, str] = {}
    rows = zip(table[_KEYS].itertuples(index=False), table.duplicated(_KEYS[:2]), strict=True)
    for (person, contrast, file), is_repeat in rows:
        own = maps[GLM, contrast]
        if is_repeat:
            faults.add(
                f"{person} has two rows for one contrast. Tell a person's maps apart by a contrast column."
            )
        elif not (path := _voxel_file(folder / file)).is_file():
            faults.add(f"{person}: there is no file {path}. Give its path relative to this table.")
        elif (other := owners.setdefault(digest := job.store.digest(path), person)) != person:
            faults.add(f"{person} and {other} have the same map ({file}). Give each person's own.")
        else:
            own[person] = _given(path, digest)
    for _, contrast in maps:
        try:
            TypeAdapter(Name).validate_python(contrast)
        except ValidationError as error:
            faults.add(f"column contrast: {error.errors()[0]['ctx']['error']}")
    faults.raise_any()
    require_distinct_labels(contrast for _, contrast in maps)
    return {source: dict(sorted(own.items())) for source, own in maps.items()}


def _people(table: pd.DataFrame, is_used: Callable[[str], bool]) -> pd.DataFrame:
    by_person = table.drop(columns=["contrast", "map"]).groupby("participant_id")
    differing = by_person.nunique() > 1
    per_map = differing.columns[differing.any()]
    if faults := [
        f'column "{column}" differs between the rows of {differing[column].idxmax()}. Give one value for '
        "each person, or drop the column."
        for column in per_map
        if is_used(column)
    ]:
        raise InputError(*faults)
    return by_person.first().drop(columns=per_map)


def _common_grid(paths: Iterable[Path]) -> Space:
    faults, grids = Faults(), {}
    for path in paths:
        with faults.gather():
            grids[path], n_volumes, _ = read_header(path)
            first = next(iter(grids))
            with located(str(path)):
                if n_volumes != 1:
                    raise InputError(f"it holds {n_volumes} volumes. Give one 3D map in each row.")
                grids[path].require_match(grids[first], first, "Resample all maps to one grid.")
    faults.raise_any()
    return next(iter(grids.values()))

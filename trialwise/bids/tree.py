"""One pass over a raw or derivative data set, and the inheritance principle."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trialwise.bids.names import RUN_ENTITIES, BidsFile, Entities, is_within, parse_entities
from trialwise.bids.text import read_json, unreadable
from trialwise.errors import InputError

EVENTS = ("events.tsv",)
BEHAVIOUR = ("beh.tsv",)
TRIALS = EVENTS + BEHAVIOUR
REFERENCE = ("boldref.nii.gz",)
SURFACE_BOLD = ("bold.dtseries.nii", "bold.ptseries.nii", "bold.func.gii")
BOLD = ("bold.nii.gz", "bold.nii", *SURFACE_BOLD)
MASK = ("mask.nii.gz", "mask.nii")
CONFOUNDS = ("timeseries.tsv", "regressors.tsv")
SIDECAR = ("bold.json",)
TIMES = ("scans.tsv", "sessions.tsv")
_ENDINGS = frozenset(TRIALS + REFERENCE + BOLD + MASK + CONFOUNDS + SIDECAR + TIMES)
_LEGACY_ENDINGS = frozenset({"preproc.nii.gz", "confounds.tsv"})
FOLDERS = ("func", "beh", "eeg", "meg", "ieeg", "nirs", "pet", "perf", "motion", "emg")


def applies(file: BidsFile, entities: Entities) -> bool:
    """Whether a file has no entity that a scanned run lacks, and lies in or above the run's folder."""
    return (
        not file.aside
        and is_within(file.entities, entities)
        and (file.entities.get("ses") == entities.get("ses") or file.path.parent.name not in FOLDERS)
    )


class Metadata(dict[str, Any]):
    """Merged sidecars, which know the file that gave each key."""

    def __init__(self) -> None:
        self.sources: dict[str, Path] = {}


class Tree:
    """The functional files of a data set, by participant. Those at the top belong to everyone."""

    def __init__(self, root: Path, folders: Sequence[str] = FOLDERS) -> None:
        """Only `folders` give trials. Without func/ among them, the first holds the scans' events."""
        self.root, self.folders = root, folders
        self.misnamed: list[Path] = []
        """Events and series that are not named as BIDS requires."""
        self.legacy: list[Path] = []
        """Files named as by fMRIPrep before 1.2."""
        self.sidecars: dict[Path, dict[str, Any]] = {}
        """The sidecars read so far."""
        self._files: dict[str | None, list[BidsFile]] = defaultdict(list)
        self._visit(root, {})

    @property
    def participants(self) -> list[str]:
        """The labels, without `sub-`, of those who have files."""
        return sorted(label for label in self._files if label)

    def files(self, endings: tuple[str, ...], label: str | None) -> list[BidsFile]:
        """Return one participant's files of a kind, or with None those at the top."""
        return [file for file in self._files.get(label, ()) if file.ending in endings]

    def all_files(self, endings: tuple[str, ...]) -> Iterator[BidsFile]:
        """Yield every file of a kind."""
        return (file for files in self._files.values() for file in files if file.ending in endings)

    def events_of(self, entities: Entities) -> BidsFile | None:
        """Return the events that apply to a run. Of tables, only the lowest counts."""
        levels = self._applicable(EVENTS, entities)
        if levels and len(levels[-1]) > 1:
            first, second, *_ = levels[-1]
            raise InputError(
                f"both {first.path} and {second.path.name} apply to this run. Remove or rename one."
            )
        return levels[-1][0] if levels else None

    def metadata(self, entities: Entities) -> Metadata:
        """Return a series' sidecars merged from the top down."""
        merged = Metadata()
        for level in self._applicable(SIDECAR, entities):
            # fMRIPrep's sidecar for a native series also fits the names of the resampled ones beside it.
            own = [file for file in level if is_within(entities, file.entities)]
            source: dict[str, Path] = {}
            for file in own or level:
                if file.path not in self.sidecars:
                    self.sidecars[file.path] = read_json(file.path)
                for key, value in self.sidecars[file.path].items():
                    if key in source and merged[key] != value:
                        raise InputError(
                            f"both {source[key]} and {file.path.name} apply to this run, and they disagree "
                            f"on {key}. Keep one applicable sidecar per folder."
                        )
                    merged[key], source[key] = value, file.path
            merged.sources |= source
        return merged

    def _applicable(self, endings: tuple[str, ...], entities: Entities) -> list[list[BidsFile]]:
        """Return the files that apply to a run, by depth from the top."""
        levels = defaultdict(list)
        for file in self.files(endings, None) + self.files(endings, entities["sub"]):
            if applies(file, entities):
                levels[len(file.path.parts)].append(file)
        return [levels[depth] for depth in sorted(levels)]

    def _visit(self, folder: Path, given: dict[str, str], has_folders: bool = True) -> None:
        """Index a folder, whose place in the tree stands for the entities in `given`."""
        try:
            names = sorted(entry.name for entry in os.scandir(folder) if not entry.name.startswith("."))
        except OSError as error:
            raise unreadable(folder, error) from error
        below = "ses" if given else "sub"
        for name in names:
            if "." in name:
                self._add(folder, name, given)
            elif not has_folders or not (folder / name).is_dir():
                continue
            elif given and (name == "func" or name in self.folders):
                self._visit(folder / name, given, has_folders=False)
            elif name.startswith(f"{below}-") and below not in given:
                if entity := parse_entities(name):
                    self._visit(folder / name, given | entity)
                else:
                    self.misnamed.append(folder / name)

    def _add(self, folder: Path, name: str, given: dict[str, str]) -> None:
        stem, _, ending = name.rpartition("_")
        if ending in _LEGACY_ENDINGS and "_bold" in stem:
            self.legacy.append(folder / name)
        elif ending in _ENDINGS:
            entities, aside = parse_entities(stem), None
            if ending in TRIALS and given and folder.name in FOLDERS:
                if folder.name not in self.folders:
                    return
                home = "func" if "func" in self.folders else self.folders[0]
                aside = None if folder.name == home and ending in EVENTS else folder.name
            if entities and ending in TRIALS and entities.keys() - RUN_ENTITIES:
                entities = None  # events belong to a run, not to one echo or part of it
            if entities and (
                ending in SURFACE_BOLD or (ending in SIDECAR and entities.keys() & {"den", "hemi"})
            ):
                entities.setdefault("desc", "preproc")  # which fMRIPrep leaves out of these names
            if entities is not None and all(
                entities.get(key, value) == value for key, value in given.items()
            ):
                self._files[given.get("sub")].append(BidsFile(folder / name, given | entities, ending, aside))
            elif ending in TRIALS + BOLD:
                self.misnamed.append(folder / name)
        elif "_events" in name.casefold() and not name.endswith(".json"):
            self.misnamed.append(folder / name)

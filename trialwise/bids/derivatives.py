"""Which derivative, space and resolution to take the preprocessed series from."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from trialwise.bids.gifti import one_of_each_pair
from trialwise.bids.images import OWN_SPACES
from trialwise.bids.names import BidsFile, Entities, comparable, natural
from trialwise.bids.tree import BOLD, CONFOUNDS, REFERENCE, SURFACE_BOLD, Tree
from trialwise.errors import InputError, suggest

NO_SPACE = "func"


def find_derivative(root: Path, folder: Path | None, desc: str = "preproc") -> Tree | None:
    """Return the named derivative, or else the only preprocessed one, or None if there is none."""
    top = root / os.path.expanduser(folder or "derivatives")  # noqa: PTH111 (pathlib's raises for an unknown user)
    if folder is not None and not top.is_dir():
        known = [f"derivatives/{path.name}" for path in sorted(root.glob("derivatives/*/"))]
        raise InputError(
            f"data.derivatives: there is no folder {root / folder}. Give its path relative to the data set. "
            f"{suggest(str(folder), known)}"
        )
    trees = derivatives_in(top)
    usable = [tree for tree in trees if desc in labels(tree.all_files(BOLD), "desc")]
    usable = [tree for tree in usable if _volumes(tree.all_files(BOLD))] or usable
    if folder is not None and trees and trees[0].root == top and any(trees[0].all_files(BOLD)):
        return trees[0]  # whatever the desc of its series
    if len(usable) > 1:
        found = ", ".join(tree.root.relative_to(top).as_posix() for tree in usable)
        raise InputError(
            f"{top} holds several preprocessed derivatives: {found}. Name one in [data] derivatives."
        )
    if usable:
        return usable[0]
    for tree in trees:
        _explain_unusable(tree)
    if folder is not None:
        raise InputError(
            f"data.derivatives: {top} has no sub-*/func/*_desc-preproc_bold.nii.gz. "
            "Name the folder that holds fMRIPrep's sub-* folders."
        )
    return None


def derivatives_in(top: Path) -> list[Tree]:
    """Return the data sets in a folder and just below it."""
    # Before 21.0, fMRIPrep wrote into a folder of its own inside the one it was given.
    places = [top, *sorted(top.glob("*/")), *sorted(top.glob("*/fmriprep/"))]
    return [Tree(place) for place in places if any(place.glob("sub-*/"))]


def _explain_unusable(tree: Tree) -> None:
    if tree.legacy:
        raise InputError(
            f"{tree.legacy[0]}: this is named as by fMRIPrep before 1.2. Run a current fMRIPrep, or name "
            "the series in [data.files] bold."
        )
    descs = labels(tree.all_files(BOLD), "desc")
    has_confounds = "confounds" in labels(tree.all_files(CONFOUNDS), "desc")
    if descs and has_confounds:
        raise InputError(
            f'{tree.root} has other series only. Set [data] entities = {{ desc = "{descs[0]}" }}.'
        )
    if not descs and (has_confounds or any(tree.all_files(REFERENCE))):
        raise InputError(
            f"{tree.root} has no desc-preproc_bold volumes, as after --level minimal or resampling. Run "
            "fMRIPrep with --level full and a volume space among its --output-spaces."
        )


def choose_series(
    series: Sequence[BidsFile], space: str | None, wanted: Entities
) -> tuple[str, list[BidsFile]]:
    """Return one space, and the series in it that share one cohort, resolution and echo."""
    series = _having(series, "desc", wanted.get("desc", "preproc"))
    spaces = preferred_spaces(series)
    if space is None:
        space, *others = preferred_spaces(_volumes(series) or series)
        if others and _rank(others[0]) == _rank(space):
            raise InputError(
                f"The images come in several spaces: {', '.join(spaces)}. Name one in [data] space."
            )
    elif space not in spaces:
        raise InputError(f'data.space: no series is in the space "{space}". {suggest(space, spaces)}')
    series = [file for file in series if file.entities.get("space", NO_SPACE) == space]
    series = [file for file in series if file.entities.get("part", "mag") == "mag"]
    for key in ("cohort", "res", "den", "seg", "echo"):
        values = labels(series, key)
        if key in wanted:
            series = _having(series, key, wanted[key])
        elif key == "echo" and "" in values:
            series = _having(series, key, "")  # the combined series
        elif len(values) > 1:
            options = " or ".join(f'{{ {key} = "{value}" }}' for value in values)
            raise InputError(f"The images in {space} differ in their {key}. Set [data] entities = {options}.")
    return space, one_of_each_pair(series)


def preferred_spaces(series: Sequence[BidsFile]) -> list[str]:
    """Return the spaces of some series: volumes before surfaces, and of each kind the templates first."""
    flat = {file.entities.get("space", NO_SPACE): file.ending in SURFACE_BOLD for file in series}
    return sorted(flat, key=lambda space: (flat[space], _rank(space), space))


def _volumes(series: Iterable[BidsFile]) -> list[BidsFile]:
    return [file for file in series if file.ending not in SURFACE_BOLD]


def _rank(space: str) -> int:
    return (space in OWN_SPACES) + (space == NO_SPACE)


def labels(files: Iterable[BidsFile], key: str) -> list[str]:
    """Return the values that an entity has, with "" for its absence."""
    return sorted({file.entities.get(key, "") for file in files}, key=natural)


def _having(files: Sequence[BidsFile], key: str, value: str) -> list[BidsFile]:
    found = [file for file in files if comparable(key, file.entities.get(key, "")) == comparable(key, value)]
    if not found:
        options = " or ".join(f'{{ {key} = "{label}" }}' for label in labels(files, key))
        raise InputError(f"No preprocessed series has {key}-{value}. Set [data] entities = {options}.")
    return found

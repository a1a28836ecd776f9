"""Nuisance regressors and censored volumes, from a run's confounds tables."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from trialwise.arrays import Floats, Ints
from trialwise.bids.confound_table import MOTION, ConfoundTable
from trialwise.bids.records import Scan
from trialwise.bids.text import read_json
from trialwise.errors import InputError, Note, located, suggest
from trialwise.expressions import parse

_EXPANSIONS = ("", "_derivative1", "_power2", "_derivative1_power2")
_STRATEGIES = {
    "motion": MOTION,
    "motion24": tuple(name + ending for name in MOTION for ending in _EXPANSIONS),
    "wm_csf": ("white_matter", "csf"),
    "non_steady": (),
    "scrub": (),
}
_STRATEGY_NAMES = (*_STRATEGIES, "compcor")
_COMPCOR = re.compile(r"compcor([1-9]\d{0,2})?")
_DEFAULT_COMPONENTS = 6
# The thresholds at which fMRIPrep itself marks a motion outlier.
SCRUB_LIMITS = {"framewise_displacement": 0.5, "std_dvars": 1.5}

_COMPONENT = re.compile(r"([atcw]_comp_cor|edge_comp)_\d+")
_COSINE = re.compile(r"cosine_?\d+")
_NON_STEADY = re.compile(r"non_steady_state_outlier_?\d+")
_OUTLIER = re.compile(r"(non_steady_state|motion)_outlier_?\d+")
# A run may have none of these, so a pattern for them may match nothing.
_OPTIONAL = ("cosine", "non_steady", "motion_outlier", "aroma")


@dataclass(frozen=True)
class Confounds:
    """What to put into one run's design besides the task."""

    regressors: pd.DataFrame
    """Volumes x confounds, finite and not centred."""
    spikes: Ints
    """Volumes, counted from 0 and each listed once, that get a regressor of their own."""
    cosines: Floats | None
    """Volumes x cosines. If not None, these are the drift, in place of any other high-pass filter."""
    notes: tuple[Note, ...]


def load_confounds(scan: Scan, names: Sequence[str] | None = None, censor: str | None = None) -> Confounds:
    """Return the confounds that `names` selects: column names, glob patterns and strategies.

    The strategies are motion, motion24, wm_csf, compcor (or compcor10, for ten components), scrub and
    non_steady. None means motion, if the run has a confounds table, and all its further regressors.
    Non-steady volumes become spikes unless `names` is empty, and so do those where `censor` is true.
    """
    run = scan.run
    if censor is None and not (run.confounds or run.regressors if names is None else names):
        return Confounds(pd.DataFrame(index=range(scan.n_volumes)), np.empty(0, dtype=np.int64), None, ())
    table = ConfoundTable(scan)
    if names is None:
        names = ["motion"] * bool(run.confounds) + table.further
    sidecar = table.path.with_suffix(".json")
    wants_masks = any("comp" in name for name in names)
    described = read_json(sidecar) if wants_masks and sidecar.exists() else {}
    with located(str(table.path)):
        chosen, messages = _choose(table, names, described)
        spikes = _spikes(table, names, chosen, censor)
        components = [name for name in chosen if _COMPONENT.fullmatch(name)]
        cosines = None
        # A table may have been cut down to a few columns. Without its cosines, the usual filter stays.
        drifts = list(filter(_COSINE.fullmatch, table.columns))
        if drifts and (components or any(map(_COSINE.fullmatch, chosen))):
            cosines = table.numbers(drifts).bfill().to_numpy()
        others = [name for name in chosen if not (_COSINE.fullmatch(name) or _OUTLIER.fullmatch(name))]
        regressors = table.numbers(others).bfill()
    if table.further and not set(table.further) & set(chosen):
        messages.append("None of the [data.files] regressors is used. Add their names to `confounds`.")
    if "scrub" in names and "std_dvars" not in table.columns:
        messages.append("The confounds have no std_dvars, so scrubbing goes by displacement alone.")
    notes = [Note(scan.run.name, message) for message in messages]
    if components or cosines is not None:
        drift = (
            f"{len(drifts)} cosines replace the high-pass filter"
            if drifts
            else "there are no cosines, so high_pass_s applies"
        )
        notes.append(Note(scan.run.name, f"{len(components)} CompCor components; {drift}.", attention=False))
    return Confounds(regressors, spikes, cosines, tuple(notes))


def read_confounds(scan: Scan, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Return columns of a scan's confounds table, by default all. Only the first row may hold NaN."""
    table = ConfoundTable(scan)
    with located(str(table.path)):
        return table.numbers(list(table.columns) if names is None else names)


def _choose(
    table: ConfoundTable, names: Sequence[str], described: Mapping[str, Any]
) -> tuple[list[str], list[str]]:
    """Return the columns that the names stand for, and anything to say about them."""
    chosen: list[str] = []
    messages = []
    for name in names:
        if name in _STRATEGIES:
            chosen += _STRATEGIES[name]
        elif match := _COMPCOR.fullmatch(name):
            wanted = int(match[1] or _DEFAULT_COMPONENTS)
            found = _combined_components(table, described)[:wanted]
            if len(found) < wanted:
                messages.append(f"Only {len(found)} of the {wanted} CompCor components asked for exist.")
            chosen += found
        elif name not in table.columns and set(name) & set("*?["):
            found = [column for column in table.columns if fnmatchcase(column, name)]
            if not found and not name.startswith(_OPTIONAL):
                raise InputError(
                    f'no confound matches "{name}". {suggest(name, table.columns)} '
                    "A further table is named in [data.files] regressors."
                )
            chosen += found
        elif name in table.columns or not difflib.get_close_matches(name, _STRATEGY_NAMES, cutoff=0.8):
            chosen.append(name)
        else:
            raise InputError(f'there is no confound "{name}". {suggest(name, _STRATEGY_NAMES)}')
    return list(dict.fromkeys(chosen)), messages


def _combined_components(table: ConfoundTable, described: Mapping[str, Any]) -> list[str]:
    """Return the anatomical components of the combined mask, largest first."""
    names = sorted(
        (name for name in table.columns if re.fullmatch(r"a_comp_cor_\d+", name)),
        key=lambda name: int(name.rpartition("_")[2]),
    )
    if described:
        entries = {name: entry for name, entry in described.items() if isinstance(entry, dict)}
        combined = {name for name, entry in entries.items() if entry.get("Mask") == "combined"}
        names = [name for name in names if name in combined and entries[name].get("Retained", True)]
    elif len(names) > _DEFAULT_COMPONENTS and "c_comp_cor_00" not in table.columns:
        # Before 1.4 there were six, all from one mask; from 21.0 the other masks have names of their own.
        raise InputError(
            "its JSON sidecar is missing, so the mask of each CompCor component is unknown. "
            "Restore the sidecar, or name the columns."
        )
    if not names:
        raise InputError(
            'it has no CompCor components from the combined mask. Use "wm_csf", or name columns.'
        )
    return names


def _spikes(table: ConfoundTable, names: Sequence[str], chosen: Sequence[str], censor: str | None) -> Ints:
    markers = [name for name in table.columns if names and _NON_STEADY.fullmatch(name)]
    markers += [name for name in chosen if _OUTLIER.fullmatch(name)]
    marked = (table.numbers(markers).to_numpy() > 0).any(axis=1)
    if "scrub" in names:
        measures = table.numbers(["framewise_displacement"] + ["std_dvars"] * ("std_dvars" in table.columns))
        limits = [SCRUB_LIMITS[name] for name in measures.columns]
        marked = marked | (measures.to_numpy() > limits).any(axis=1)
    if censor is not None:
        with located("censor"):
            rule = parse(censor)
            marked = marked | rule.select(table.numbers(sorted(rule.names)))
    if np.all(marked):
        raise InputError("every volume is censored. Loosen the rule, or put the run in [exclude] runs.")
    return np.flatnonzero(marked)

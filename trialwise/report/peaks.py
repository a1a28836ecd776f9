"""What the tests and peaks mean to a reader: their names, and which p value leads."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.columns import COLUMNS
from trialwise.outputs.tables import Row, groups, rows
from trialwise.report.page import TARGET
from trialwise.report.wording import LEVEL, shown

TEST = ["glm", "contrast", "test"]
BRAIN, MEAN = "brain", "mean"
_BRAIN_PEAKS, _REGION_PEAKS = 8, 2
Value = TypeVar("Value")


def kept(read: Callable[[Results], Value]) -> Callable[[Results], Value]:
    """Work something out once for each `Results`, which keeps it as it does its own properties."""

    def once(results: Results) -> Any:
        if read.__name__ not in vars(results):
            vars(results)[read.__name__] = read(results)
        return vars(results)[read.__name__]

    return once


def map_key(test: Row) -> str:
    return "/".join(test[column] for column in TEST)


def title_of(test: Row) -> str:
    """Name a test. The one-sample test that every contrast gets goes without saying."""
    if person := test.get("participant_id"):
        return f"{person}, {test['glm']}: {test['contrast']}"
    return f"{test['glm']}: {test['contrast']}" + ("" if test["test"] == MEAN else f", test {test['test']}")


def peaks_of(results: Results, test: Row) -> pd.DataFrame:
    return _by_test(results).get(map_key(test), read_peaks(results)[:0])


@kept
def _by_test(results: Results) -> dict[str, pd.DataFrame]:
    return {map_key(test): own for test, own in groups(read_peaks(results), *TEST)}


def volume_name(volume: str) -> str:
    """Not "whole brain": the images may cover only a part of it."""
    return "whole map" if volume == BRAIN else volume


def best_first(peaks: pd.DataFrame) -> pd.DataFrame:
    """Sort peaks by their corrected p, and equals by their height."""
    return peaks.sort_values(["p_peak", "height"], ascending=[True, False], kind="stable")


@kept
def is_personal(results: Results) -> bool:
    """Whether no map was tested over people, so that people's own tables take the group's place."""
    maps = results.table_or_empty("group/tests.tsv").get("map_z", pd.Series())
    return bool(maps.isna().all()) and not results.per_person("tests").empty


def _read(results: Results, kind: str) -> pd.DataFrame:
    path = f"group/{kind}.tsv"
    if not is_personal(results):
        return results.table_or_empty(path).reindex(columns=COLUMNS[path])
    own = results.per_person(kind).reindex(columns=[*COLUMNS[path], "participant_id"])
    return own.assign(test=own["participant_id"])


@kept
def read_tests(results: Results) -> pd.DataFrame:
    """Read the group's tests.tsv, or people's own with the same columns and their name as the `test`."""
    tests = _read(results, "tests").assign(searched=lambda table: table["volume"].map(volume_name))
    if tests["defined_by"].notna().any():
        return tests
    # Release 0.1.0 lacks these two columns, and recorded both facts in the names that it gave.
    named, stems = results.settings["group"]["tests"], [name.partition(".")[0] for name in tests["test"]]
    conjoins = [
        stem in named and ("conjunction" in named[stem] or name == f"{stem}.conjunction")
        for stem, name in zip(stems, tests["test"], strict=True)
    ]
    return tests.assign(defined_by=stems, is_conjunction=np.array(conjoins, dtype=bool))


@kept
def read_peaks(results: Results) -> pd.DataFrame:
    """Add the leading p values to peaks.tsv: those over the family, by permutation or else by random fields.

    A random-field cluster p that comes with a caution does not lead. One person's tables, and folders of
    0.1.0, have no families.
    """
    peaks, search = _read(results, "peaks"), [*TEST, "volume"]
    if peaks.empty:
        return peaks.assign(p_peak=1.0, p_cluster=1.0, height=0.0, survives=False)
    cautions = read_tests(results)[[*search, "cautions"]]
    is_sound = peaks[search].merge(cautions, how="left", validate="many_to_one")["cautions"].isna()
    permuted = peaks["p_peak_perm"].notna()
    cluster = peaks["p_cluster_family"].fillna(peaks["p_cluster_perm"]).fillna(peaks["p_cluster_rft"])
    places = [(row, [round(row[f"{axis}_mm"], 1) + 0.0 for axis in "xyz"]) for row in rows(peaks)]
    targets = ({"to": "viewer", "key": map_key(row), "region": row["volume"], "mm": mm} for row, mm in places)
    peaks = peaks.assign(
        p_peak=peaks["p_family"].fillna(peaks["p_peak_perm"]).fillna(peaks["p_peak_rft"]),
        p_cluster=cluster.where(permuted | is_sound),
        method=np.where(permuted, "permutation", "random fields"),
        height=peaks["z"].abs(),
        searched=peaks["volume"].map(volume_name),
        mm=pd.Series([mm for _, mm in places]),
        peak=[", ".join(map(shown, mm)) for _, mm in places],
        **{TARGET: list(map(json.dumps, targets))},
    )
    # Worth listing are each volume's highest peaks, those that survive, and the top of a cluster that does.
    rank = peaks.groupby(search)["height"].rank(method="first", ascending=False)
    is_high = rank <= np.where(peaks["volume"] == BRAIN, _BRAIN_PEAKS, _REGION_PEAKS)
    leads_cluster = ~peaks.duplicated([*search, "cluster"]) & (peaks["p_cluster"] < LEVEL)
    survives = (peaks["p_peak"] < LEVEL) | (peaks["p_cluster"] < LEVEL)
    return peaks.assign(survives=survives, is_listed=is_high | (peaks["p_peak"] < LEVEL) | leads_cluster)

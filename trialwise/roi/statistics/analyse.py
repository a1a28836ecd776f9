"""Checks and runs a set of named tests, of which some may use the lines that others fit, into tables."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import asdict, dataclass, replace
from functools import partial
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from trialwise.errors import Faults, InputError, Note, in_order_of_use, located
from trialwise.roi.statistics.methods import apply_test
from trialwise.roi.statistics.origins import Caveat, Origins, find_caveats
from trialwise.roi.statistics.request import StatisticsRequest
from trialwise.roi.statistics.results import Result, holm
from trialwise.roi.statistics.samples import CompleteCases, draw_samples, fit_sample_lines, line_weights
from trialwise.roi.statistics.unshrinking import Refit, unshrink

Requests = Mapping[str, StatisticsRequest]


@dataclass(frozen=True, eq=False)
class StatisticsTables:
    """A row for each result, a row for each value that a test used, and the notes."""

    results: pd.DataFrame
    values: pd.DataFrame
    notes: list[Note]


def analyse_values(
    tests: Requests, people: pd.DataFrame, origins: Origins, seed: int = 0, refit: Refit | None = None
) -> StatisticsTables:
    """Run every test on the columns of `people`, which is indexed by participant_id."""
    adjust = partial(unshrink, origins=origins, refit=refit) if refit else None
    samples, skipped = checked_samples(tests, people, adjust), _depending_on(origins.lacking_images, tests)
    results: list[dict[str, Any]] = []
    values: list[dict[str, Any]] = []
    notes = []
    for name, request in tests.items():
        if name in skipped:
            notes.append(Note(f"statistics.{name}", "Left out: it needs images.", attention=False))
            continue
        for sample in samples[name]:
            found, said = _attempt(name, request, sample, seed, origins)
            caveats = list(find_caveats(request, sample, origins, tests))
            results += (_result_row(name, request, sample, result, caveats) for result in found)
            values += _value_rows(name, request, sample)
            notes += said
        # Pairs of levels are a family of their own.
        family = [row for row in results if row["name"] == name and isnan(row["p_holm"]) and row["p"] >= 0]
        for row, p in zip(family, holm([row["p"] for row in family]), strict=True):
            row["p_family"] = p
    tested, used = (pd.DataFrame(rows).replace("", None) for rows in (results, values))
    return StatisticsTables(tested, used, notes)


def _attempt(
    name: str, request: StatisticsRequest, sample: CompleteCases, seed: int, origins: Origins
) -> tuple[list[Result], list[Note]]:
    """A sample that cannot support its test gets a row that says why, and the other tests go on."""
    place = ", ".join(filter(None, (f"statistics.{name}", sample.subset, sample.values.columns[0])))
    try:
        results = apply_test(request, sample, seed, origins.variances)
    except InputError as error:
        reason = f"Not tested: {error}"
        return [Result("not tested", len(sample.values), caveat=reason)], [Note(place, reason)]
    left_out = Note(place, f"People left out for a missing value: {sample.n_missing}.", attention=False)
    return results, [left_out] if sample.n_missing else []


def _in_order(tests: Requests) -> list[str]:
    """Put each line before the tests that use it."""
    makers = {column: name for name, test in tests.items() for column in test.line_columns(name).values()}
    uses = {name: sorted(makers[used] for used in test.names & makers.keys()) for name, test in tests.items()}
    return in_order_of_use("statistics", uses)


def _depending_on(columns: Set[str], tests: Requests) -> set[str]:
    unavailable, dependent = set(columns), set()
    for name in _in_order(tests):
        if tests[name].names & unavailable:
            dependent.add(name)
            unavailable.update(tests[name].line_columns(name).values())
    return dependent


def checked_samples(
    tests: Requests,
    people: pd.DataFrame,
    adjust: Callable[[StatisticsRequest, CompleteCases], CompleteCases] | None = None,
) -> dict[str, list[CompleteCases]]:
    """Raise every fault of names, types and weights. A value that is not known yet may be a column of NaN."""
    people = people.assign(participant_id=people.index)
    samples, faults = {}, Faults()
    for name in _in_order(tests):
        request, made = tests[name], tests[name].line_columns(name)
        with faults.gather(f"statistics.{name}"):
            if taken := [column for column in made.values() if column in people]:
                raise InputError(f'"{taken[0]}" already names a value. Rename this line.')
            # If this line has a fault, the tests that use it still find its columns.
            people = pd.concat([people, pd.DataFrame(np.nan, people.index, list(made.values()))], axis=1)
            samples[name] = [
                adjust(request, each) if adjust else each for each in draw_samples(request, people)
            ]
            if made:
                with located("weights"):
                    lines = pd.concat(fit_sample_lines(request, sample) for sample in samples[name])
                people[list(made.values())] = lines[list(made)].reindex(people.index).to_numpy()
    faults.raise_any()
    return samples


def _key(name: str, request: StatisticsRequest, sample: CompleteCases) -> dict[str, str]:
    value, against = (", ".join(part.columns) for part in (sample.values, sample.against))
    return {"name": name, "test": request.test, "subset": sample.subset, "value": value, "against": against}


def _result_row(
    name: str, request: StatisticsRequest, sample: CompleteCases, result: Result, caveats: Collection[Caveat]
) -> dict[str, Any]:
    if any(each.withholds_p for each in caveats):
        result = replace(result, p=nan, p_holm=nan, ci_low=nan, ci_high=nan, sem=nan)
    caveat = " ".join(filter(None, (result.caveat, *(each.text for each in caveats))))
    extra = {"caveat": caveat, "tail": request.tail, "n_missing": sample.n_missing, "label": request.label}
    return _key(name, request, sample) | asdict(result) | extra | {"unshrunk": sample.unshrunk}


def _value_rows(name: str, request: StatisticsRequest, sample: CompleteCases) -> Iterator[dict[str, Any]]:
    """Yield a row per person and value. `y` is the tested value, and `x` its partner or its weight."""
    groups = [", ".join(map(str, row)) for row in sample.by.astype(object).to_numpy()]
    key = _key(name, request, sample)
    for condition, xs, ys in _columns(request, sample):
        for person, group, x, y in zip(sample.values.index, groups, xs, ys, strict=True):
            yield key | {"participant_id": person, "group": group, "condition": condition, "x": x, "y": y}


def _columns(request: StatisticsRequest, sample: CompleteCases) -> Iterator[tuple[str, Any, Any]]:
    nothing, first = [None] * len(sample.values), sample.values.iloc[:, 0]
    if request.within:
        for text, cell in zip(request.values, itertools.product(*request.within.values()), strict=True):
            condition = ", ".join(
                f"{factor} = {level}" for factor, level in zip(request.within, cell, strict=True)
            )
            yield condition, nothing, sample.values[text]
    elif request.weights:
        for text, weight in zip(request.values, line_weights(request), strict=True):
            yield text, [weight] * len(first), sample.values[text]
        for part, column in fit_sample_lines(request, sample).items():
            yield str(part), nothing, column
    elif request.against:
        for other, column in sample.against.items():
            yield str(other) if request.test == "regression" else "", column, first
    elif request.test == "chi_squared":
        yield from ((f"{level}", nothing, (first == level).astype(int)) for level in sorted(first.unique()))
    else:
        yield "", nothing, first

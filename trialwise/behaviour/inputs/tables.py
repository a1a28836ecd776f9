"""Evaluates a fit's expressions over one person's trials."""

import re
from typing import Any

import numpy as np
import pandas as pd

from trialwise.behaviour.inputs.task import labels
from trialwise.behaviour.plan import Plan, taken_inputs
from trialwise.errors import InputError, located
from trialwise.expressions import parse


def _evaluate(key: str, text: str, person: str, trials: pd.DataFrame) -> pd.Series:
    with located(f"{key}, {person}"):
        return parse(text).evaluate(trials)


def input_table(plan: Plan, person: str, trials: pd.DataFrame) -> pd.DataFrame:
    """Evaluate the inputs over all rows, and keep the rows that are trials."""
    table: dict[str, Any] = {}
    for name, texts in plan.inputs.items():
        place = plan.place_of(f"inputs.{name}")
        if isinstance(texts, str):
            column = _evaluate(place, texts, person, trials)
            table[name] = (
                pd.Series(map(_listed, labels(column)), trials.index, object) if name == "offered" else column
            )
        elif not texts or name in set(taken_inputs(plan.kind)) - {"offered", *plan.kind.listed}:
            raise InputError(f"{place}: this input has one value per trial. Give one expression, not a list.")
        else:
            columns = [_evaluate(place, text, person, trials) for text in texts]
            table[name] = pd.Series(zip(*columns, strict=True), trials.index, object)
    if plan.by:
        keys = [labels(_evaluate(f"{plan.place}.by", text, person, trials)) for text in plan.by]
        table["by"] = [None if None in row else ".".join(row) for row in zip(*keys, strict=True)]
    if plan.scored:
        with located(f"{plan.place_of('scored')}, {person}"):
            table["scored"] = parse(plan.scored).select(trials)
    if plan.held_out:
        folds = "run_id" if plan.held_out == "run" else plan.held_out
        table["fold"] = _evaluate("behaviour.held_out", folds, person, trials)
    with located(f"{plan.place_of('trials')}, {person}"):
        chosen = parse(plan.trials).select(trials) if plan.trials else slice(None)
    if plan.reset != "never":
        blocks = "run_id" if plan.reset == "run" else plan.reset
        marks = _evaluate(plan.place_of("reset"), blocks, person, trials)
        # A row that is no trial may mark a change too, and a missing mark is no change.
        table["block"] = np.diff(pd.factorize(marks.ffill().bfill())[0], prepend=-2).astype(bool).cumsum()
    return pd.DataFrame(table, trials.index)[chosen]


def _listed(text: str | None) -> tuple[str, ...]:
    """Read the options on offer from one cell: "left, right", or "AB" for options of one character."""
    return tuple(re.split(r"\s*,\s*", text.strip()) if "," in text else text) if text else ()

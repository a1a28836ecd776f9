"""One person's trials, as the arrays that a model runs through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trialwise.arrays import Bools, Floats, Ints
from trialwise.behaviour.inputs.task import label, labels, numbers
from trialwise.behaviour.models.base import Model
from trialwise.behaviour.models.learner import running
from trialwise.behaviour.responses import YES_NO
from trialwise.errors import InputError, located

MAX_TRIALS = 20_000


@dataclass(frozen=True, eq=False)
class History:
    """Trials sorted into episodes: stretches of one context, within which learning carries on."""

    rows: Ints
    """Each trial's position in the table."""
    episodes: Ints
    scored: Bools
    """Whether the trial has a response that is fitted."""
    inputs: Mapping[str, Any]
    """Arrays of shape (trials,) or (trials, options), with options and states as positions."""
    skipped: Bools
    """Whether one of several choices is missing, so that the trial teaches nothing and has no variables."""

    @property
    def starts(self) -> Bools:
        return np.asarray(np.diff(self.episodes, prepend=-1) != 0)

    def subset(self, keep: Bools | Ints | slice) -> "History":
        inputs = {name: values[keep] for name, values in self.inputs.items()}
        return History(self.rows[keep], self.episodes[keep], self.scored[keep], inputs, self.skipped[keep])

    def counted(self, model: Model, name: str) -> Bools:
        """Whether one of the responses enters the likelihood on each trial."""
        return self.scored & _is_free(model, self.inputs, name)


def _is_free(model: Model, inputs: Mapping[str, Any], name: str) -> Bools:
    """Whether a response was recorded whole, and could have been another."""
    kind = model.distributions[name]
    free: Bools = ~np.isnan(inputs[name]) if kind.options is None else inputs[name] >= 0
    if name in model.choices[:1]:
        free &= inputs["offered"].sum(axis=1) > 1
    for time in kind.times:
        free &= ~np.isnan(inputs[time])
    return free


def chance_nll(model: Model, history: History) -> float:
    """Score the responses without a model: choices as random, numbers as scattered around their mean."""
    total, sigma = 0.0, model.response_parameters().get("sigma")
    for name, kind in model.distributions.items():
        if (counted := history.counted(model, name)).any():
            values = [history.inputs[key][counted] for key in (name, *kind.times)]
            n_options = np.full(counted.sum(), len(model.task.options_of(name)))
            if name in model.choices[:1]:
                n_options = history.inputs["offered"][counted].sum(axis=1)
            total += kind.chance_nll(values, n_options, sigma.low if sigma else 1e-9)
    return total


def build_history(model: Model, table: pd.DataFrame, learn_without_response: bool = False) -> History:
    """Check and encode one person's table of inputs. Missed trials are left out unless they teach."""
    if model.observes is False and learn_without_response:
        raise InputError(
            "this model cannot learn without a choice. Remove `learn_without_response`; a model of your own "
            "that can says `observes = True`."
        )
    taken = (*model.response_inputs, *model.cues, *model.feedback)
    if lacking := [name for name in taken if name not in (*table, *model.optional)]:
        raise InputError(f"the model needs the input {' and '.join(lacking)}. Add it to `inputs`.")
    keys = [name for name in ("context", "block") if name in table]
    cues = [*keys, *["by"] * bool(model.varying), *(cue for cue in model.cues if cue not in model.optional)]
    observes = bool(model.observes or learn_without_response or not model.responses)
    keep = np.any([np.zeros(len(table)), *(pd.notna(table[name].array) for name in model.responses)], axis=0)
    if observes and model.feedback:
        keep = keep | pd.notna(table[model.feedback[0]].array)
    elif not model.responses:
        keep = table[cues].notna().all(axis=1).to_numpy()
    rows, table = np.flatnonzero(keep), table if keep.all() else table[keep]
    if len(rows) > MAX_TRIALS:
        raise InputError(
            f"there are {len(rows)} trials, and the limit is {MAX_TRIALS} per person. "
            "Is participant_id right, and does `trials` select one row per trial?"
        )
    for name in cues:
        if (missing := pd.isna(table[name].array)).any():
            raise InputError(
                f"the input {name} is missing on trial {rows[missing][0] + 1}, which counts or teaches. "
                "Fill it in, or leave such rows out with `trials`."
            )
    inputs: dict[str, Any] = {
        name: _choice(model, name, table[name]) if name in model.choices else numbers(table[name])
        for name in model.response_inputs
    }
    if model.choices:
        inputs["offered"] = _offered(model, table, inputs[model.choices[0]])
    for name in (*model.cues, *model.feedback):
        if name in table:
            inputs[name] = _encode(model, name, table, inputs)
    if model.varying:
        inputs["by"] = positions(labels(table["by"]), model.task.levels, "levels")
    wanted = table["scored"].to_numpy(dtype=bool) if "scored" in table else np.ones(len(rows), dtype=bool)
    scored, skipped = np.zeros((2, len(rows)), dtype=bool)
    for name, kind in model.distributions.items():
        scored |= (counted := wanted & _is_free(model, inputs, name))
        if counted.any():
            with located(kind.times[0] if kind.times else name):
                kind.check(*(inputs[key][counted] for key in (name, *kind.times)))
    for name in () if observes else model.choices:
        skipped |= inputs[name] < 0
    episodes = np.zeros(len(rows), dtype=int)
    for name in keys:
        episodes = pd.factorize(episodes * len(rows) + pd.factorize(table[name].array)[0])[0]
    history = History(rows, episodes, scored, inputs, skipped).subset(np.argsort(episodes, kind="stable"))
    with running(type(model)):
        model.check(inputs)
        return replace(history, inputs={**history.inputs, **model.derive(history.inputs, history.starts)})


def positions(names: Sequence[str | None], known: Sequence[str], what: str) -> Ints:
    """Return where each label stands among the `known` ones, and -1 for None."""
    places = {None: -1} | {name: place for place, name in enumerate(known)}
    if unknown := [name for name in dict.fromkeys(names) if name not in places]:
        raise InputError(
            f'"{unknown[0]}" is not among the {what} ({", ".join(known)}). '
            "List it in [data] missing if it marks a missed trial, or else add it to them."
        )
    return np.array([places[name] for name in names], dtype=int)


def _shown(model: Model, cell: Sequence[Any]) -> Ints:
    names = [label(option) if pd.notna(option) else None for option in cell]
    return positions(names, model.task.options, "options")


def _choice(model: Model, name: str, column: pd.Series) -> Ints:
    names = labels(column)
    odd = min(filter(None, set(names) - {*YES_NO}), default="")
    if odd and model.distributions[name].options == YES_NO:
        raise InputError(
            f'{name} must be true or 1, or false or 0, but holds "{odd}". Write it as a comparison, such as '
            f"\"key == 'left'\". If it marks a missed trial, set [data] missing = {{ COLUMN = [{odd}] }}."
        )
    return positions(names, model.task.options_of(name), "options")


def _offered(model: Model, table: pd.DataFrame, choice: Ints) -> Bools:
    task = model.task
    offered = np.ones((len(table), len(task.options)), dtype=bool)
    if "offered" in table or task.offered:
        cells = (
            table["offered"]
            if "offered" in table
            else [task.offered.get(key or "", task.options) for key in labels(table["context"])]
        )
        offered[:] = False
        for row, cell in enumerate(cells):
            places = _shown(model, cell)
            offered[row, places[places >= 0]] = True
            if choice[row] >= 0 and not offered[row, choice[row]]:
                raise InputError(
                    f'the choice "{task.options[choice[row]]}" is not among the options on offer on its '
                    f"trial ({', '.join(map(label, cell))}). Give choice and offered in the same labels."
                )
    return offered


def _encode(model: Model, name: str, table: pd.DataFrame, inputs: Mapping[str, Any]) -> Floats | Ints:
    column = table[name]
    if name in model.states:
        return positions(labels(column), model.task.states, "states")
    if name in model.listed and len(column) and isinstance(column.iloc[0], tuple):
        return _per_option(model, name, table)
    values = numbers(column)
    if name == "forgone" and model.choices and (inputs["offered"].sum(axis=1) > 2)[~np.isnan(values)].any():
        raise InputError(
            "one forgone outcome cannot serve more than two options on offer. "
            "Give forgone as a list, in the order of `offered` or else of the options."
        )
    return values


def _per_option(model: Model, name: str, table: pd.DataFrame) -> Floats:
    """Spread a tuple per trial, in the order in which the options were shown, over all options."""
    values = np.full((len(table), len(model.task.options)), np.nan)
    shown = table.get("offered", [model.task.options] * len(table))
    listed = np.split(numbers(table[name].explode()), np.cumsum(table[name].map(len).to_numpy())[:-1])
    for row, (cell, own) in enumerate(zip(shown, listed, strict=True)):
        if len(cell) != len(own):
            raise InputError(
                f"the input {name} lists {len(own)} values for {len(cell)} options. "
                "Give one for each, in the order of `offered` or else of the options."
            )
        places = _shown(model, cell)
        values[row, places[places >= 0]] = own[places >= 0]
    return values

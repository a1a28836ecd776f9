"""Reads a model's inputs from tables, and works out what task they come from.

A table has one row per trial, in order, and a column per input. `context` and `block` are optional:
learning is kept apart for each combination of them. A cell of `offered` holds a tuple of options, and
`by` holds the level for parameters that vary, and `scored` whether a trial's responses are fitted.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trialwise.arrays import Floats
from trialwise.behaviour.inputs.scale import ordinary_values, scale_of, with_neutral_start
from trialwise.behaviour.models.base import Model, Task
from trialwise.errors import InputError
from trialwise.levels import spell_level

MAX_OPTIONS = 200
MAX_STATES = 1000
# So many first estimates, this share of the scale away from a start, show that people begin elsewhere.
_FEWEST_FIRST, _FAR = 5, 0.1


def label(value: object) -> str:
    """Name an option, state or level, so that 1, 1.0 and true are one and the same.

    >>> label(1.0), label(True), label(0.25), label("A")
    ('1', '1', '0.25', 'A')
    """
    return spell_level(value, digits=15, truth=("0", "1"))


def labels(column: pd.Series) -> list[str | None]:
    """Label each cell; a missing one gives None."""
    codes, distinct = pd.factorize(column.array)
    return list(np.array([*map(label, distinct), None], dtype=object)[codes])


def in_order(names: Iterable[str | None]) -> tuple[str, ...]:
    """Return the distinct labels, numbers by size and then text."""
    distinct = sorted({name for name in names if name is not None})
    sizes = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce")
    return tuple(distinct[index] for index in np.argsort(sizes.to_numpy(dtype=float), kind="stable"))


def numbers(column: pd.Series) -> Floats:
    """Return an input as numbers, with NaN where it is missing."""
    parsed = column if column.dtype == float else pd.to_numeric(column, errors="coerce")
    values = parsed.to_numpy(dtype=float, na_value=np.nan)
    if (wrong := ~np.isfinite(values) & pd.notna(column.array)).any():
        raise InputError(
            f'the input {column.name} must be a number, but holds "{column[wrong].iloc[0]}". '
            "List that value in [data] missing, or turn it into a number with where()."
        )
    return values


def describe_task(
    kind: type[Model],
    tables: Sequence[pd.DataFrame],
    options: Sequence[object] | None = None,
    scale: tuple[float, float] | None = None,
) -> Task:
    """Find the scale, options and states in everyone's tables, unless they are given."""
    trials = pd.concat(tables, ignore_index=True)
    states = in_order(name for column in kind.states if column in trials for name in labels(trials[column]))
    refuse_many("states", states, MAX_STATES)
    shown = [label(option) for cell in trials.get("offered", ()) for option in cell if pd.notna(option)]
    found = {}
    for name in kind.choices:
        first = name == kind.choices[0]
        stated = kind.distributions[name].options or (options if first else None)
        found[name] = _options(
            name, stated or in_order([*labels(trials[name].drop_duplicates()), *shown * first])
        )
    task = Task(scale) if scale else _find_scale(kind, [answered(kind, table) for table in tables])
    sized = {
        name: abs(numbers(answered(kind, trials)[name].explode())) for name in kind.sized if name in trials
    }
    sizes = {name: float(np.median(own[own > 0])) for name, own in sized.items() if (own > 0).any()}
    task = replace(task, states=states, sizes=sizes)
    if not found:
        return task
    by_context = "context" in trials and "offered" not in trials
    offered = (
        _options_by_context(labels(trials["context"]), labels(trials[kind.choices[0]])) if by_context else {}
    )
    return replace(task, options=found.pop(kind.choices[0]), later_options=found, offered=offered)


def answered(kind: type[Model], table: pd.DataFrame) -> pd.DataFrame:
    """Keep the trials that have a response or, if the model has none, an outcome or else a cue."""
    names = list(kind.responses or kind.feedback[:1] or kind.cues[:1])
    kept = np.any([pd.notna(table[name].array) for name in names], axis=0)
    return table if not names or kept.all() else table[kept]


def _options(name: str, given: Sequence[object]) -> tuple[str, ...]:
    known = tuple(dict.fromkeys(map(label, given)))
    refuse_many("options", known, MAX_OPTIONS)
    if len(known) < 2:
        raise InputError(
            f"a choice needs two options or more, but there are only: {', '.join(known) or 'none'}. "
            f"Check the input {name}, or list them all in `options`."
        )
    return known


def refuse_many(what: str, found: Sequence[str], limit: int) -> None:
    if len(found) > limit:
        raise InputError(
            f"there are {len(found)} {what}, and the limit is {limit}. Is this the right column?"
        )


def _find_scale(kind: type[Model], tables: Sequence[pd.DataFrame]) -> Task:
    """`tables` hold no missed trials, since what stands in the outcome's column there is often a code."""
    outcomes = [*kind.feedback[:1], *kind.on_scale]
    names = [name for name in outcomes or kind.cues if name in tables[0] and name not in kind.states]
    if not names:
        return Task()

    def values_in(table: pd.DataFrame) -> Floats:
        values: Floats = np.concatenate([numbers(table[name].explode()) for name in names])
        return values[~np.isnan(values)]

    values = ordinary_values(people := [values_in(table) for table in tables])
    if not values.size or values.min() == values.max():
        if not outcomes:
            return Task(from_cues=True)
        raise InputError(f"{' and '.join(names)} never varies. Check that input, or state its `scale`.")
    task = Task(scale_of(values), from_cues=not outcomes)
    if kind.on_scale:
        return replace(
            task,
            start=other_start(pd.concat(dict(enumerate(tables))), kind.on_scale[0], task.middle, task.span),
        )
    if not (kind.choices and kind.feedback):
        return task
    by_context = pd.concat(tables).groupby("context", sort=False) if "context" in tables[0] else ()
    # The stakes may differ between contexts, or between groups of people.
    distinct = np.unique(values)
    for parts in ([values_in(rows) for _, rows in by_context], people):
        task = with_neutral_start(task, values, [own[np.isin(own, distinct)] for own in parts])
    return task


def other_start(pooled: pd.DataFrame, response: str, start: float, span: float) -> float | None:
    """Return the median first estimate, if people (the index's first level) clearly begin elsewhere."""
    keys = [pooled[name] for name in ("context", "block") if name in pooled]
    first = pooled.groupby([pooled.index.get_level_values(0), *keys]).head(1)
    if len(stated := numbers(first[response].dropna())) < _FEWEST_FIRST:
        return None
    low, median, high = np.quantile(stated, [0.25, 0.5, 0.75])
    return None if low <= start <= high or abs(median - start) <= _FAR * span else float(median)


def _options_by_context(
    contexts: Sequence[str | None], chosen: Sequence[str | None]
) -> dict[str, tuple[str, ...]]:
    """Where contexts fall into groups that share no option, each offers only its group's options."""
    seen: dict[str, set[str]] = {}
    for context, option in zip(contexts, chosen, strict=True):
        if context is not None and option is not None:
            seen.setdefault(context, set()).add(option)
    groups: list[set[str]] = []
    for options in seen.values():
        joined = options.union(*(group for group in groups if group & options))
        groups = [group for group in groups if not group & options] + [joined]
    if len(groups) < 2 or min(map(len, groups)) < 2:
        return {}
    return {name: in_order(next(group for group in groups if group & seen[name])) for name in in_order(seen)}


def question_offers(task: Task, tables: Mapping[str, pd.DataFrame], stated: bool) -> list[str]:
    """Say where options count as on offer that perhaps were not. Unless `stated`, refuse a plain case."""
    trials = pd.concat(tables, names=["person", "row"]).dropna(subset="choice")
    if "offered" in trials:
        return []
    chosen = pd.Series(labels(trials["choice"]), trials.index, object)
    contexts = np.array(labels(trials["context"]), dtype=str) if "context" in trials else None
    for context, own in [("", chosen)] if contexts is None else chosen.groupby(contexts):
        n = len(task.offered.get(str(context), ())) or chosen.nunique()
        if (most := (counts := own.groupby("person").nunique()).max()) < n:
            place = f' in the context "{context}"' if context else ""
            doubt = (
                f"Nobody chose more than {most} of the {n} options{place}, yet all count as on offer on "
                "every trial. If they differ between people or trials, give the input `offered`."
            )
            if 1 < most <= n / 2 and len(counts) > 1 and not stated:
                raise InputError(f"behaviour.inputs.choice: {doubt} If not, list them in `options`.")
            return [doubt]
    return []

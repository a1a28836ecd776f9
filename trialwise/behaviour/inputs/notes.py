"""What was assumed about the task, and where a model's first value does not suit the data."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from trialwise.arrays import Trials
from trialwise.behaviour.inputs.scale import crowded_side, is_stray
from trialwise.behaviour.inputs.task import answered, numbers, other_start, question_offers
from trialwise.behaviour.models.base import Model
from trialwise.behaviour.plan import Plan
from trialwise.errors import InputError, Note, first_few

# A time below this share of a person's first decile caps the non-decision time, and is hardly a decision.
_HASTY = 0.4
_SET_START = 'That biases the fit. Set initial_value in `fixed`, or fit it with free = ["initial_value"].'


def input_notes(
    plan: Plan, model: Model, tables: Mapping[str, pd.DataFrame], trials: Trials, unused: Iterable[str]
) -> Iterator[Note]:
    """Yield notes on one fit, given each person's inputs and whole trial table, and what no fit takes."""
    pooled = pd.concat(tables, names=["participant", "row"])
    if "choice" in model.choices[:1]:
        for doubt in question_offers(model.task, tables, plan.options is not None):
            yield Note("behaviour.inputs.choice", doubt)
    for name in sorted(unused):
        yield Note("behaviour.inputs", f'None of these models uses "{name}".')
    if model.task.offered:
        sets = "; ".join(dict.fromkeys(", ".join(options) for options in model.task.offered.values()))
        yield _told(f"Each context offers only the options chosen in it: {sets}.")
    yield from _scale_notes(plan, model, pooled)
    for name in (time for kind in model.distributions.values() for time in kind.times):
        times = pd.Series(numbers(pooled[name]), pooled.index).where(
            pooled.get("scored", pooled[name].notna())
        )
        people = times.groupby("participant")
        if hasty := list(people.min().index[people.min() < _HASTY * people.quantile(0.1)]):
            yield Note(
                f"behaviour.inputs.{name}",
                f"The fastest response of {first_few(hasty, 5)} lies far below the others, which biases "
                'every parameter. Leave out anticipations, as in scored = "rt > 0.2".',
            )
    has_runs = any(table["run_id"].nunique() > 1 for table in trials.values())
    if plan.reset == "never" and model.feedback and has_runs:
        yield _told('Learning carries on from run to run. To restart it, set reset = "run".')
    if plan.reset != "never" and all(table["block"].nunique() < 2 for table in tables.values()):
        yield Note("behaviour.reset", f'"{plan.reset}" never changes within a person, so nothing is reset.')
    missed = pooled[list(model.responses)].isna().any(axis=1)
    if missed.any():
        teach = "learn from their outcomes" if plan.learn_without_response or model.observes else "skip them"
        yield _told(f"{missed.sum()} of {len(pooled)} trials have no response; models {teach}.")
    if model.responses and model.feedback and (silent := (~missed & pooled[model.feedback[0]].isna()).sum()):
        yield _told(f"{silent} trials have a response but no {model.feedback[0]}, and so teach nothing.")


def _told(message: str) -> Note:
    return Note("behaviour", message, attention=False)


def _scale_notes(plan: Plan, model: Model, pooled: pd.DataFrame) -> Iterator[Note]:
    (low, high), first = model.task.scale, model.held.get("initial_value")
    if "outcome" not in model.feedback or "outcome" in model.states or "outcome" not in pooled:
        return
    column = (made := answered(type(model), pooled))["outcome"].explode()
    outcomes = pd.Series(numbers(column), column.index).dropna()
    if plan.scale is None:
        start = "" if first is None else f", and values start at {first:g}"
        yield _told(
            f"Outcomes are taken to lie on a scale from {low:g} to {high:g}{start}. See `scale` and `fixed`."
        )
    stated = made[list(model.on_scale)].melt(ignore_index=False)["value"]
    values = pd.concat([outcomes, pd.Series(numbers(stated), stated.index)])
    if len(beyond := values[is_stray(values.to_numpy(), low, high)]):
        people = first_few(list(beyond.index.unique("participant")), 5)
        found = f"Values such as {beyond.iloc[0]:g} ({people}) lie far outside the scale"
        yield Note("behaviour.scale", f"{found} of {low:g} to {high:g}. They are fitted as they stand.")
    if first is None:
        return
    # Without a stated `scale`, the first value comes from the data, and these two faults do not arise.
    start, is_fixed = f"behaviour.fixed: values start at {first:g}, but", "initial_value" in plan.fixed
    if model.on_scale and (usual := other_start(pooled, model.on_scale[0], first, high - low)) is not None:
        doubt = f"the median first estimate is {usual:.3g}."
        if plan.scale and not is_fixed:
            raise InputError(f"{start} {doubt} {_SET_START}")
        yield Note("behaviour.fixed", f"Values start at {first:g}, but {doubt}")
    if is_fixed:
        return
    side = crowded_side(outcomes.to_numpy(), first) if model.choices and plan.scale else None
    if side is not None and abs(side - first).min() > (side.max() - side.min()) / 2:
        raise InputError(f"{start} nearly all outcomes lie far to one side of that. {_SET_START}")
    ends = outcomes.groupby("participant").agg(["min", "max"])
    apart = [name for name, least, most in ends.itertuples() if least < most and not least <= first <= most]
    if model.choices and apart:
        found = f"all outcomes of {first_few(apart, 5)} lie on one side of that"
        yield Note("behaviour.fixed", f"Values start at {first:g}, but {found}. {_SET_START}")

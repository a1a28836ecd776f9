"""From trial tables to what is fitted: a model, and a history for each person and level."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from trialwise.arrays import Trials
from trialwise.behaviour.fitting.contract import check_contract
from trialwise.behaviour.fitting.hierarchical import MIN_PEOPLE
from trialwise.behaviour.fitting.likelihood import Likelihood
from trialwise.behaviour.inputs.history import History, build_history
from trialwise.behaviour.inputs.notes import input_notes
from trialwise.behaviour.inputs.tables import input_table
from trialwise.behaviour.inputs.task import answered, describe_task, in_order, labels, refuse_many
from trialwise.behaviour.models.base import Model
from trialwise.behaviour.models.parameters import centre
from trialwise.behaviour.plan import (
    PARAMETER_KEYS,
    Plan,
    check_input_names,
    check_parameter_names,
    taken_inputs,
)
from trialwise.errors import Faults, InputError, Note, located
from trialwise.fingerprint import fingerprint

MAX_LEVELS = 50
_FAULTS_SHOWN = 5
_RESERVED = ("participant_id", "model", "level", "nll", "aic", "bic", "flags", "estimator")


@dataclass(frozen=True, eq=False)
class Part:
    """One person's trials at one level of `by`, which get one set of parameters."""

    person: str
    level: str | None
    table: pd.DataFrame
    """The inputs, on the index of the person's trial table."""
    whole: History
    fitted: History
    """The trials that enter the likelihood: all of them, or the first n."""

    @property
    def name(self) -> str:
        return self.person if self.level is None else f"{self.person} at {self.level}"

    def first(self, n: int | None) -> "Part":
        """Keep only the first `n` trials, missed ones counted, in the likelihood."""
        return self if n is None else replace(self, fitted=self.whole.subset(self.whole.rows < n))


@dataclass(frozen=True, eq=False)
class Problem:
    """A plan, made concrete for a sample."""

    plan: Plan
    model: Model
    parts: Sequence[Part]
    """Those with enough responses to be fitted."""
    too_short: Sequence[Part]
    notes: Sequence[Note]

    @cached_property
    def identity(self) -> str:
        """A key that fits share if they differ only in their estimator or regressors."""
        model = self.model
        parts = [(part.name, part.fitted) for part in self.parts]
        source = self.plan.model, str(self.plan.code)
        return fingerprint(model=(source, model.task, model.fitted, model.held), parts=parts)

    @property
    def histories(self) -> list[History]:
        return [part.fitted for part in self.parts]

    def with_estimator(self, estimator: str) -> "Problem":
        return replace(self, plan=replace(self.plan, estimator=estimator))


def pose_problems(plans: Sequence[Plan], trials: Trials) -> list[Problem]:
    """Check every fit's inputs and settings at once."""
    check_input_names(plans)
    taken = {name for plan in plans for name in taken_inputs(plan.kind)}
    problems, faults = [], Faults()
    for plan in plans:
        with faults.gather():
            problems.append(pose_problem(plan, trials, unused=set(plan.shared_inputs) - taken))
    faults.raise_any()
    check_parameter_names(
        [(f"behaviour.{key}", getattr(plan, key)) for key in PARAMETER_KEYS for plan in plans],
        [name for problem in problems for name in (*problem.model.free, *problem.model.held)],
    )
    return problems


def distinct(problems: Sequence[Problem]) -> list[Problem]:
    """Keep the first of each `identity`: a model that entered a comparison twice would split its votes."""
    first: dict[str, Problem] = {}
    return [problem for problem in problems if first.setdefault(problem.identity, problem) is problem]


def first_n_problems(problems: Sequence[Problem]) -> list[Problem]:
    """Return the problems again for each entry of their `compare_first_n`."""
    return [
        _with_parts(
            replace(problem.plan, first_n=n, estimator="mle", given=None, compared_only=True),
            problem.model,
            [part.first(n) for part in problem.parts],
            [],
        )
        for n in dict.fromkeys(n for problem in problems for n in problem.plan.compare_first_n)
        for problem in problems
        if n in problem.plan.compare_first_n
    ]


def pose_problem(plan: Plan, trials: Trials, unused: Iterable[str] = ()) -> Problem:
    """Check and encode everyone's inputs for one fit."""
    tables = {person: input_table(plan, person, trials[person]) for person in sorted(trials)}
    with located(plan.place):
        model = _model(plan, list(tables.values()))
        parts, faults = [], Faults()
        for person, table in tables.items():
            with faults.gather(person):
                parts += _split(plan, model, person, table)
        if (others := len(faults.found) - _FAULTS_SHOWN) > 0:
            faults.found[_FAULTS_SHOWN:] = [f"and so on, for {others} more people."]
        faults.raise_any()
    if not model.responses:
        plan = replace(plan, estimator="mle", compare_first_n=())
    problem = _with_parts(plan, model, parts, list(input_notes(plan, model, tables, trials, unused)))
    with located(plan.place):
        if model.varying:
            _require_start_without_level(model, problem.parts[0].whole)
        if plan.code:
            check_contract(model, problem.parts[0].whole)
    return problem


def _model(plan: Plan, tables: Sequence[pd.DataFrame]) -> Model:
    kind, trials = plan.kind, answered(plan.kind, pd.concat(tables))
    if trials.empty:
        raise InputError(f"no trial has a {kind.response or 'value to learn'}. Check `trials` and `inputs`.")
    levels = in_order(labels(trials["by"])) if plan.by else ()
    refuse_many("levels of `by`", levels, MAX_LEVELS)
    task = describe_task(plan.kind, tables, plan.options, plan.scale)
    model = plan.build(replace(task, levels=levels) if plan.vary else task)
    if model.free and not model.responses:
        raise InputError(
            f"without a response, {' and '.join(model.free)} cannot be fitted. Add the input `choice` or "
            f"`response`, or hold every parameter, as in fixed = {{ {next(iter(model.free))} = 0.2 }}."
        )
    if taken := [name for name in (*model.free, *model.held) if name in _RESERVED]:
        raise InputError(f'"{taken[0]}" names a column of the results. Give the parameter another name.')
    return model


def _require_start_without_level(model: Model, history: History) -> None:
    nll = Likelihood(model, [history])(centre(model.fitted)[None], np.zeros(1, dtype=int))
    if not np.isfinite(nll).all():
        raise InputError(
            f"{' or '.join(model.varying)} sets the model's first state, which belongs to no level. "
            "Take it out of `vary`, or leave `vary` out to fit each level by itself."
        )


def _with_parts(plan: Plan, model: Model, parts: Sequence[Part], notes: Sequence[Note]) -> Problem:
    def n_trials(part: Part) -> int:
        return int(part.fitted.scored.sum()) if model.responses else len(part.whole.rows)

    enough = [part for part in parts if n_trials(part) > len(model.fitted)]
    short = [part for part in parts if n_trials(part) <= len(model.fitted)]
    if not enough:
        raise InputError(
            f"{plan.place}: nobody has more responses than the model has parameters ({len(model.fitted)}). "
            "Check `trials`, `scored`, `by`, `first_n` and `compare_first_n`."
        )
    if short:
        names = ", ".join(part.name for part in short)
        notes = [*notes, Note(plan.place, f"Not fitted, for too few responses: {names}.")]
    if plan.estimator == "hierarchical" and len({part.person for part in enough}) < MIN_PEOPLE:
        plan = replace(plan, estimator="map")
        message = f'Fitted by "map", since a hierarchical prior needs {MIN_PEOPLE} people to learn from.'
        notes = [*notes, Note(plan.place, message, attention=False)]
    return Problem(plan, model, enough, short, notes)


def _split(plan: Plan, model: Model, person: str, table: pd.DataFrame) -> list[Part]:
    whole = make_part(plan, model, person, None, table)
    if not plan.apart:
        return [whole]
    by = table["by"].to_numpy(dtype=object)
    if pd.isna(levels := by[whole.whole.rows]).any():
        raise InputError(
            "`by` is missing on a trial with a response. Fill it in, or leave such rows out with `trials`."
        )
    if model.feedback and (levels != np.roll(levels, 1))[~whole.whole.starts].any():
        raise InputError(
            "learning carries on from one level of `by` into another, so the levels cannot be fitted apart. "
            "If people start afresh at each level, set `reset` or the input `context`. If they do not, name "
            'the parameters that differ between levels, as in vary = ["alpha"].'
        )
    return [make_part(plan, model, person, level, table[by == level]) for level in in_order(levels)]


def make_part(plan: Plan, model: Model, person: str, level: str | None, table: pd.DataFrame) -> Part:
    """Check and encode one table of inputs."""
    history = build_history(model, table, plan.learn_without_response)
    return Part(person, level, table, history, history).first(plan.first_n)

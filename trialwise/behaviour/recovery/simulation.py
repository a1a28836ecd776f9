"""Agents who go through the real people's trials, with outcomes that follow from their own choices."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trialwise.arrays import Floats, Trials
from trialwise.behaviour.fitting.likelihood import stack_trials
from trialwise.behaviour.fitting.problems import Part, Problem, make_part
from trialwise.behaviour.inputs.history import positions
from trialwise.behaviour.inputs.task import labels, numbers
from trialwise.behaviour.models.parameters import centre
from trialwise.behaviour.plan import RecoveryPlan
from trialwise.behaviour.recovery.agents import Agents
from trialwise.behaviour.recovery.rules import OWN_NAMES, rules_for, swapped_inputs, unstated_inputs
from trialwise.errors import InputError, located, suggest

_DRAW = re.compile(r"random\.(uniform|normal)\d*")
_TRIAL_AGENTS = 50
# A rule's outcomes must cover this share of the usual recorded range, and be at most so much wider.
_COVERED, _WIDER = 0.6, 10


@dataclass(frozen=True)
class Simulated:
    """What agents did and saw. Arrays have shape (trials with a history, agents), in the order of time."""

    responses: Mapping[str, Any]
    """Numbers, or the positions of chosen options."""
    inputs: Mapping[str, Any]
    """The responses and every input that differs from the recorded one, as they would stand in a table."""

    def table(self, agent: int, part: Part, inputs: pd.DataFrame) -> pd.DataFrame:
        """Return `inputs` with those of the agent who went through `part`. Missed trials stay missed."""
        rows, table = np.sort(part.whole.rows), inputs.copy()
        for name, values in self.inputs.items():
            kept = pd.notna(part.table[name].array)[rows] if name in self.responses else slice(None)
            table[name] = pd.Series(values[: len(rows), agent][kept], part.table.index[rows[kept]])
        return table


def simulate(
    problem: Problem,
    parts: Sequence[Part],
    values: Floats,
    trials: Trials,
    settings: RecoveryPlan,
    rng: np.random.Generator,
) -> Simulated:
    """Send one agent, with its row of `values`, through each of `parts`."""
    model, task = problem.model, _SimulatedTask(problem, parts, trials, settings)
    parameters = pd.DataFrame(values, columns=list(model.fitted))
    agents = Agents(model, parameters, rng, int(task.episodes.max()) + 1)
    for t, episodes in enumerate(task.episodes):
        shown = task.cues(t, rng)
        for name in model.responses:
            shown = task.feedback(t, name, agents.respond(episodes, **shown))
        agents.learn(task.skipped[t], **shown)
    stacked = ({name: np.stack(steps) for name, steps in own.items()} for own in (task.drawn, task.made))
    return Simulated(*stacked)


def assign_parts(problem: Problem, rivals: Sequence[Problem], n_agents: int) -> list[int]:
    """Give each agent the position of a part, in turn, among those that the rivals can fit too."""
    shared = set.intersection(*({part.name for part in rival.parts} for rival in rivals))
    places = [place for place, part in enumerate(problem.parts) if part.name in shared]
    return [places[agent % len(places)] for agent in range(n_agents)]


def on_agents(problem: Problem, parts: Sequence[Part], agents: Simulated) -> Problem:
    """Pose a problem again, with the agents in the people's place."""
    own = {part.name: part for part in problem.parts}
    made = []
    for agent, part in enumerate(parts):
        table = agents.table(agent, part, own[part.name].table)
        with located(f"recover, {problem.plan.name}"):
            made.append(make_part(problem.plan, problem.model, f"agent-{agent + 1}", None, table))
    return replace(problem, parts=made, too_short=[])


def try_rules(problem: Problem, trials: Trials, settings: RecoveryPlan) -> None:
    """Send some agents through the task, so that a fault in a rule shows before anything is fitted."""
    model, rules = problem.model, rules_for(problem, settings)
    if not rules or unstated_inputs(problem, settings):
        return
    parts = [problem.parts[place] for place in assign_parts(problem, [problem], _TRIAL_AGENTS)]
    values = np.tile(centre(model.fitted), (len(parts), 1))
    agents = simulate(problem, parts, values, trials, settings, np.random.default_rng(0))
    for name in rules.keys() & set(model.feedback[:1]) - set(model.states):
        with located(f"recover.rule.{name}"):
            recorded = np.concatenate([part.whole.inputs[name] for part in parts])
            _require_same_units(agents.inputs[name], recorded)


def _require_same_units(made: Floats, recorded: Floats) -> None:
    """Refuse a rule that pays 0 or 1 in a task of 0 or 100, whose units the parameters are in."""
    low, high = np.nanquantile(recorded, [0.05, 0.95], method="nearest")
    least, most = np.nanmin(made), np.nanmax(made)
    covered = min(most, high) - max(least, low)
    span = np.nanmax(recorded) - np.nanmin(recorded)
    if covered < _COVERED * (high - low) or most - least > _WIDER * span > 0:
        raise InputError(
            f"it gives values from {least:g} to {most:g}, but most recorded ones run from {low:g} to "
            f'{high:g}. Write it in their units, as in "where(random.uniform < 0.8, {high:g}, {low:g})".'
        )


class _SimulatedTask:
    """The recorded design, with the rules' inputs in place of the recorded ones."""

    def __init__(
        self, problem: Problem, parts: Sequence[Part], trials: Trials, settings: RecoveryPlan
    ) -> None:
        self.model = model = problem.model
        self.n, self.rules = len(parts), rules_for(problem, settings)
        self.options = {name: _as_in_table(model.task.options_of(name)) for name in model.choices}
        # What `previous` holds on the first trial: nothing, but of the input's kind.
        kinds = dict.fromkeys(model.states, _as_in_table(model.task.states).dtype)
        self.kinds = kinds | {name: options.dtype for name, options in self.options.items()}
        self.swapped = swapped = swapped_inputs(problem, settings)
        self.drawn: dict[str, list[Any]] = {name: [] for name in model.response_inputs}
        self.made: dict[str, list[Any]] = {name: [] for name in (*self.drawn, *self.rules, *swapped)}
        # Many agents go through each person's trials, which are laid out once.
        people = {part: place for place, part in enumerate(dict.fromkeys(parts))}
        whose = np.array([people[part] for part in parts])

        def stack(arrays: Iterable[Any], is_mask: bool = False) -> Any:
            return stack_trials(list(arrays), is_mask)[..., whose]

        timed = [part.whole.subset(np.argsort(part.whole.rows)) for part in people]
        tables = [part.table.iloc[history.rows] for part, history in zip(people, timed, strict=True)]
        self.episodes = stack(history.episodes for history in timed)
        self.real = stack((history.rows >= 0 for history in timed), is_mask=True)
        self.scored = stack(history.scored for history in timed)
        self.skipped = stack(history.skipped for history in timed)
        self.recorded = {name: stack(item.inputs[name] for item in timed) for name in timed[0].inputs}
        self.recorded |= {name: stack(numbers(table[name]) for table in tables) for name in swapped}
        self.early = self.recorded.keys() - {*self.drawn, *model.feedback, *swapped}
        # Feedback that the real person was not shown stays hidden from the agent.
        hideable = self.rules.keys() & {*model.feedback[:1], *model.optional, "forgone"}
        self.shown = {name: stack(table[name].notna().to_numpy() for table in tables) for name in hideable}
        names = dict.fromkeys(name for rule in self.rules.values() for name in rule.names)
        self.draws = [name for name in names if _DRAW.fullmatch(name)]
        columns = [name for name in names if not name.startswith(OWN_NAMES)]
        self.design = _design([trials[part.person] for part in people], tables, columns)
        ends = np.cumsum([len(table) for table in tables])
        self.places = stack(np.split(np.arange(ends[-1]), ends[:-1]))

    def cues(self, t: int, rng: np.random.Generator) -> dict[str, Any]:
        self.given = {name: values[t] for name, values in self.recorded.items()}
        self.row: dict[Any, Any] = {
            name: column.array.take(self.places[t]) for name, column in self.design.items()
        }
        for name in self.draws:
            self.row[name] = rng.random(self.n) if "uniform" in name else rng.standard_normal(self.n)
        for name, steps in self.made.items():
            self.row[f"previous.{name}"] = steps[-1] if t else np.full(self.n, np.nan, self.kinds.get(name))
        for name in self.rules:
            if name in self.model.cues:
                self._follow(name, t)
        self.responded: list[str] = []
        return {name: self.given[name] for name in self.early}

    def feedback(self, t: int, response: str, drawn: Any) -> dict[str, Any]:
        """Take one of the agents' responses, and return all that has happened on the trial so far."""
        model, given, times = self.model, self.given, self.model.distributions[response].times
        for name, own in zip((response, *times), drawn if times else [drawn], strict=True):
            missed = given[name] < 0 if name in self.options else np.isnan(given[name])
            # On a trial that is not scored, such as a forced one, the agent does as the person did.
            values = np.where(self.scored[t] | missed, own, given[name])
            self.drawn[name].append(values)
            self._note(name, self.options[name][values] if name in self.options else values)
            given[name] = np.where(missed, given[name], values)
            self.responded.append(name)
        if self.swapped and response in self.options:
            keep = (given[response] == self.recorded[response][t]) | np.isnan(given["outcome"])
            own, other = given["outcome"], given["forgone"]
            given["outcome"], given["forgone"] = np.where(keep, own, other), np.where(keep, other, own)
            self._note("outcome", given["outcome"])
            self._note("forgone", given["forgone"])
        for name, rule in self.rules.items():
            waits = any(used.startswith("simulated.") and used not in self.row for used in rule.names)
            if f"simulated.{name}" not in self.row and not (waits and len(self.responded) < len(self.drawn)):
                self._follow(name, t)
        due = self.made.keys() - {name.removeprefix("simulated.") for name in self.row}
        return {
            name: given[name] for name in (*self.responded, *model.feedback) if name in given.keys() - due
        }

    def _note(self, name: str, values: Any) -> None:
        self.made[name].append(values)
        self.row[f"simulated.{name}"] = values

    def _follow(self, name: str, t: int) -> None:
        due = self.real[t] & self.shown[name][t] if name in self.shown else self.real[t]
        with located(f"recover.rule.{name}"):
            column = self.rules[name].evaluate(pd.DataFrame(self.row, range(self.n))).where(due).rename(name)
            if name in (*self.model.cues, *self.shown) and column[due].isna().any():
                raise InputError(
                    f"it gives no value on trial {t + 1}. Cover every case; `previous` is missing on the "
                    "first trial, which fill() and missing() can deal with."
                )
            if name in self.model.states:
                self.given[name] = positions(labels(column), self.model.task.states, "states")
            elif name in self.given:
                self.given[name] = numbers(column)
        self._note(name, column.to_numpy(dtype=object) if column.dtype == "str" else numbers(column))


def _design(
    trials: Sequence[pd.DataFrame], tables: Sequence[pd.DataFrame], columns: list[str]
) -> pd.DataFrame:
    """Put the columns that rules use one below the other, for the rows of each agent's table."""
    for own in trials:
        if absent := [name for name in columns if name not in own]:
            raise InputError(f'recover.rule: there is no column "{absent[0]}". {suggest(absent[0], own)}')
    rows = [own.loc[table.index, columns] for own, table in zip(trials, tables, strict=True)]
    return pd.concat(rows, ignore_index=True)


def _as_in_table(names: Sequence[str]) -> Any:
    """Turn labels back into numbers, unless one of them is text."""
    texts = pd.Series(names, dtype=object)
    amounts = pd.to_numeric(texts, errors="coerce")
    return texts.to_numpy() if amounts.isna().any() else amounts.to_numpy(dtype=float)

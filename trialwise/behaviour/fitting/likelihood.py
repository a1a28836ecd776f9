"""The one trial loop, through which every person, start and finite difference passes at once.

All arithmetic is element by element and sums run in trial order, so a result never depends on what else
is in the batch.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from trialwise.arrays import Floats, Ints
from trialwise.behaviour.inputs.history import History
from trialwise.behaviour.models.base import Model
from trialwise.behaviour.models.learner import Learner, Trial, frozen, running, widened

# Wider batches fall out of the processor's cache; narrower ones pay more for Python.
_WIDTH = 16_000
_TABLE_ENTRIES = 400_000
# Each lane costs memory in every evaluation, so short episodes share one, up to this part of the trials.
_LANE_SHARE = 1 / 8


def stack_trials(arrays: Sequence[Any], is_mask: bool = False) -> Any:
    """Stack people on a last axis. Those with fewer trials repeat their last, or get False in a mask."""
    longest = max(map(len, arrays))
    stacked = np.stack([array[np.minimum(np.arange(longest), len(array) - 1)] for array in arrays], axis=-1)
    return stacked & (np.arange(longest)[:, None] < list(map(len, arrays))) if is_mask else stacked


def _lanes(history: History) -> list[History]:
    """Cut a history between episodes, into pieces no longer than its longest episode or a lane's share."""
    ends, cuts = [*np.flatnonzero(history.starts).tolist(), len(history.rows)], [0]
    longest = max(_LANE_SHARE * ends[-1], *(end - start for start, end in pairwise(ends)))
    for start, end in pairwise(ends):
        cuts += [start] * (end - cuts[-1] > longest)
    return [history.subset(slice(*span)) for span in pairwise([*cuts, None])]


def _joined(items: Sequence[Any], n: int) -> Any:
    """Put one argument of several trials side by side, as if they were further fits."""
    if len(items) == 1 or (np.ndim(items[0]) == 0 and all(item is items[0] for item in items)):
        return items[0]
    return np.concatenate([widened(item, n) for item in items], axis=-1)


class Likelihood:
    """A model and several people's histories.

    `values` has a row per evaluation and a column per fitted parameter; `people` says whose history each
    row is for.
    """

    def __init__(self, model: Model, histories: Sequence[History]) -> None:
        self.model, self.n_people, self._histories = model, len(histories), histories
        entries = max(len(model.task.options), 1) * max(len(model.task.states), 1)
        self._width = min(_WIDTH, 1 + _TABLE_ENTRIES // entries)
        self._lengths = np.array([len(history.rows) for history in histories])
        self._starts = stack_trials([history.starts for history in histories], is_mask=True)
        self._counted = {
            name: stack_trials([history.counted(model, name) for history in histories], is_mask=True)
            for name in model.responses
        }
        inputs = {key: stack_trials([item.inputs[key] for item in histories]) for key in histories[0].inputs}
        later = (*model.response_inputs, *model.feedback)
        self._after = {name: inputs.pop(name) for name in later if name in inputs}
        # A mask that is true throughout, as `offered` mostly is, need not be looked up on each trial.
        self._always = {name: own for name, own in inputs.items() if own.dtype == bool and own.all()}
        self._before = {name: values for name, values in inputs.items() if name not in self._always}
        self._untaught = self._skipped = stack_trials([item.skipped for item in histories], is_mask=True)
        if model.feedback and (outcome := self._after.get(model.feedback[0])) is not None:
            unknown = np.isnan(outcome).reshape(len(outcome), -1, self.n_people).all(axis=1)
            self._untaught = self._skipped | unknown

    @cached_property
    def _side_by_side(self) -> tuple["Likelihood", Ints]:
        """Episodes share nothing, so they can run at once, as if they were further people."""
        # Once it has freed a block this large, glibc keeps the loop's temporaries and does not map them anew.
        np.empty(1 << 21)
        lanes = [_lanes(history) for history in self._histories]
        return Likelihood(self.model, list(chain(*lanes))), np.cumsum([0, *map(len, lanes)])

    def __call__(self, values: Floats, people: Ints) -> Floats:
        """Return negative log-likelihoods; infinity where the model breaks down."""
        cut, first = self._side_by_side
        counts = np.diff(first)[people]
        places, rows = np.nonzero(np.arange(counts.max())[:, None] < counts)
        lanes, sums = first[people[rows]] + places, np.zeros(len(rows))
        # A batch runs to the end of its longest lane, so those of half that length go into another.
        ranks = np.log2(cut._lengths.max() / cut._lengths).astype(int)[lanes]
        with running(type(self.model)):
            for alike in (np.flatnonzero(ranks == rank) for rank in np.unique(ranks)):
                for at in np.array_split(alike, -(-len(alike) // self._width)):
                    sums[at] = reduce(np.subtract, cut._terms(values[rows[at]], lanes[at]), sums[at])
        total = np.bincount(rows, sums)
        return np.where(np.isfinite(total), total, np.inf)

    def terms(self, values: Floats, people: Ints) -> Floats:
        """Return the log-likelihood of each response, of shape (responses on all trials, evaluations)."""
        with running(type(self.model)):
            return np.stack(list(self._terms(values, people)))

    def _terms(self, values: Floats, people: Ints) -> Iterator[Floats]:
        """A narrow batch takes the densities of many trials in one call, which spares most of their cost."""
        n, size, end = len(people), max(1, self._width // len(people)), self._lengths[people].max()
        steps = (trial.forecasts for trial, _ in self._run(Learner(self.model, values), people))
        for start in range(0, end, size):
            stated, trials, terms = list(islice(steps, size)), slice(start, min(start + size, end)), []
            for name, kind in self.model.distributions.items():
                given = (self._after[key][trials].take(people, 1) for key in (name, *kind.times))
                arguments = (_joined(own, n) for own in zip(*[step[name] for step in stated], strict=True))
                term = kind.log_density(*map(np.ravel, given), *arguments).reshape(-1, n)
                counted = self._counted[name][trials]
                terms.append(term if counted.all() else np.where(counted.take(people, 1), term, 0))
            yield from terms[0] if len(terms) == 1 else chain(*zip(*terms, strict=True))

    def trace(self, values: Floats) -> list[tuple[dict[str, Floats], dict[str, Floats]]]:
        """Return each person's expected responses and variables, trial by trial, under their `values`."""
        forecasts, steps = [], []
        with running(type(self.model)):
            for trial, variables in self._run(learner := Learner(self.model, values), np.arange(len(values))):
                forecasts.append({name: learner.expected(trial, name) for name in self.model.responses})
                steps.append(learner.report(trial, variables))
            expected, columns = (
                {name: np.stack([row[name] for row in rows]) for name in rows[0]}
                for rows in (forecasts, steps)
            )
        for column in columns.values():
            column[self._skipped] = np.nan
        return [
            (
                {name: column[:n, ..., person] for name, column in expected.items()},
                {name: column[:n, person] for name, column in columns.items()},
            )
            for person, n in enumerate(self._lengths)
        ]

    def _run(self, learner: Learner, people: Ints) -> Iterator[tuple[Trial, Mapping[str, Any]]]:
        before, after = self._before.items(), self._after.items()
        restarts, skips = np.any([self._starts, self._untaught], axis=2).tolist()
        always = {name: frozen(own[0].take(people, -1)) for name, own in self._always.items()}
        for t in range(self._lengths[people].max()):
            if t and restarts[t]:
                learner.restore(learner.first, self._starts[t].take(people))
            cues = always | {name: own[t].take(people, -1) for name, own in before} if before else always
            trial = Trial(learner, cues, {name: own[t].take(people, -1) for name, own in after})
            yield trial, learner.step(trial, self._untaught[t].take(people) if skips[t] else None)

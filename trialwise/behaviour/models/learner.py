"""Many copies of one model, stepped through trials together. Fitting and simulation both go through it."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from trialwise.arrays import Bools, Floats
from trialwise.behaviour.models.base import Model, Values, pick
from trialwise.errors import InputError


@contextmanager
def running(kind: type[Model]) -> Iterator[None]:
    """Report an exception in a model's own code with its file and line.

    Overflow passes quietly: a search must try absurd parameters, and counts them as infinitely bad.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        members = (getattr(item, "fget", item) for base in kind.__mro__ for item in vars(base).values())
        files = {item.__code__.co_filename for item in members if hasattr(item, "__code__")}
        files.discard(Model.start.__code__.co_filename)
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else kind.__name__
        raise InputError(f"{place}: {type(error).__name__}: {error}. {_way_out(str(error))}") from error


def _way_out(message: str) -> str:
    if "read-only" in message:
        return "Assign a new array, as in `state.x = state.x + step`; `+=` would also change earlier values."
    if "truth value" in message or "scalar" in message:
        return "Each number is an array over many fits: use np.where, np.maximum and NumPy's functions."
    if "broadcast" in message:
        return "Build a value per option with `self.per_option`, and read one with `pick(q, trial.choice)`."
    if "' object is not subscriptable" in message and ("SimpleNamespace" in message or "Trial" in message):
        return "Read and set names with a dot, as in `state.q` and `p.alpha`."
    if "'Trial'" in message:
        return (
            "Declare the input in `cues` or `feedback`. A model sees no feedback before its first response, "
            "and the first of `feedback`, which is the outcome, only after its last."
        )
    if "SimpleNamespace" in message:
        return "Declare the name in `parameters` or `start`."
    return "Correct the model's code."


def frozen(value: Any, shape: tuple[int, ...] | None = None) -> Any:
    """Return a read-only array, so that a model cannot change a value that it has already handed out."""
    if shape and (not isinstance(value, np.ndarray) or value.shape != shape):
        value = np.broadcast_to(value, shape).astype(float)
    value.setflags(False)
    return value


def widened(value: Any, n: int) -> Any:
    """Return a value with an entry for each of `n` fits on its last axis."""
    shape = getattr(value, "shape", ())
    return value if shape and shape[-1] == n else np.broadcast_to(value, (*np.shape(value)[:-1], n))


class Unanswered(BaseException):
    """Ends a step at a response that an agent has yet to draw. No model's `except Exception` stops it."""


class Trial(Values):
    """One trial's inputs. Responses and feedback appear as the model asks for the responses."""

    __slots__ = ("_later", "_learner", "forecasts")

    def __init__(self, learner: "Learner", cues: Mapping[str, Any], later: Mapping[str, Any]) -> None:
        vars(self).update(cues if learner.reveals else {**cues, **later})
        self._learner, self._later = learner, later
        self.forecasts: dict[str, tuple[Any, ...]] = {}

    def respond(self, name: str, *arguments: Any) -> Any:
        """State the response's distribution, and get the response: a number, or a mask over the options."""
        learner, later, asked = self._learner, self._later, len(self.forecasts)
        if learner.order[asked : asked + 1] != (name,):
            raise learner.out_of_order()
        for item in arguments:  # they are scored later, and must not change until then
            if isinstance(item, np.ndarray):
                frozen(item)
        offered = learner.all_options.get(name)
        if name == learner.first_choice:
            offered = getattr(self, "offered", offered)
        self.forecasts[name] = learner.model.distributions[name].forecast(offered, *arguments)
        if name not in later:
            raise Unanswered
        for key in learner.reveals[name]:
            if key in later:
                setattr(self, key, later[key])
        if offered is None:
            return later[name]
        learner.masks[name] = mask = frozen(learner.places[name] == later[name])
        return mask


class Learner:
    """A copy of a model for each row of parameter `values`. Call its methods inside `running`."""

    def __init__(self, model: Model, values: Floats) -> None:
        self.model, self.n, self.order = model, (n := len(values)), tuple(model.responses)
        fitted = {name: frozen(values[:, at].astype(float)) for at, name in enumerate(model.fitted)}
        self._by_level = {
            name: np.stack([fitted.pop(f"{name}.{level}") for level in model.task.levels])
            for name in model.varying
        }
        # Before the first trial there is no level, so a first state that needs one is not finite.
        self.p = Values(**(model.held | fitted | dict.fromkeys(model.varying, np.nan)))
        self.first_choice = model.choices[0] if model.choices else None
        self.places = {name: np.arange(len(model.task.options_of(name)))[:, None] for name in model.choices}
        self.all_options = {name: np.ones((len(own), n), dtype=bool) for name, own in self.places.items()}
        self.masks: dict[str, Bools] = {}
        self.reveals = {name: [name, *kind.times] for name, kind in model.distributions.items()}
        if self.order:
            self.reveals[self.order[0]] += model.feedback[1:]
            self.reveals[self.order[-1]] += model.feedback[:1]
        first = dict(model.start(self.p)) | {f"previous_{key}": ~own for key, own in self.all_options.items()}
        self.first = {name: frozen(value, (*np.shape(value)[:-1], n)) for name, value in first.items()}
        self.state = Values(**self.first)

    def out_of_order(self) -> InputError:
        return InputError(
            f"step must call trial.respond once for each of `responses`, in their order: "
            f"{', '.join(self.order) or 'there are none'}."
        )

    def restore(self, earlier: Mapping[str, Any], which: Bools) -> None:
        """Put some copies back to an earlier state."""
        state = vars(self.state)
        for name, value in earlier.items():
            state[name] = frozen(np.where(which, value, state[name]), value.shape)

    def step(self, trial: Trial, untaught: Bools | None) -> Mapping[str, Any]:
        """Go through one trial and return its variables. The `untaught` copies keep their state."""
        for name, values in self._by_level.items():
            setattr(self.p, name, pick(values, trial.by.astype(int)))
        state = vars(self.state)
        before = dict(state)
        variables = self.model.step(self.p, self.state, trial)
        if len(trial.forecasts) != len(self.order):
            raise self.out_of_order()
        if len(state) != len(before):
            unknown = ", ".join(sorted(state.keys() - before.keys()))
            raise InputError(f"the model sets state.{unknown}, which start does not return. Add it there.")
        if not isinstance(variables, dict):
            raise InputError('the model must return its variables, as in {"value": value, "rpe": rpe}.')
        for name, value in before.items():
            if state[name] is not value:
                state[name] = frozen(state[name], value.shape)
        if untaught is not None:
            self.restore(before, untaught)
        for name, mask in self.masks.items():
            key, choice = f"previous_{name}", getattr(trial, name)
            state[key] = mask if np.count_nonzero(mask) == self.n else np.where(choice < 0, before[key], mask)
        return variables

    def arguments(self, trial: Trial, name: str) -> list[Floats]:
        """Return what defines a response's distribution, with a value for each copy."""
        return [widened(item, self.n) for item in trial.forecasts[name]]

    def expected(self, trial: Trial, name: str) -> Any:
        """Return a response's mean, or each option's probability."""
        return widened(self.model.distributions[name].expected(*self.arguments(trial, name)), self.n)

    def report(self, trial: Trial, variables: Mapping[str, Any]) -> dict[str, Floats]:
        """Return one number per copy and variable. A value per option gives that of the first choice."""

        def of_choice(values: Any, name: str) -> Floats:
            choice = getattr(trial, name)
            return np.where(choice < 0, np.nan, pick(np.asarray(values, dtype=float), choice))

        flat: dict[str, Floats] = {}
        for name, value in variables.items():
            if self.first_choice and np.ndim(value) == 2:
                flat[name] = of_choice(value, self.first_choice)
                if name == "value":
                    chosen = self.masks[self.first_choice]
                    others = vars(trial).get("offered", True) & ~chosen & chosen.any(axis=0)
                    flat["unchosen_value"] = np.where(others, value, 0).sum(axis=0) / others.sum(axis=0)
            else:
                flat[name] = np.broadcast_to(value, self.n).astype(float)
        for name in self.places:
            key = "probability" if len(self.places) == 1 else f"{name}_probability"
            flat[key] = of_choice(self.expected(trial, name), name)
        return flat

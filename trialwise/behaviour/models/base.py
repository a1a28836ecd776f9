"""What a learning model is: one definition for the likelihood, the simulated agent and the regressors.

Many fits pass through a model's methods at once. Every number is an array whose last axis runs over
those fits; a value per option has the options on its first axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from trialwise.arrays import Bools, Floats, Ints
from trialwise.behaviour.models.parameters import Parameter, Prior
from trialwise.behaviour.responses import Normal, Response, Softmax
from trialwise.errors import Faults, InputError, suggest

Values = SimpleNamespace
"""Named arrays: the parameters `p`, the learner's `state`, or one `trial`."""


@dataclass(frozen=True)
class Task:
    """What a model must know of the task before the first trial."""

    scale: tuple[float, float] = (0.0, 1.0)
    """The ends of the scale on which outcomes lie."""
    options: tuple[str, ...] = ()
    """The labels of the options of the model's first choice."""
    states: tuple[str, ...] = ()
    """The labels of the task's states."""
    offered: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The options on offer in each context, where that is not all of them."""
    levels: tuple[str, ...] = ()
    """The labels of the conditions between which parameters may `vary`."""
    start: float | None = None
    """Where values start, if not in the middle of the scale."""
    usual_span: float | None = None
    """The span of most outcomes, where a few stretch the scale far beyond it."""
    later_options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The labels of the options of each further choice."""
    sizes: Mapping[str, float] = field(default_factory=dict)
    """The usual size of each of the model's `sized` inputs: the median of its absolute values above 0."""
    from_cues: bool = False
    """Whether `scale` is only the range of the cues, which need not be in the unit of the values."""

    def options_of(self, response: str) -> tuple[str, ...]:
        return self.later_options.get(response, self.options)

    def size(self, name: str) -> float:
        return self.sizes.get(name, 1.0)

    @property
    def span(self) -> float:
        return self.scale[1] - self.scale[0]

    @property
    def middle(self) -> float:
        return (self.scale[0] + self.scale[1]) / 2


class Model(ABC):
    """A model: `parameters`, a first state, and a `step` that asks for each of a trial's `responses`."""

    responses: ClassVar[Mapping[str, Response | type[Response]]] = {}
    """The inputs that the model explains, in the order in which they are made, with their distributions."""
    cues: ClassVar[tuple[str, ...]] = ()
    """Inputs that are known before the first response."""
    feedback: ClassVar[tuple[str, ...]] = ("outcome",)
    """Inputs that follow a response. The first is the outcome: a trial that lacks it teaches nothing."""
    optional: ClassVar[tuple[str, ...]] = ()
    """Cues or feedback that may be left out. They are then absent from `trial`."""
    states: ClassVar[tuple[str, ...]] = ()
    """Cues or feedback that name a state. The model sees its position in `task.states`, or -1."""
    listed: ClassVar[tuple[str, ...]] = ()
    """Cues or feedback of a choice model that may be given as a list, with a value per option."""
    nests: ClassVar[Mapping[str, Mapping[str, float | str]]] = {}
    """Simpler models, by name, each with the values (or its own parameters) that turn this model into it."""
    sized: ClassVar[tuple[str, ...]] = ()
    """Inputs whose `task.size` the parameters use, so that a fit is the same in any unit."""
    replayed: ClassVar[tuple[str, ...]] = ()
    """Feedback that no response can affect, so that agents are shown what was recorded."""
    on_scale: ClassVar[tuple[str, ...]] = ()
    """Responses that lie on the outcomes' scale."""
    observes: ClassVar[bool | None] = None
    """Whether an outcome teaches after a missed response. None leaves it to `learn_without_response`."""

    # These follow from `responses`: its distributions, its inputs with their times, the first of them
    # (or ""), and those that have options.
    distributions: ClassVar[Mapping[str, Response]] = {}
    response_inputs: ClassVar[tuple[str, ...]] = ()
    response: ClassVar[str] = ""
    choices: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        given = cls.responses if isinstance(cls.responses, Mapping) else {"": None}
        kinds: dict[str, Any] = {key: own() if isinstance(own, type) else own for key, own in given.items()}
        if not all(isinstance(kind, Response) for kind in kinds.values()):
            raise InputError(
                'responses must give each a distribution, as in {"choice": Softmax}. '
                "One of your own is a subclass of Response"
            )
        cls.distributions, cls.response = kinds, next(iter(kinds), "")
        cls.response_inputs = tuple(key for name, kind in kinds.items() for key in (name, *kind.times))
        cls.choices = tuple(name for name, kind in kinds.items() if kind.options is not None)

    def __init__(
        self,
        task: Task,
        *,
        fixed: Mapping[str, float] | None = None,
        free: Iterable[str] = (),
        bounds: Mapping[str, tuple[float, float]] | None = None,
        priors: Mapping[str, Prior] | None = None,
        vary: Collection[str] = (),
    ) -> None:
        self.task = task
        own = dict(self.parameters)
        for name, item in own.items():
            if not (name.isidentifier() and isinstance(item, Parameter)):
                raise InputError(f'"{name}" is no parameter. Declare one as "alpha": Parameter(0, 1).')
        known = own | {name: added for name, added in self.response_parameters().items() if name not in own}
        changes: dict[str, dict[str, Any]] = {name: {} for name in known}
        asked: tuple[tuple[str, dict[str, Any]], ...] = (
            *((name, {"value": None}) for name in free),
            *((name, {"value": value}) for name, value in (fixed or {}).items()),
            *((name, {"low": low, "high": high}) for name, (low, high) in (bounds or {}).items()),
            *((name, {"prior": prior}) for name, prior in (priors or {}).items()),
        )
        for name, change in asked:
            if name not in known:
                raise InputError(f'the model has no parameter "{name}". {suggest(name, known)}')
            changes[name] |= change
        faults = Faults()
        for name in known:
            with faults.gather(name):
                known[name] = _checked(replace(known[name], **changes[name]))
        faults.raise_any()
        self.free = {name: item for name, item in known.items() if item.value is None}
        if wrong := [name for name in vary if name not in self.free]:
            raise InputError(f'"{wrong[0]}" cannot vary, as it is not fitted. {suggest(wrong[0], self.free)}')
        self.varying = [name for name in self.free if name in vary]
        # What a fit estimates: the free parameters, and those that vary once per level, as "alpha.LEVEL".
        self.fitted = {
            name + suffix: item
            for name, item in self.free.items()
            for suffix in ([f".{level}" for level in task.levels] if name in vary else [""])
        }
        self.held = {name: float(item.value) for name, item in known.items() if item.value is not None}

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """The model's own parameters and constants. A plain dict will do unless they depend on `task`."""
        return {}

    def start(self, p: Values) -> Mapping[str, Any]:
        """Return the state before the first trial of a context."""
        return {}

    @abstractmethod
    def step(self, p: Values, state: Values, trial: Values) -> Mapping[str, Any]:
        """Call `trial.respond` for each response, assign the new state, and return the trial's variables."""

    def check(self, inputs: Mapping[str, Any]) -> None:  # noqa: B027
        """Raise `InputError` if one person's inputs lie outside what the equations allow."""

    def derive(self, inputs: Mapping[str, Any], starts: Bools) -> Mapping[str, Any]:
        """Return further cues, worked out once from a person's inputs. Learning begins anew at `starts`."""
        return {}

    def response_parameters(self) -> Mapping[str, Parameter]:
        """The parameters that a base class adds, unless the model declares them itself."""
        return {}

    def per_option(self, value: float | Floats, response: str = "") -> Floats:
        """Return `value` once for each option of a choice, by default the first."""
        return np.ones((len(self.task.options_of(response)), 1)) * value

    @property
    def only_choices(self) -> bool:
        """Whether the likelihood is a probability, with no density in it."""
        return bool(self.choices) and self.choices == self.response_inputs


def without_level(name: str) -> str:
    """Return the parameter that an entry of `fitted` stands for."""
    return name.partition(".")[0]


def _checked(parameter: Parameter) -> Parameter:
    if parameter.value is None:
        parameter.require_covered()
    elif not parameter.low <= parameter.value <= parameter.high:
        raise InputError(
            f"{parameter.value:g} lies outside the bounds {parameter.low:g} to {parameter.high:g}. "
            "Change the value, or widen them with `bounds`."
        )
    return parameter


class _OneResponse(Model):
    """A step in two halves, one before the response and one after it."""

    @abstractmethod
    def predict(self, p: Values, state: Values, trial: Values) -> Any:
        """Return the value of each option, or the expected estimate. `trial` holds the cues only."""

    @abstractmethod
    def learn(self, p: Values, state: Values, trial: Values) -> Mapping[str, Any]:
        """Assign the new state, and return the trial's variables."""


class ChoiceModel(_OneResponse):
    """Choice among options, by a softmax on `beta` times what `predict` returns.

    `trial.choice` is the position of the chosen option; `trial.chosen` and `trial.offered` are masks over
    the options. `stickiness`, held at 0 unless freed, favours the previous choice in the same context.
    """

    responses: ClassVar[Mapping[str, Response | type[Response]]] = {"choice": Softmax}
    observes: ClassVar[bool | None] = False
    _lapses: ClassVar[bool] = False  # whether the parameter `lapse` is a share of random choices

    def response_parameters(self) -> Mapping[str, Parameter]:
        span = self.task.usual_span or self.task.span
        beta = Parameter(0, 100 / span, log=True, prior=Prior("gamma", 1.2, 5 / span))
        if self.task.from_cues:  # the values' unit is unknown, so the search is even over seven powers of ten
            beta = Parameter(0, 1000, log=True, prior=Prior("gamma", 1.2, 5), knee=1e-7)
        return {"beta": beta, "stickiness": Parameter(-5, 5, prior=Prior("normal", 0, 1), value=0)}

    def log_odds(self, p: Values, state: Values, trial: Values) -> Any:
        """Return the options' log probabilities up to a constant. Override it for another choice rule."""
        return p.beta * self.predict(p, state, trial)

    def step(self, p: Values, state: Values, trial: Values) -> Mapping[str, Any]:
        odds = self.log_odds(p, state, trial)
        if self.held.get("stickiness") != 0 and np.ndim(odds) == 2:
            odds = odds + p.stickiness * state.previous_choice
        lapse = (p.lapse,) if self._lapses else ()
        trial.chosen = trial.respond("choice", odds, *lapse)
        return self.learn(p, state, trial)


class EstimationModel(_OneResponse):
    """A stated number, Gaussian with SD `sigma` around what `predict` returns."""

    responses: ClassVar[Mapping[str, Response | type[Response]]] = {"response": Normal}
    on_scale: ClassVar[tuple[str, ...]] = ("response",)

    def response_parameters(self) -> Mapping[str, Parameter]:
        span = self.task.span
        sigma = Parameter(span / 1000, span, log=True, prior=Prior("gamma", 1.2, span / 5))
        return {"sigma": sigma} if self.responses else {}

    def step(self, p: Values, state: Values, trial: Values) -> Mapping[str, Any]:
        if self.responses:
            trial.respond("response", self.predict(p, state, trial), p.sigma)
        return self.learn(p, state, trial)


@lru_cache(maxsize=8)
def _positions(shape: tuple[int, ...]) -> Ints:
    return np.arange(np.prod(shape)).reshape(shape)


def pick(table: Floats, index: Ints) -> Floats:
    """Return, for each fit, its own entry along the first axis of `table`.

    >>> pick(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1, 0])).tolist()
    [3.0, 2.0]
    """
    positions = _positions((*table.shape[1:-1], len(index)))
    if table.shape[1:] != positions.shape:
        table = np.broadcast_to(table, (len(table), *positions.shape))
    return np.asarray(table.take(index * positions.size + positions))


def put(table: Floats, index: Ints, values: Floats) -> Floats:
    """Return a copy of `table` in which the entries that `pick` reads hold `values`.

    >>> put(np.zeros((2, 2)), np.array([1, 0]), np.array([3.0, 2.0])).tolist()
    [[0.0, 2.0], [3.0, 0.0]]
    """
    positions = _positions((*table.shape[1:-1], len(index)))
    result = np.empty((len(table), *positions.shape))
    result[...] = table
    result.reshape(-1)[index * positions.size + positions] = values
    return result

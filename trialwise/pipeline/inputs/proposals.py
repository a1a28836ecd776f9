"""What `trialwise init` makes of the columns: a choice, an outcome, codes for missed trials, and a model."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd

from trialwise.bids.columns import could_be_missing, number
from trialwise.expressions.definitions import derive
from trialwise.expressions.syntax import spell_column

MAX_LEVELS = 12
# For each role, the plainest names come first.
_NAMES = {
    "response": ("prediction|estimate",),
    "choice": (
        r"choice|(\w+ )?chosen( \w+)?|chose \w+|decision|accept(ed)?|resp ?cat",
        r"(participant |subject )?(response|action|answer|key|button)|(.+ )?(resp|keys)",
    ),
    "outcome": ("outcome|reward", "feedback|points|payoff|win|won"),
    "outcome_onset": ("(outcome|reward|feedback) ?onset",),
    "context": ("context|cue|stim|stimulus",),
    "sooner": (r"(sooner|immediate|now)( amount)?|amount (sooner|now)", "(amount|money) left"),
    "later": (r"(later|delayed)( amount)?|amount( later)?", "(amount|money) right"),
    "delay": (r"delay( later)?|later delay|days", "delay right"),
    "sooner_delay": ("delay sooner|sooner delay", "delay left"),
    "gain": (r"gains?( amount| centred)?",),
    "loss": (r"loss(es)?( amount| centred)?",),
}
_MISSED = r"\b(no ?(resp\w*|answer|choice)|miss(ed)?|omission|omitted|time ?out|too (slow|late))\b"
_WON = r"\b(win|won|reward(ed)?|positive)\b|: \+1$"
_LOST = r"\b(loss|lose|lost|punish\w*|no ?reward|negative)\b|: (0|-1)$"
_ACCEPTED = r"\baccept"
_RARE = 0.15


@dataclass
class Proposal:
    """Settings by their keys. Unless it is `complete`, `inputs` are only a beginning."""

    table: pd.DataFrame
    """The trials, with `missing` and `columns` applied."""
    missing: dict[str, list[object]] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    trial_id: str | None = None
    inputs: dict[str, str] = field(default_factory=dict)
    model: str = "rescorla_wagner"
    complete: bool = False
    conditions: list[str] = field(default_factory=list)
    """What makes a row a trial."""
    outcome: str | None = None
    """The column that has a value on the rows of outcomes."""
    remark: str = ""

    def take(self, role: str, suits: Callable[[pd.Series], bool], names: Iterable[str] = ()) -> str | None:
        """Return the first column whose name and values suit a role, and declare its codes for missing."""
        for name in names or named(self.table, role):
            values, codes = _without_codes(self.table[name], is_choice=role == "choice")
            if values.nunique() > 1 and suits(values):
                self.table[name] = values
                self.missing |= {name: codes} if codes else {}
                return name
        return None

    def add(self, name: str, expression: str) -> str:
        """Derive a column under a name that is free."""
        while name in self.table:
            name += "_2"
        self.columns[name] = expression
        self.table = derive(self.table, {name: expression})
        return name


def propose(trials: pd.DataFrame) -> Proposal:
    """Go by the names and values of columns, and by the labels of `trial_type` where rows are events."""
    found = Proposal(trials.copy())
    for name in trials.columns:
        for practice in _labels(trials[name], "^practi[cs]e$"):
            found.conditions.append(f"{spell_column(name)} != {quoted(practice)}")
    decisions = [
        name
        for name in trials.columns
        if _labels(trials[name], _ACCEPTED) and _labels(trials[name], r"\breject")
    ]
    choice = found.take("choice", _are_options, [*named(trials, "choice"), *decisions])
    gain, loss = (found.take(role, is_numeric) for role in ("gain", "loss"))
    if choice and gain and loss:
        return _gambles(found, choice, gain, loss)
    if choice and len(offer := _offer(found)) > 1:
        found.inputs = {
            "choice": spell_column(choice),
            "sooner": "my_sooner_amount",
            "later": "my_amount",
        } | offer
        sides = any(name.casefold().endswith("right") for name in offer.values())
        if later := _labels(found.table[choice], "^right$" if sides else r"\b(later|delayed|ll)\b"):
            found.inputs["choice"] = _among(choice, later)
        is_binary = bool(later) or set(found.table[choice].dropna()) == {0, 1}
        found.model, found.complete = "hyperbolic", is_binary and {"sooner", "later"} <= offer.keys()
        found.remark = (
            f"The choice must be 1 for the {'offer on the right' if sides else 'later amount'}"
            f"{'' if is_binary else f', as in {spell_column(choice)} == 2'}."
        )
        return found
    events = trials.get("trial_type", pd.Series(dtype="str"))
    outcome = found.take("outcome", is_numeric) or _wins(found, trials)
    if outcome and (response := found.take("response", is_numeric)):
        found.inputs, found.complete = {"response": spell_column(response)}, True
    else:
        no_options = _labels(events, f"{_MISSED}|correct")
        options = set(_labels(events, r"\b(response|choice|chose)\b")) - set(no_options)
        if outcome and not choice and len(options) > 1:
            choice = found.add("option", f"where({_among('trial_type', sorted(options))}, trial_type, None)")
        found.inputs = {"choice": spell_column(choice)} if choice else {}
        found.complete = bool(choice and outcome)
        if context := found.complete and found.take(
            "context", lambda values: values.nunique() <= 4 * MAX_LEVELS
        ):
            found.inputs["context"] = spell_column(context)
    if outcome:
        found.outcome, found.inputs["outcome"] = outcome, spell_column(outcome)
        shown = found.table[outcome].notna()
        found.conditions += [] if shown.all() else [f"not missing({spell_column(outcome)})"]
        if choice and "choice" in found.inputs and found.table.loc[shown, choice].isna().mean() > 0.5:
            after = f"fill(lag(not missing({spell_column(outcome)})), true)"
            found.trial_id = f"cumsum(not missing({spell_column(choice)}) or {after})"
    return found


def _wins(found: Proposal, trials: pd.DataFrame) -> str | None:
    """Derive the outcome from the first column whose labels tell wins from losses."""
    for name in [*named(trials, "outcome"), *trials.columns.intersection(["trial_type"])]:
        lost = _labels(trials[name], _LOST)
        won = [each for each in _labels(trials[name], _WON) if each not in lost]
        if lost and won:
            return found.add("won", f"where({_among(name, won + lost)}, {_among(name, won)}, None)")
    return None


def _offer(found: Proposal) -> dict[str, str]:
    names = {role: named(found.table, role) for role in ("sooner", "later", "delay", "sooner_delay")}
    return {role: spell_column(own[0]) for role, own in names.items() if own and names["delay"]}


def _gambles(found: Proposal, choice: str, gain: str, loss: str) -> Proposal:
    found.model = "gain_loss"
    table, accepted = found.table, _labels(found.table[choice], _ACCEPTED)
    found.inputs = {
        "choice": _among(choice, accepted) if accepted else spell_column(choice),
        "gain": spell_column(gain),
        "loss": f"abs({spell_column(loss)})" if table[loss].max() <= 0 else spell_column(loss),
    }
    if table[gain].min() < 0 or table[loss].min() < 0 < table[loss].max():
        found.remark = "The amounts have both signs, as if centred. Add their means back, as in gain + 25."
    elif accepted or set(table[choice].dropna()) == {0, 1}:
        found.complete = True
    else:
        found.remark = f"Say which choices accept the gamble, as in {spell_column(choice)} in [1, 2]."
    return found


def named(trials: pd.DataFrame, role: str) -> list[str]:
    """List the columns whose names suit a role."""
    patterns = [f"((current|trial|observed) ?)?({pattern})" for pattern in _NAMES[role]]
    return [name for pattern in patterns for name in trials.columns if re.fullmatch(pattern, _words(name))]


def _words(text: str) -> str:
    return re.sub(r"[_.]|(?<=[a-z])(-|(?=[A-Z]))", " ", text).casefold()


def _labels(values: pd.Series, pattern: str) -> list[str]:
    levels = values.dropna().unique() if values.dtype == "str" else []
    return sorted(level for level in levels if re.search(pattern, _words(level)) and quoted(level))


def _are_options(values: pd.Series) -> bool:
    return values.nunique() <= MAX_LEVELS and not _labels(values, "correct")


def _without_codes(values: pd.Series, is_choice: bool) -> tuple[pd.Series, list[object]]:
    """Return a column without what looks like codes for a missed trial, and those codes."""
    codes: list[object] = []
    if values.dtype == "str":
        codes += [*_labels(values, _MISSED), *filter(could_be_missing, values.dropna().unique())]
        values = values.mask(values.isin(codes))
        if codes and all(number(level) is not None for level in values.dropna().unique()):
            values = values.map(number, na_action="ignore").astype(float)
    if is_numeric(values):
        shares = values.value_counts(normalize=True).to_dict()
        nines: list[int] = [code for code in (-9999, -999, -99, 99, 999, 9999) if code in shares]
        largest = values[~values.isin(nines)].abs().max()
        found = [code for code in nines if abs(code) > 5 * largest]
        rare = [code for code in (-1, 0) if is_choice and shares.get(code, 1) < _RARE]
        found += rare[: max(len(shares) - len(found) - 2, 0)]
        values, codes = values.mask(values.isin(found)), [*codes, *found]
    return values, codes


def _among(name: str, labels: Iterable[str]) -> str:
    return f"{spell_column(name)} in [{', '.join(str(quoted(label)) for label in labels)}]"


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "if"


def quoted(text: str) -> str | None:
    """Return text as an expression writes it, if it can: expressions have no escapes."""
    mark = '"' if "'" in text else "'"
    return f"{mark}{text}{mark}" if text.isprintable() and mark not in text else None

"""What the screen asks, and how the analysis file answers."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialwise.levels import spell_level

_MOST_LISTED = 6
_IN_PATH = re.compile(r"(?<![a-z])sub(?:j|ject)?[-_]?([a-z]*\d[^\W_]*)")


@dataclass(frozen=True)
class Question:
    """Something that is more likely a mistake than not, and that only the user can settle."""

    places: Sequence[str]
    """The runs, or the people."""
    column: str
    doubted: Sequence[str | float]
    """The values, people or runs that would have to be confirmed."""
    text: str
    """The finding, and the line that mends it."""
    stops: bool = True
    """False where an ordinary design looks just the same. It is then only noted."""


def unanswered(questions: Iterable[Question], confirmed: Mapping[str, Any]) -> Iterator[tuple[Question, str]]:
    """Yield each open question with its whole message. `confirmed` gives columns' right values, or True."""
    for question in questions:
        given = confirmed.get(question.column) or ()
        known = list(map(literal, question.doubted if given is True else given))
        if rest := [each for each in map(literal, question.doubted) if each not in known]:
            answer = "true" if len(rest) > _MOST_LISTED else f"[{', '.join([*known, *rest])}]"
            line = f"write {_key(question.column)} = {answer} under [data.confirmed]"
            yield question, f"{question.text} If the values are right, {line}."


def as_missing(column: str, values: Iterable[object]) -> str:
    return f"write missing = {{ {_key(column)} = [{', '.join(map(literal, values))}] }} under [data]"


def as_column(column: str, formula: str) -> str:
    return f'write {_key(column)} = "{formula}" under [columns]'


def literal(value: object) -> str:
    """Spell a value as TOML does."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else spell_level(value, digits=15)


def _key(column: str) -> str:
    return column if re.fullmatch(r"[A-Za-z0-9_]+", column) else literal(column)


def respelled(names: Iterable[str]) -> Iterator[Question]:
    """Question people whose labels differ only in leading zeros."""
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(_unpadded(name), name)) != name:
            text = f'is "{name}" the same person as "{other}"? If so, use one participant_id throughout.'
            yield Question((other, name), "participant_id", (name,), text)


def misassigned(files: Sequence[Sequence[str]]) -> Iterator[Question]:
    """Question a person's file whose path names only another person, given each person and path."""
    labels = [_unpadded(person).removeprefix("sub-") for person, _ in files]
    named = [set(_IN_PATH.findall(_unpadded(path))) for _, path in files]
    is_usual = any(label in names for label, names in zip(labels, named, strict=True))
    for (person, path), label, names in zip(files, labels, named, strict=True):
        if names and label not in names and (is_usual or names & set(labels)):
            text = f'the column map holds "{path}". Is that another person\'s file? If so, correct the row.'
            yield Question((person,), "map", (person,), text)


def copied_series(checksums: Mapping[str, Sequence[object]]) -> Iterator[Question]:
    """Question runs with the same images, given the checksums of each run's files."""
    first: dict[tuple[object, ...], str] = {}
    for run, own in checksums.items():
        if all(own) and (other := first.setdefault(tuple(own), run)) != run:
            text = f"the series is the same as that of {other}. Was it copied? If so, restore it, or write"
            yield Question((run,), "bold", (run,), f'{text} runs = ["{run}"] under [exclude].')


def _unpadded(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.casefold())

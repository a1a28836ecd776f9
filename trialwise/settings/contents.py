"""Follows the analysis file's tables along the types of their fields."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache, reduce
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from trialwise.fields import Holds, Kind, OwnKey

Place = tuple[str | int, ...]


def find(kind: Kind, content: Any, annotation: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the place and value of everything in `content` whose type is marked as holding `kind`."""
    if isinstance(content, dict):
        for key, item in content.items():
            yield from find(kind, item, _entry(annotation, key), f"{place}.{key}".lstrip("."))
    elif isinstance(content, list | tuple):
        for item in content:
            yield from find(kind, item, annotation, place)
    elif content is not None:
        marks = (part for part in _parts(annotation) if isinstance(part, Holds))
        if any(mark.kind == kind and content not in mark.unless for mark in marks):
            yield place, content


def keys_at(annotation: Any, place: Place) -> list[str]:
    """List the keys that the table at `place` may hold."""
    table = reduce(_entry, (key for key in place if isinstance(key, str)), annotation)
    return [key for part in _parts(table) for key in _fields(part)]


def _entry(annotation: Any, key: str) -> Any:
    """Return the type of what stands under `key` in a table of this type."""
    for part in _parts(annotation):
        if get_origin(part) is dict:
            return get_args(part)[1]
        if key in (known := _fields(part)):
            return known[key]
    return None


def _parts(annotation: Any) -> Iterator[Any]:
    """Yield a type and all that it is written with: members of unions, items of lists, and marks."""
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _fields(part: Any) -> dict[str, Any]:
    return _fields_of(part) if isinstance(part, type) else {}


@cache
def _fields_of(kind: type) -> dict[str, Any]:
    if issubclass(kind, BaseModel):
        return {key: field.rebuild_annotation() for key, field in kind.model_fields.items()}
    return (
        {each.name: each.type for each in fields(kind) if each.type is not OwnKey}
        if is_dataclass(kind)
        else {}
    )

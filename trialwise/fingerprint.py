"""The key of a step: a hash of all that changes its result."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping, Set
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

_PLAIN = {str, float, int, bool, type(None), type(pd.NA)}


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_version() -> str:
    """Hash the package's files, since an install from git changes without a new release number."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for path in sorted(package.rglob("[!.]*.*")):
        if "__pycache__" not in path.parts and path.is_file():
            digest.update(path.relative_to(package).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


@cache
def library_versions() -> dict[str, str]:
    """Return the versions of the libraries that the numbers depend on."""
    names = ("nibabel", "nilearn", "numba", "numpy", "pandas", "scipy")
    return {name: version(name) for name in names}


def fingerprint(**parts: object) -> str:
    """Hash settings, records, arrays and tables, with the versions of the code and its libraries.

    A path stands for its file's content, and a record for the fields that it is compared by.

    >>> fingerprint(x=[1, 2]) == fingerprint(x=[1, 2]) != fingerprint(x=[12])
    True
    """
    digest = hashlib.sha256(f"{code_version()}{library_versions()}".encode())
    _add(dict(sorted(parts.items())), digest.update)
    return digest.hexdigest()


def _add(value: object, update: Callable[[Any], None]) -> None:
    """Feed a value to a hash. Each piece says where it ends, so that no two values run together."""
    match value:
        case _ if type(value) in _PLAIN:
            update(f"{value!r};".encode())
        case list() | tuple() if set(map(type, value)) <= _PLAIN:
            update(repr(list(value)).encode())  # these reprs are exact, so the items need not be walked
        case list() | tuple() | range():
            update(b"(%d:" % len(value))
            for item in value:
                _add(item, update)
        case np.ndarray() if value.dtype.kind in "biuf":
            update(f"array{value.dtype.str}{value.shape}".encode())
            update(np.ascontiguousarray(value))
        case int() | float() | str() | bytes() | pd.RangeIndex() if not isinstance(value, np.generic):
            update(f"{value!r};".encode())
        case _:
            _add(_contents(value), update)


def _contents(value: object) -> object:
    match value:
        case _ if dataclasses.is_dataclass(value):
            compared = [field.name for field in dataclasses.fields(value) if field.compare]
            return [type(value).__name__, *(getattr(value, name) for name in compared)]
        case np.generic() | np.ndarray():
            return value.tolist()
        case Path():
            place = str(value) if value.suffix == ".py" else ""  # it decides which files that one imports
            return place, file_digest(value) if value.is_file() else str(value)
        case pd.Index():
            return value.to_numpy()
        case pd.Series():
            return value.name, value.index, value.to_numpy()
        case pd.DataFrame() if set(value.dtypes) == {np.dtype(float)}:
            return value.index, value.columns, value.to_numpy()
        case pd.DataFrame():
            return value.index, [(name, column.to_numpy()) for name, column in value.items()]
        case BaseModel():
            return dict(value)
        case Mapping():
            return list(value), list(value.values())  # the order of events is the order of design columns
        case Set():
            return sorted(value, key=repr)
    raise TypeError(f"cannot fingerprint a {type(value).__name__}")

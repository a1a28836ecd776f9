"""Named values in one file, which several processes may share, and the locks that they share it by."""

import errno
import io
import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

from filelock import FileLock

from trialwise.errors import InputError

# An entry that a kill has cut short lacks its last tab, and is passed over.
_ENTRY = re.compile(rb"\n([^\t\n]+)\t([^\t\n]*)\t")


@contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a lock that a kill releases. One that is not free within `timeout` raises `TimeoutError`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path, fallback_to_soft=False).acquire(timeout, poll_interval=0.01)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise InputError(
            f"{path.parent}: this file system has no locks (flock), which keep jobs from spoiling each "
            "other's results. Choose an output folder on another one, or have it mounted with flock."
        ) from None
    with lock:
        yield


class Journal:
    """A change is appended, and only what is new is scanned, so no call costs more as the file grows.

    The file starts with a random edition, by which readers notice that `tidy` has replaced it.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, path.with_suffix(".lock")
        self._edition, self._end, self._n_entries = b"", 0, 0
        self._spans: dict[bytes, tuple[int, int]] = {}

    def names(self) -> list[str]:
        with self._opened():
            return [unquote(name) for name in self._spans]

    def read(self, name: str) -> Any:
        """Return the latest value, or None."""
        with self._opened() as file:
            try:
                return json.loads(self._text(file, quote(name).encode()))
            except (KeyError, ValueError):  # a power cut can leave zeros in an entry
                return None

    def write(self, name: str, value: object) -> None:
        """Keep a value, or with None forget the name."""
        entry = f"\n{quote(name)}\t{'' if value is None else json.dumps(value)}\t"
        with locked(self._lock), self._path.open("ab") as file:
            file.write((entry if file.tell() else uuid.uuid4().hex + entry).encode())

    def tidy(self) -> None:
        """Drop the entries that later ones have replaced."""
        if len(self.names()) < self._n_entries:
            with locked(self._lock):
                with self._opened() as file:
                    entries = [b"\n%b\t%b\t" % (name, self._text(file, name)) for name in self._spans]
                draft = self._path.with_suffix(".draft")
                draft.write_bytes(b"".join([uuid.uuid4().hex.encode(), *entries]))
                draft.replace(self._path)

    def _text(self, file: BinaryIO, name: bytes) -> bytes:
        start, length = self._spans[name]
        file.seek(start)
        return file.read(length)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with self._path.open("rb") if self._path.exists() else io.BytesIO() as file:
            if (edition := file.read(32)) != self._edition:
                self._edition, self._end, self._n_entries, self._spans = edition, 0, 0, {}
            start = file.seek(self._end)
            for entry in _ENTRY.finditer(file.read()):
                self._end, self._n_entries = start + entry.end(), self._n_entries + 1
                self._spans[entry[1]] = start + entry.start(2), len(entry[2])
                if not entry[2]:
                    del self._spans[entry[1]]
            yield file

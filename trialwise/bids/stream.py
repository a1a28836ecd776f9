"""A BOLD series a few volumes at a time, so that no run is ever whole in memory."""

import math
import os
import struct
from collections.abc import Iterator, Sequence
from hashlib import sha1
from itertools import chain, islice
from pathlib import Path

import numpy as np

from trialwise.arrays import Floats
from trialwise.bids.images import is_volume, opened, read_image, stored_bytes

_BLOCK_VALUES = 2**19


def stream_volumes(path: Path) -> Iterator[Floats]:
    """Yield the scaled values as float32 blocks (volumes, z, y, x), as stored; `.T` gives x, y, z, t.

    Blocks may be read-only. A damaged file raises a fault that names it, at the latest after the last block.
    A CIFTI file keeps each position's series together, so it and a GIFTI pair come as one block.
    """
    if not is_volume(path):
        yield read_image(path)[0].T
        return
    with opened(path) as ((grid, n_volumes, _), proxy, file):
        step = max(1, _BLOCK_VALUES // math.prod(grid.shape))
        file.read(proxy.offset)
        for start in range(0, n_volumes, step):
            n_bytes = min(step, n_volumes - start) * math.prod(grid.shape) * proxy.dtype.itemsize
            if len(content := file.read(n_bytes)) < n_bytes:
                raise EOFError(f"it ends before its {n_volumes} volumes do")
            stored = np.frombuffer(content, proxy.dtype).reshape(-1, *grid.shape[::-1])
            yield _scaled(stored, proxy.slope, proxy.inter)


def stored_checksum(path: Path) -> str | None:
    """Return the CRC-32 of the whole image from its gzip trailer, at no cost. Streaming it verifies that.

    None if the file is not compressed, or if its last trailer covers only a part (RFC 1952 allows several).
    """
    if path.suffix != ".gz":
        return None
    with opened(path) as (_, proxy, _), path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        crc, length = struct.unpack("<II", file.read(8))
    expected = stored_bytes(proxy)
    return f"crc32:{crc:08x}:{expected}" if length == expected % 2**32 else None


def block_checksums(paths: Sequence[Path], n: int | None) -> list[bytes]:
    """Hash the values of a series' first `n` blocks, or of all, whatever its header and storage."""
    if n and not is_volume(paths[0]):  # Its one block is all of it, so the file's last bytes stand in.
        with paths[0].open("rb") as file:
            file.seek(-min(paths[0].stat().st_size // 4, 2**16), os.SEEK_END)
            return [sha1(file.read()).digest()]
    return [sha1(x.tobytes()).digest() for x in islice(chain.from_iterable(map(stream_volumes, paths)), n)]


def _scaled(stored: Floats, slope: float, intercept: float) -> Floats:
    # A value too large for float32 becomes infinite, and its voxel is left out like any other such.
    with np.errstate(over="ignore", invalid="ignore"):
        if (slope, intercept) == (1, 0):
            return stored.astype(np.float32, copy=False)
        values = np.multiply(stored, np.float32(slope), dtype=np.float32)
        return np.add(values, np.float32(intercept), out=values) if intercept else values

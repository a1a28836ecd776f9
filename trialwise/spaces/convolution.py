"""Compiled smoothing of a box that is held flat, so that a step along any axis is one fixed stride."""

import numpy as np

from trialwise.compiled import compiled
from trialwise.spaces.space import Floats, Ints

# So many values stay in the processor's first cache while all taps are added to them.
_CHUNK = 2048


@compiled(fastmath={"contract"})
def _convolve(source: Floats, target: Floats, tail: Floats, stride: int, first: int, last: int) -> None:
    """Fill `target[first:last]`. `tail` is a symmetric kernel from its middle on."""
    for start in range(first, last, _CHUNK):
        sums, middle, weight = target[start : min(start + _CHUNK, last)], source[start:], tail[0]
        for i in range(len(sums)):
            sums[i] = weight * middle[i]
        for tap in range(1, len(tail), 2):
            a, b = source[start - tap * stride :], source[start + tap * stride :]
            if tap + 1 == len(tail):
                weight = tail[tap]
                for i in range(len(sums)):
                    sums[i] += weight * (a[i] + b[i])
                continue
            c, d = source[start - (tap + 1) * stride :], source[start + (tap + 1) * stride :]
            near, far = tail[tap], tail[tap + 1]
            for i in range(len(sums)):
                sums[i] += near * (a[i] + b[i]) + far * (c[i] + d[i])


@compiled()
def convolve_rows(series: Floats, lines: Ints, tails: tuple[Floats, ...], strides: tuple[int, ...]) -> None:
    """Smooth each row in place. Its values fill the `lines` (start, stop) of the box, one after another."""
    margin = len(tails[0]) * strides[0]
    end = margin + (lines[-1, 1] + strides[0] - 1) // strides[0] * strides[0]  # of the last plane
    space = np.zeros((3, end + margin), series.dtype)
    box, first, second = space[0], space[1], space[2]
    for row in series:
        _copy(row, box[margin:], lines, True)
        _convolve(box, first, tails[0], strides[0], margin, end)
        _convolve(first, second, tails[1], strides[1], margin, end)
        _convolve(second, first, tails[2], strides[2], margin, end)
        _copy(row, first[margin:], lines, False)


@compiled()
def _copy(row: Floats, box: Floats, lines: Ints, into_box: bool) -> None:
    done = 0
    for start, stop in lines:
        source, target = (row[done:], box[start:]) if into_box else (box[start:], row[done:])
        for i in range(stop - start):
            target[i] = source[i]
        done += stop - start

"""Compiled smoothing of a box that is held flat, so that a step along any axis is one fixed stride."""

import numpy as np

from trialwise.compiled import compiled
from trialwise.spaces.space import Floats, Ints


@compiled(fastmath={"contract"})
def _convolve(source: Floats, first: int, sums: Floats, tail: Floats, stride: int) -> None:
    """Fill `sums` from `source[first]` on. `tail` is a symmetric kernel from its middle on."""
    middle, weight = source[first:], tail[0]
    for i in range(len(sums)):
        sums[i] = weight * middle[i]
    for tap in range(1, len(tail), 2):  # two at once spare half the loads and stores of the sums
        other = min(tap + 1, len(tail) - 1)
        near, far = tail[tap], tail[other] if other > tap else tail[tap] - tail[tap]
        a, b = source[first - tap * stride :], source[first + tap * stride :]
        c, d = source[first - other * stride :], source[first + other * stride :]
        for i in range(len(sums)):
            sums[i] += near * (a[i] + b[i]) + far * (c[i] + d[i])


@compiled()
def convolve_rows(
    series: Floats, places: Ints, planes: Ints, tails: tuple[Floats, ...], strides: tuple[int, ...]
) -> None:
    """Smooth each row in place. Its values lie at `places` in the box, and `planes` parts them by plane."""
    along_x, along_y = len(tails[2]) - 1, (len(tails[1]) - 1) * strides[1]
    reach = along_y + along_x
    margin = (len(tails[0]) - 1) * strides[0] + reach
    box = np.zeros(int(places[-1]) + 1 + 2 * margin, series.dtype)
    inner, first, second = box[margin:], np.empty_like(box), np.empty_like(box)
    for row in series:
        for i in range(len(row)):
            inner[places[i]] = row[i]
        for plane in range(len(planes) - 1):
            # A plane, with no more around it than the later passes reach, stays in the cache.
            own, values = places[planes[plane] : planes[plane + 1]], row[planes[plane] :]
            start, size = int(own[0]), int(own[-1]) - int(own[0]) + 1
            _convolve(box, margin + start - reach, first[: size + 2 * reach], tails[0], strides[0])
            _convolve(first, along_y, second[: size + 2 * along_x], tails[1], strides[1])
            _convolve(second, along_x, first[start : start + size], tails[2], strides[2])
            for i in range(len(own)):
                values[i] = first[own[i]]

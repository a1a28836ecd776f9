"""Column spaces of design matrices, whatever the units and rank of their columns."""

from collections.abc import Iterator

import numpy as np

from trialwise.arrays import Floats

# Among columns of unit length, a direction shorter than this is rounding residue.
RANK_TOLERANCE = 1e-9


def decompose(matrix: Floats) -> tuple[Floats, Floats]:
    """Return an orthonormal basis of the columns, and the map from its coordinates to their coefficients.

    >>> basis, coefficients = decompose(np.array([[2.0, 0], [0, 0], [0, 0]]))
    >>> basis.shape, (coefficients @ basis.T @ [6.0, 1, 1]).tolist()
    ((3, 1), [3.0, 0.0])
    """
    lengths = np.linalg.norm(matrix, axis=0)
    lengths[lengths == 0] = 1
    left, singular, right = np.linalg.svd(matrix / lengths, full_matrices=False)
    kept = singular > RANK_TOLERANCE
    return left[:, kept], right[kept].T / singular[kept] / lengths[:, None]


def orthonormal_basis(matrix: Floats) -> Floats:
    """Return orthonormal columns that span those of `matrix`."""
    return decompose(matrix)[0]


def residuals(basis: Floats, values: Floats) -> Floats:
    """Return the part of each column of `values` that the orthonormal `basis` leaves."""
    fitted = basis @ (basis.T @ values)
    return np.subtract(values, fitted, out=fitted)


def eliminate(values: Floats, covariance: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield each row of `values` (k, ...) given the rows before it, and its variance, or NaN if it has none.

    `covariance` is (k, k, ...). For many small matrices, this is much faster than solving them one by one.
    """
    while len(values):
        variance = np.where(covariance[0, 0] > 0, covariance[0, 0], np.nan)
        yield values[0], variance
        slopes = covariance[1:, 0] / variance
        values = values[1:] - slopes * values[0]
        covariance = covariance[1:, 1:] - slopes[:, None] * covariance[0, 1:]

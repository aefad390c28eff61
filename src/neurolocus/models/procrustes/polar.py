"""The orthogonal polar factor U V' of many matrices U S V', by dynamically weighted Halley steps.

A step maps the singular values through an odd rational function that lifts them towards 1, and
leaves U and V alone. It is one product and one Cholesky solve, and three cost 0.4 of an SVD.
"""

import numpy as np
from array_api_compat import array_namespace

from neurolocus.compute.device import Array
from neurolocus.models.procrustes.cholesky import cholesky_solve

_FIRST_BOUND = 5e-6
"""The least singular value, relative to the largest, for which three steps suffice."""

_TOLERANCE = 5e-4
"""Of the root mean square of s^2 - 1."""

_NULL = 1e-14


def polar(matrices: Array) -> tuple[Array, Array]:
    """The factors of a (batch, n, n) array of float32, and which of them can be trusted.

    The others have a condition number beyond what float32 resolves: see ``exact_polar``.
    """
    xp = array_namespace(matrices)
    # X'X squares the condition number, so the first step factors it in double precision.
    wide = xp.astype(matrices, xp.float64)
    gram = wide.mT @ wide
    largest = (_squared_norms(gram) ** 0.25).clip(min=1e-30)[:, None, None]
    gram *= largest**-2
    x, low = _halley(matrices / xp.astype(largest, xp.float32), gram, _FIRST_BOUND)
    x, error = _finish(x, low)
    allowed = x.shape[-1] * _TOLERANCE**2
    # Once more reaches a value that is 50 times smaller. The factor is sensitive to the sum of
    # the two smallest, so one may lag, which makes an error below 1, but two may not.
    late = (error >= allowed) & (error < 1)
    if late.any():
        x[late], error[late] = _finish(x[late], low)
    return x, error < allowed


def exact_polar(matrix: np.ndarray) -> np.ndarray:
    """The factor by SVD. Directions that the data leave open map to zero, not to noise."""
    try:
        u, s, vt = np.linalg.svd(matrix)
    except np.linalg.LinAlgError:
        from scipy.linalg import svd

        u, s, vt = svd(matrix, lapack_driver="gesvd")
    known = s > _NULL * s[0]
    return u[:, known] @ vt[known]


def _finish(x: Array, low: float) -> tuple[Array, Array]:
    """Two more steps, and the sum of (s^2 - 1)^2 after them."""
    for _ in range(2):
        x, low = _halley(x, x.mT @ x, low)
    x *= 2 / (1 + low)  # The values now lie on both sides of 1, which halves the error.
    return x, _squared_norms(_shifted(x.mT @ x, -1))


def _halley(x: Array, gram: Array, low: float) -> tuple[Array, float]:
    """s -> s (a + b s^2) / (1 + c s^2), the best such map of [low, 1]; and the new ``low``."""
    d = (4 * (1 - low**2) / low**4) ** (1 / 3)
    a = (1 + d) ** 0.5 + (8 - 4 * d + 8 * (2 - low**2) / (low**2 * (1 + d) ** 0.5)) ** 0.5 / 2
    b = (a - 1) ** 2 / 4
    c = a + b - 1
    lifted = cholesky_solve(_shifted(gram, 1 / c), x)
    lifted *= (a - b / c) / b
    lifted += x
    lifted *= b / c
    return lifted, low * (a + b * low**2) / (1 + c * low**2)


def _shifted(matrices: Array, shift: float) -> Array:
    """Add shift * I in place, to contiguous matrices."""
    matrices.reshape(len(matrices), -1)[:, :: matrices.shape[-1] + 1] += shift
    return matrices


def _squared_norms(matrices: Array) -> Array:
    flat = matrices.reshape(len(matrices), -1)
    return array_namespace(flat).vecdot(flat, flat)

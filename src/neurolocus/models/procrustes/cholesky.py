"""The batched Cholesky solve that NumPy lacks, beside PyTorch's.

SciPy's own wrappers hold the GIL, so its LAPACK is called through the pointers that it exports.
"""

import ctypes
import functools
from typing import Any

import numpy as np

from neurolocus.compute.device import Array


@functools.cache
def _routine(library: str, name: str, arguments: int) -> Any:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _addresses(matrices: np.ndarray) -> range:
    start = matrices.ctypes.data
    return range(start, start + matrices.nbytes, matrices[0].nbytes)


def cholesky_solve(gram: Array, matrices: Array) -> Array:
    """matrices @ gram^-1 in float32, for (batch, n, n) arrays. ``gram`` is overwritten.

    It is factored in its own precision, and must be positive definite.
    """
    if isinstance(gram, np.ndarray):
        return _by_lapack(gram, matrices)
    from torch import linalg

    # As with LAPACK, a failure spoils only its own matrix, which the caller's check then finds.
    lower = linalg.cholesky_ex(gram).L.float()
    half = linalg.solve_triangular(lower, matrices.mT, upper=False)
    return linalg.solve_triangular(lower.mT, half, upper=True).mT


def _by_lapack(gram: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    gram, solved = np.ascontiguousarray(gram), np.array(matrices, np.float32, order="C")
    factor = _routine("lapack", "dpotrf" if gram.dtype == np.float64 else "spotrf", 5)
    divide = _routine("blas", "strsm", 11)
    n, one = ctypes.byref(ctypes.c_int(gram.shape[-1])), ctypes.byref(ctypes.c_float(1))
    for matrix in _addresses(gram):
        factor(b"L", n, matrix, n, ctypes.byref(ctypes.c_int()))
    root = gram.astype(np.float32, copy=False)
    # Fortran sees each matrix transposed, so it divides from the left.
    for lower, matrix in zip(_addresses(root), _addresses(solved), strict=True):
        divide(b"L", b"L", b"N", b"N", n, n, one, lower, n, matrix, n)
        divide(b"L", b"L", b"T", b"N", n, n, one, lower, n, matrix, n)
    return solved

"""Matrix products on one thread. Cores are used through ``Compute`` alone."""

import functools
from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits


def on_one_blas_thread(function: Callable[..., Any]) -> Callable[..., Any]:
    """Left alone, BLAS takes every core whatever ``jobs`` says, and rounds by their number."""

    @functools.wraps(function)
    def limited(*arguments: Any, **options: Any) -> Any:
        import scipy.linalg  # noqa: F401 (SciPy has its own BLAS; only a loaded one is limited)

        with threadpool_limits(1):
            return function(*arguments, **options)

    return limited

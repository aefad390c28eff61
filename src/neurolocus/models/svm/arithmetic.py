"""The few operations that are spelt differently for a tensor and for a scalar under numba.

Called from Python, each takes a PyTorch tensor. Called from compiled code, each takes a scalar.
"""

from typing import Any

import numpy as np
from numba.extending import overload

Value = Any
"""A scalar or a tensor."""

_ZERO, _ONE = np.float32(0), np.float32(1)


def single(number: float) -> Value:
    """A constant that does not widen float32."""
    return number


def least(a: Value, b: Value) -> Value:
    return a.clamp(max=b)


def most(a: Value, b: Value) -> Value:
    return a.clamp(min=b)


def sign(a: Value) -> Value:
    return a.sign()


def root(a: Value) -> Value:
    return a.sqrt()


overload(single, strict=False)(lambda number: lambda number: np.float32(number))
# One instruction each, where min and max spend several on NaN.
overload(least, strict=False)(lambda a, b: lambda a, b: a if a < b else b)
overload(most, strict=False)(lambda a, b: lambda a, b: a if a > b else b)
overload(sign, strict=False)(lambda a: lambda a: _ONE if a > 0 else (-_ONE if a < 0 else _ZERO))
overload(root, strict=False)(lambda a: lambda a: np.sqrt(a))

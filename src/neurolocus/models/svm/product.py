"""A float32 product of a few rows with a matrix that stays the same for thousands of calls.

BLAS would copy the fixed matrix into its own layout on every call, and its rounding of a row can
depend on the row's position. Here the matrix is laid out once, and a row's result depends on that
row alone.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

#: Rows multiplied at a time. Six rows of two vectors fill the 16 registers of AVX2.
ROWS = 6
#: Columns in a panel: two vectors of AVX-512.
PANEL = 32
_CACHE_LINE = 64


@njit(cache=True, nogil=True)
def padded_zeros(n_rows: int, n_columns: int) -> NDArray[np.float32]:
    """Zeros, widened to whole panels, with every row starting on a cache line."""
    width = -(-n_columns // PANEL) * PANEL
    memory = np.zeros(n_rows * width + _CACHE_LINE // 4, np.float32)
    start = -np.intp(memory.ctypes.data) % _CACHE_LINE // 4
    return memory[start : start + n_rows * width].reshape(n_rows, width)


@njit(cache=True, nogil=True)
def pack(matrix: NDArray[np.float64]) -> NDArray[np.float32]:
    """Cut a matrix into contiguous panels of columns: (n_panels, n_rows, PANEL)."""
    n_rows, n_columns = matrix.shape
    n_panels = -(-n_columns // PANEL)
    panels = padded_zeros(n_panels * n_rows, PANEL).reshape(n_panels, n_rows, PANEL)
    for panel in range(n_panels):
        first = panel * PANEL
        for i in range(n_rows):
            for j in range(min(PANEL, n_columns - first)):
                panels[panel, i, j] = matrix[i, np.uintp(first + j)]
    return panels


@njit(cache=True, nogil=True)
def multiply(
    left: NDArray[np.float32], n_rows: int, panels: NDArray[np.float32], out: NDArray[np.float32]
) -> None:
    """``out[:n_rows] = left[:n_rows] @ matrix``, for ``panels = pack(matrix)``.

    `left` and `out` come from `padded_zeros`. `n_rows` is rounded up to a multiple of ROWS, and
    both must have that many rows.
    """
    for panel in range(len(panels)):
        for row in range(0, n_rows, ROWS):
            _multiply_block(left, row, panels, panel, out)  # type: ignore[call-arg]


@intrinsic
def _multiply_block(typing: Any, left: Any, row: Any, panels: Any, panel: Any, out: Any) -> Any:
    """One ROWS x PANEL block of the product, with its sums held in vector registers.

    Written in LLVM's portable vector operations because the loop vectoriser keeps sums in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, _, cpu_features = context.codegen().magic_tuple()
        lanes = 16 if "+avx512f" in cpu_features else 8
        vector = ir.VectorType(ir.FloatType(), lanes)
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32"
        )
        arrays = {
            n: context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 2, 4)
        }

        def address(n: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, signature.args[n], arrays[n], index)

        def vector_address(n: int, *index: Any) -> Any:
            return builder.bitcast(address(n, *index), vector.as_pointer())

        def broadcast(value: Any) -> Any:
            single = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(single, single, lane_zero)

        integer = cgutils.intp_t
        rows = [builder.add(args[1], integer(i)) for i in range(ROWS)]
        depth = builder.extract_value(arrays[2].shape, 1)
        panel_start = builder.mul(args[3], integer(PANEL))
        for first in range(0, PANEL, 2 * lanes):
            columns = [integer(first), integer(first + lanes)]
            sums = [
                [cgutils.alloca_once_value(builder, vector(None)) for _ in columns] for _ in rows
            ]
            with cgutils.for_range(builder, depth) as loop:
                k = loop.index
                right = [builder.load(vector_address(2, args[3], k, j), align=4) for j in columns]
                for i, row_sums in zip(rows, sums, strict=True):
                    factor = broadcast(builder.load(address(0, i, k)))
                    for part, total in zip(right, row_sums, strict=True):
                        updated = builder.call(multiply_add, [factor, part, builder.load(total)])
                        builder.store(updated, total)
            for i, row_sums in zip(rows, sums, strict=True):
                for j, total in zip(columns, row_sums, strict=True):
                    target = vector_address(4, i, builder.add(panel_start, j))
                    builder.store(builder.load(total), target, align=4)

    return types.void(left, types.intp, panels, types.intp, out), generate

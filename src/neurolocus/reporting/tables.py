"""The cells of a report's table."""

import math
import numbers
from typing import Any, NamedTuple

import pandas as pd

from neurolocus.reporting.blocks import Table

MOST_ROWS = 2000


class Cell(NamedTuple):
    text: str
    number: float | None = None


def format_p(p: float) -> str:
    """Three decimals, or more where rounding would hide a small p or the side of .05 it is on."""
    if p < 0.00095:
        return f"{p:.1e}" if p else "< 1e-300"
    return f"{p:.4f}" if 0.0495 <= p < 0.0505 else f"{p:.3f}"


def _cell(value: Any, specification: str | None, numeric: bool) -> Cell:
    if pd.isna(value):
        return Cell("–", math.nan if numeric else None)
    if isinstance(value, bool):
        return Cell("yes" if value else "no")
    if not isinstance(value, numbers.Real):
        return Cell(str(value))
    number = float(value)
    if specification == "p":
        return Cell(format_p(number), number)
    whole = number.is_integer() or abs(number) >= 100
    return Cell(format(number, specification or (".0f" if whole else ".3g")), number)


def cells(table: Table) -> list[list[Cell]]:
    columns = [
        (table.formats.get(n), dtype.kind in "iuf") for n, dtype in table.frame.dtypes.items()
    ]
    return [
        [_cell(value, *column) for value, column in zip(row, columns, strict=True)]
        for row in table.frame.head(MOST_ROWS).astype(object).itertuples(index=False)
    ]

"""Tables that any spreadsheet opens safely and that read back exactly."""

from pathlib import Path

import pandas as pd

_MISSING = "n/a"
# A spreadsheet takes text that starts with one of these for a formula; an apostrophe stops it.
# Text that could be mistaken for the guard, or for a missing value, is guarded as well.
_GUARDED = r"^(?=\s*[=+\-@]|['\t]|n/a$)"


def _guard(text: pd.Series | pd.Index) -> pd.Series | pd.Index:
    # A bare carriage return would not be quoted, and would end the row.
    text = text.astype("str").astype(object).str.replace(r"\r\n?", "\n", regex=True)
    return text.str.replace(_GUARDED, "'", regex=True)


def write_table(table: pd.DataFrame, path: Path) -> dict[str, str]:
    """Write a table without its index, and return the column types that ``read_table`` needs."""
    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    safe = table.copy()
    for name in text:
        safe[name] = _guard(table[name])
    safe.columns = _guard(table.columns)
    safe.to_csv(path, sep="\t", index=False, na_rep=_MISSING, lineterminator="\n")
    return {str(name): "str" if name in text else str(table[name].dtype) for name in table}


def read_table(path: Path, types: dict[str, str]) -> pd.DataFrame:
    table = pd.read_csv(
        path,
        sep="\t",
        header=0,
        names=list(types),
        dtype=types,
        na_values=[_MISSING],
        keep_default_na=False,
    )
    for name in [name for name, kind in types.items() if kind == "str"]:
        table[name] = table[name].str.removeprefix("'")
    return table

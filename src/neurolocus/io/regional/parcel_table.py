"""Maps given as one table: a row for each scan, and a column for each parcel."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from neurolocus.data import Regions
from neurolocus.data.columns import as_text, canonical
from neurolocus.errors import InputError, listing
from neurolocus.io.arrays import Stored
from neurolocus.io.tables.cells import is_number

_FEWEST_PARCELS = 10
_ABOUT_SCANS = re.compile(
    r"age|sex|gender|group|diagnosis|condition|handedness|iq|e?t?icv|etiv|tr|volumes|mean_fd"
    r"|column \d+|cutoff"
)


def _parcels(table: pd.DataFrame) -> list[str]:
    numbers = table.select_dtypes("number")
    return [column for column in numbers if not _ABOUT_SCANS.fullmatch(canonical(column))]


def has_parcels(table: pd.DataFrame) -> bool:
    """Whether a table has more columns of numbers than one about the participants would."""
    return len(_parcels(table)) >= _FEWEST_PARCELS


def split_parcels(
    table: pd.DataFrame, name: str, regions: Regions | None, *, surely: bool
) -> tuple[pd.DataFrame, list[Stored]]:
    """The columns about the scans, and each row's values on the parcels."""
    parcels = _parcels(table)
    _refuse_stray_words(table, parcels, name)
    if regions is not None:
        known = {canonical(v) for c in regions.table for v in as_text(regions.table[c])}
        listed = [column for column in table.select_dtypes("number") if canonical(column) in known]
        parcels = listed if len(listed) == len(regions) else parcels
    if len(parcels) < (2 if surely or regions is not None else _FEWEST_PARCELS):
        raise InputError(
            f"{name} has no column 'path' that names the scans' files; its columns are "
            f"{listing(table.columns, 12)}. Add one, or give this table with --table beside a "
            "folder of scans. If its numbers are maps over parcels, add --holds maps."
        )
    values, names = table[parcels].to_numpy(np.float32), tuple(parcels)
    rows = [replace(Stored.of(row, name), names=names) for row in values]
    return table.drop(columns=parcels), rows


def _refuse_stray_words(table: pd.DataFrame, parcels: list[str], name: str) -> None:
    """One mistyped cell turns a parcel into a column of text, which must not pass unseen."""
    if len(parcels) < 2:
        return
    for column in table.loc[:, parcels[0] :].select_dtypes("str"):
        words = table[column].dropna()
        wrong = words[~words.map(is_number).astype(bool)]
        if 0 < len(wrong) <= len(words) / 2:
            raise InputError(
                f"Column '{column}' of {name} has {listing(wrong.unique(), 3)} among its numbers. "
                "Correct it, or write n/a."
            )

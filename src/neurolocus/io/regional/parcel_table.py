"""Maps given as one table: a row for each scan, and a column for each parcel."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from neurolocus.data import Regions
from neurolocus.data.columns import as_text, canonical
from neurolocus.data.scans import KEYS
from neurolocus.errors import InputError, listing
from neurolocus.io.arrays import Stored
from neurolocus.io.tables.numbers import stray_words

_FEWEST_PARCELS = 10
_SUMMARY = r"(?i)((grand )?total|sum|mean|average|median|sd|std):?"
_ABOUT_SCANS = re.compile(
    r"age|sex|gender|group|diagnosis|condition|handedness|iq|e?t?icv|etiv|tr|volumes|mean_fd"
    r"|dof|column \d+|cutoff"
)


def _parcels(table: pd.DataFrame) -> list[str]:
    if {"source", "dof"} <= set(table):  # A copy of sdi.tsv: scores and the like come first.
        table = table.loc[:, "dof":]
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
    _refuse_what_is_no_map(table, parcels, name)
    if regions is not None:
        known = {canonical(v) for c in regions.table for v in as_text(regions.table[c])}
        listed = [column for column in table.select_dtypes("number") if canonical(column) in known]
        parcels = listed if len(listed) == len(regions) else parcels
    if surely and len(parcels) < 2:
        raise InputError(
            f"A map needs at least 2 parcels, but {name} has numbers for {len(parcels)}; its "
            f"columns are {listing(table.columns, 12)}. Give a column of numbers for each parcel."
        )
    if len(parcels) < (2 if surely or regions is not None else _FEWEST_PARCELS):
        raise InputError(
            f"{name} has no column 'path' that names the scans' files; its columns are "
            f"{listing(table.columns, 12)}. Add one, or give this table with --table beside a "
            "folder of scans. If its numbers are maps over parcels, add --holds maps."
        )
    values, names = table[parcels].to_numpy(np.float32), tuple(parcels)
    rows = [replace(Stored.of(row, name), names=names) for row in values]
    return table.drop(columns=parcels), rows


def _refuse_what_is_no_map(table: pd.DataFrame, parcels: list[str], name: str) -> None:
    """A mistyped cell would cost a parcel unseen, and a row of totals would pass for a subject."""
    if len(parcels) < 2:
        return
    about = table.drop(columns=[*KEYS, "site", "family"], errors="ignore")
    among = about.loc[:, parcels[0] : parcels[-1]].select_dtypes("str")
    amounts = {c: list(among[c].dropna()) for c in among if among[c].str.match(r"\W?\d").all()}
    for column, words in (amounts | stray_words(about)).items():
        raise InputError(
            f"Column '{column}' of {name} has {listing(words, 3)} where numbers belong. "
            "Correct that, or write n/a."
        )
    if (sums := table["subject"].str.fullmatch(_SUMMARY)).any():
        raise InputError(
            f"{name} has a row {listing(table['subject'][sums])}, which is no scan. Delete it."
        )

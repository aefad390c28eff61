"""What a region's name says about it."""

from dataclasses import replace

import pandas as pd

from neurolocus.data import Regions

_SCHAEFER = r"^(?:\d+networks_)?[LR]H_([A-Za-z]+)_(?:\w+_)?\d+$"


def side_of(names: pd.Series) -> pd.Series:
    """``L`` or ``R`` where one side starts or ends a name: ``LH_Vis_1``, ``Precentral_R``."""
    text = names.astype("str").str.replace(r"(?i)^(\d+networks_|ctx[-_])", "", regex=True)
    sides = pd.Series(None, index=names.index, dtype="str")
    # A last "_l" stands for "lateral" in some atlases, so a lone letter must be a capital there.
    for pattern in (r"[-_. ](?:(?i:{words})|{side})$", r"^(?i:{words}|{side})(?:[-_. ]|$)"):
        for side, words in (("L", "lh|left"), ("R", "rh|right")):
            sides[text.str.contains(pattern.format(words=words, side=side), na=False)] = side
    return sides


def with_known_labels(regions: Regions) -> Regions:
    """Add the networks and hemispheres that the names give, unless the table has its own."""
    table = regions.table
    if "name" not in table:
        return regions
    networks = table["name"].astype("str").str.extract(f"(?i){_SCHAEFER}")[0]
    found = {"hemi": side_of(table["name"]), "network": networks}
    added = {
        column: values
        for column, values in found.items()
        if values.notna().mean() >= 0.5 and (column not in table or table[column].isna().all())
    }
    return replace(regions, table=table.assign(**added))

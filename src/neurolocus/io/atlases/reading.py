"""Whatever ``--regions`` was given, to regions."""

from pathlib import Path

import pandas as pd

from neurolocus.data import Regions
from neurolocus.io.atlases.names import with_known_labels
from neurolocus.io.atlases.table import regions_from_table
from neurolocus.io.tables import read_table


def read_regions(spec: str | Path | pd.DataFrame | Regions) -> Regions:
    """The regions of a table, a label image or a named atlas."""
    if isinstance(spec, Regions):
        return spec
    if isinstance(spec, pd.DataFrame):
        return with_known_labels(regions_from_table(spec, "The regions table"))
    return with_known_labels(regions_from_table(read_table(Path(spec)), Path(spec).name))

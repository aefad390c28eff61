"""``neurolocus.read``: any INPUT to scans."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from neurolocus.data import Scans
from neurolocus.data.scans import Missing

Source = str | Path | np.ndarray | Scans


class ReadOptions(TypedDict, total=False):
    table: str | Path | pd.DataFrame | None
    regions: str | Path | pd.DataFrame | None
    where: Mapping[str, object] | Sequence[str] | str | None
    missing: Missing | None


def read(source: Source, **options: Unpack[ReadOptions]) -> Scans:
    if isinstance(source, Scans) and not options:
        return source
    raise NotImplementedError

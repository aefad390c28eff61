"""Several tables of one shape as one long table."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import pandas as pd

Key = TypeVar("Key", bound=Hashable)


def stack(tables: Mapping[Key, pd.DataFrame], *names: str) -> pd.DataFrame:
    """The rows of all tables, with each table's key in the first columns, called ``names``."""
    return pd.concat(tables, names=[*names, None]).reset_index(list(names)).reset_index(drop=True)

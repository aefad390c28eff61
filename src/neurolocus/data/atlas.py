"""Regions together with the label image that draws them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurolocus.data.regions import Regions
from neurolocus.data.spaces import DenseSpace


@dataclass(frozen=True, eq=False, repr=False)
class Atlas(Regions):
    """``labels`` holds, for each location of ``space``, its region's ``number``, or 0 for none."""

    space: DenseSpace
    labels: np.ndarray
    files: tuple[Path, ...] = ()

"""A made-up atlas that looks enough like a brain to be drawn in one."""

import numpy as np
import pandas as pd

from neurolocus.data import Regions

_CENTRE = np.array([0, -17, 4])
_RADII = np.array([60, 78, 64])


def make_atlas(count: int, networks: int) -> Regions:
    """Regions spread over a dome, in networks that are bands from back to front."""
    step = np.arange(count)
    # A Fibonacci spiral covers the dome evenly.
    height = 1 - 1.25 * (step + 0.5) / count
    angle = step * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - height**2)
    xyz = _CENTRE + _RADII * np.c_[radius * np.cos(angle), radius * np.sin(angle), height]
    xyz = xyz[np.argsort(xyz[:, 1])].round(1)
    network = pd.Series([f"Net{i}" for i in step * networks // count + 1])
    name = network + "_" + (network.groupby(network).cumcount() + 1).astype("str")
    table = pd.DataFrame({"number": step + 1, "name": name, "network": network})
    return Regions(table.assign(x=xyz[:, 0], y=xyz[:, 1], z=xyz[:, 2]))

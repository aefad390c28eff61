"""How strongly each network goes with each component."""

from pathlib import Path

import numpy as np
import pandas as pd

from neurolocus.data import Connectomes, Maps, Regions
from neurolocus.data.atlas import Atlas
from neurolocus.data.edges import to_matrix
from neurolocus.data.spaces import DenseSpace, Grayordinates, Surface, Volume
from neurolocus.errors import InputError
from neurolocus.io.atlases import read_regions
from neurolocus.io.images.image import file_positions
from neurolocus.io.images.membership import labels_on
from neurolocus.methods.subgroups.result import PCS


def read_networks(
    space: object, source: str | Path | None
) -> tuple[pd.DataFrame | None, tuple[Path, ...]]:
    """Each location's ``network`` and ``hemi``, if networks are known, and the files read."""
    if isinstance(space, Regions):
        if source is not None:
            raise InputError(
                "--networks is for voxels and vertices. For regions, give --regions a table with "
                "a 'network' column, or add --labels yeo."
            )
        known = space.networks is not None
        return space.table.reindex(columns=["network", "hemi"]) if known else None, ()
    if source is None:
        return None, ()
    atlas = read_regions(source)
    if not (isinstance(atlas, Atlas) and isinstance(space, DenseSpace)):
        raise InputError(f"--networks must be a label image, but {source} only lists regions.")
    position = regions_at(space, atlas)
    if (position < 0).all():
        raise InputError(f"--networks {source} covers no part of the maps. Check their spaces.")
    names = np.array([*(atlas.networks or atlas.names), None])[position]
    table = pd.DataFrame({"network": names, "hemi": _sides(space)})
    return table.iloc[np.argsort(position, kind="stable")], atlas.files


def regions_at(space: DenseSpace, atlas: Atlas) -> np.ndarray:
    """For each location, the position of its region in the atlas, or -1."""
    numbers = labels_on(space, atlas.space, atlas.labels, "The atlas")
    if isinstance(space, Volume):
        numbers = numbers[file_positions(space.voxels, space.shape)]
    return pd.Index(atlas.numbers).get_indexer(numbers)


def _sides(space: DenseSpace) -> np.ndarray:
    if isinstance(space, Surface):
        return space.hemi
    if isinstance(space, Grayordinates):
        return pd.Series(space.structures).str.extract(r"_(L)EFT$|_(R)IGHT$").T.bfill().iloc[0]
    return np.where(space.coordinates[:, 0] < 0, "L", "R")


def regression_maps(maps: Maps | Connectomes, task: str) -> np.ndarray:
    """(component, location) t values. A region of a connectome has the mean of its edges."""
    table = maps.table
    t = maps.values[(table["task"] == task) & (table["of"] == "component")][-len(PCS) :]
    if isinstance(maps, Connectomes):
        return to_matrix(t).sum(axis=2) / (len(maps.space) - 1)
    return t


def loadings(maps: Maps | Connectomes, networks: pd.DataFrame) -> pd.DataFrame:
    """The mean t of the regression in each network: in both hemispheres, and in each."""
    networks = networks[networks["network"].notna() & (networks["network"] != "none")]
    sides = pd.concat([networks.assign(hemi="both"), networks[networks["hemi"].isin(["L", "R"])]])
    tables = []
    for task in maps.table["task"].unique():
        t = pd.DataFrame(regression_maps(maps, task).T.astype(float), columns=PCS)
        groups = sides.join(t).assign(task=task).groupby(["task", "network", "hemi"], sort=False)
        tables.append(groups.size().rename("locations").to_frame().join(groups.mean()))
    return pd.concat(tables).reset_index()


def regional_strength(
    maps: Maps | Connectomes, task: str, component: int, regions: Regions
) -> np.ndarray | None:
    """The size of a component's t in each of these regions, if they can be found in the maps."""
    t, space = pd.Series(regression_maps(maps, task)[component - 1]), maps.space
    if isinstance(space, Regions):
        ours = pd.MultiIndex.from_arrays([regions.numbers, regions.names])
        position = ours.get_indexer(pd.MultiIndex.from_arrays([space.numbers, space.names]))
        if (position < 0).any() or len(space) < 0.9 * len(regions):
            return None
    elif isinstance(space, DenseSpace) and isinstance(regions, Atlas):
        try:
            position = regions_at(space, regions)
        except InputError:  # The maps lie on a surface and the series in a volume, or the reverse.
            return None
    else:
        return None
    return t.groupby(position).mean().abs().reindex(range(len(regions))).to_numpy()

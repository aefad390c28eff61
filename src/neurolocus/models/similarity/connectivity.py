"""The similarity of connectivity profiles, from time x time kernels.

The profile of a series x is X x, where X holds the person's series at all locations. So two
people's profiles have the inner product x_i' (X_i' X_j) x_j, and no connectome need be formed.
Only in a space so small that a connectome is hardly larger than the series is that quicker.
"""

import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from neurolocus.compute import Compute
from neurolocus.compute.device import Device, full_precision, to_device
from neurolocus.models.patches import Members
from neurolocus.models.searchlights import Searchlights
from neurolocus.models.similarity.local import FEWEST, batch_values, correlations

_SCALES = ("all", "coarse", "fine")

_BLOCK_PRODUCTS = 8e10
"""Pairs x locations x volumes^2 in a block on the CPU: a few seconds."""

_FEWEST_GROUPS = 5


class _Person(NamedTuple):
    """``rows`` are the series, with their ``mean`` over locations, or else the centred profiles.

    The rest is per searchlight member. ``unit`` scales its residual to length 1. ``levels`` is
    the mean of its profile less the searchlight's, at the scales ``all`` and ``fine``.
    """

    rows: np.ndarray
    mean: np.ndarray | None
    unit: np.ndarray
    levels: np.ndarray


def connectivity(data: np.ndarray, lights: Searchlights, compute: Compute) -> dict[str, np.ndarray]:
    """The correlation of two people's target x location matrices of correlations."""
    order = np.concatenate([tile.lights for tile in lights.tiles])
    members = Members(lights.starts, lights.members)
    people = dict(enumerate(compute.map(partial(_person, members, order), list(data))))
    size = _group_size(data, compute)
    groups = [range(len(data))[start : start + size] for start in range(0, len(data), size)]
    blocks = [
        [(i, j) for i in rows for j in columns if i <= j]
        for rows, columns in itertools.combinations_with_replacement(groups, 2)
    ]
    items = [(pairs, {i: people[i] for pair in pairs for i in pair}) for pairs in blocks]
    work = partial(_block, members, order, compute.device, batch_values(compute) // data.shape[2])
    products = np.empty((len(data), len(data), 3, len(lights)), np.float32)
    answers = compute.blocks(work, items, label="Connectivity", on_device=True)
    for answer, pairs in zip(answers, blocks, strict=True):
        products[tuple(zip(*pairs, strict=True))] = answer
    return {
        scale: correlations(products[:, :, k].transpose(2, 0, 1), lights.sizes >= FEWEST[scale])
        for k, scale in enumerate(_SCALES)
    }


def is_small(locations: int, volumes: int) -> bool:
    """Whether the profiles themselves are formed."""
    return locations <= 2 * volumes


def _group_size(data: np.ndarray, compute: Compute) -> int:
    """A block pairs two groups of people, so that each series is sent for several pairs."""
    most, locations, volumes = data.shape
    if compute.device != "cuda":
        brief = math.isqrt(int(_BLOCK_PRODUCTS / (locations * volumes**2)))
        most = max(1, min(brief, most // _FEWEST_GROUPS))
    # Two groups, as given and centred, in half of the memory.
    return compute.block_size(8 * data[0].nbytes, most)


def _totals(values: np.ndarray, lights: Members) -> np.ndarray:
    return np.add.reduceat(values, lights.starts[:-1], dtype=float)


def _centred(values: np.ndarray, lights: Members) -> np.ndarray:
    return values - np.repeat(_totals(values, lights) / lights.sizes, lights.sizes)


def _person(lights: Members, order: np.ndarray, series: np.ndarray) -> _Person:
    from neurolocus.models.similarity.residuals import split_products

    squares = split_products(series, series, lights.starts, lights.members, order)[1]
    varied = squares > 1e-10 * series.shape[1]
    unit = varied / np.sqrt(np.where(varied, squares, 1))
    mean = series.mean(axis=0, dtype=float)
    level = _centred(np.einsum("vt,t->v", series, mean)[lights.members], lights)
    levels = np.array([level, _centred(unit * level, lights)], np.float32)
    if is_small(*series.shape):
        return _Person(series @ (series - mean.astype(np.float32)).T, None, unit, levels)
    return _Person(series, mean.astype(np.float32), unit, levels)


def _block(
    lights: Members,
    order: np.ndarray,
    device: Device,
    at_once: int,
    item: tuple[list[tuple[int, int]], dict[int, _Person]],
) -> np.ndarray:
    """(pair, scale, searchlight)."""
    from neurolocus.models.similarity.residuals import splitter

    (pairs, people), split = item, splitter(lights, order, device, at_once)
    rows = {i: to_device(person.rows, device) for i, person in people.items()}
    centred = {
        i: rows[i] - to_device(person.mean, device)
        for i, person in people.items()
        if person.mean is not None
    }
    found = []
    with full_precision(device):
        for i, j in pairs:
            carried = rows[j] @ (centred[j].T @ centred[i]) if centred else rows[j]
            found.append(_products(lights, people[i], people[j], *split(rows[i], carried)))
    return np.array(found, np.float32)


def _products(
    lights: Members, a: _Person, b: _Person, coarse: np.ndarray, fine: np.ndarray
) -> np.ndarray:
    """(scale, searchlight): the inner product of two people's centred signatures.

    Each profile is split into its mean over the targets and the rest. Subtracting the means
    afterwards instead would lose the digits that a strong global signal takes up.
    """
    of_all, of_fine = len(a.rows) * a.levels * b.levels
    whole = _totals(fine + of_all, lights) + lights.sizes * coarse
    return np.array([whole, coarse, _totals(fine * a.unit * b.unit + of_fine, lights)])

"""The similarity of connectivity profiles, from time x time kernels.

The profile of a series x is X x, where X holds the person's series at all locations. So two
people's profiles have the inner product x_i' (X_i' X_j) x_j, and no connectome is ever formed.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from neurolocus.compute import Compute
from neurolocus.models.searchlights import Searchlights
from neurolocus.models.similarity.local import FEWEST, correlations

_SCALES = ("all", "coarse", "fine")


class _Person(NamedTuple):
    """``centred`` is ``series`` less its mean over locations; the rest is per searchlight member.

    ``unit`` scales its residual to length 1. ``levels`` is the mean of its profile less the
    searchlight's, at the scales ``all`` and ``fine``.
    """

    series: np.ndarray
    centred: np.ndarray
    unit: np.ndarray
    levels: np.ndarray


def connectivity(data: np.ndarray, lights: Searchlights, compute: Compute) -> dict[str, np.ndarray]:
    """The correlation of two people's target x location matrices of correlations."""
    order = np.concatenate([tile.lights for tile in lights.tiles])
    people = list(compute.map(partial(_person, lights, order), list(data)))
    first, second = np.triu_indices(len(data))
    pairs = [(people[i], people[j]) for i, j in zip(first, second, strict=True)]
    products = np.empty((len(data), len(data), 3, len(lights)), np.float32)
    answers = compute.map(partial(_products, lights, order), pairs, label="Connectivity")
    for answer, i, j in zip(answers, first, second, strict=True):
        products[i, j] = answer
    return {
        scale: correlations(products[:, :, k].transpose(2, 0, 1), lights.sizes >= FEWEST[scale])
        for k, scale in enumerate(_SCALES)
    }


def _totals(values: np.ndarray, lights: Searchlights) -> np.ndarray:
    return np.add.reduceat(values, lights.starts[:-1], dtype=float)


def _centred(values: np.ndarray, lights: Searchlights) -> np.ndarray:
    return values - np.repeat(_totals(values, lights) / lights.sizes, lights.sizes)


def _person(lights: Searchlights, order: np.ndarray, series: np.ndarray) -> _Person:
    from neurolocus.models.similarity.residuals import split_products

    squares = split_products(series, series, lights.starts, lights.members, order)[1]
    varied = squares > 1e-10 * series.shape[1]
    unit = varied / np.sqrt(np.where(varied, squares, 1))
    mean = series.mean(axis=0, dtype=float)
    level = _centred(np.einsum("vt,t->v", series, mean)[lights.members], lights)
    levels = np.array([level, _centred(unit * level, lights)], np.float32)
    return _Person(series, series - mean.astype(np.float32), unit, levels)


def _products(lights: Searchlights, order: np.ndarray, pair: tuple[_Person, _Person]) -> np.ndarray:
    """(scale, searchlight): the inner product of two people's centred signatures.

    Each profile is split into its mean over the targets and the rest. Subtracting the means
    afterwards instead would lose the digits that a strong global signal takes up.
    """
    from neurolocus.models.similarity.residuals import split_products

    a, b = pair
    carried = np.linalg.multi_dot([b.series, b.centred.T, a.centred])
    coarse, fine = split_products(a.series, carried, lights.starts, lights.members, order)
    of_all, of_fine = len(a.series) * a.levels * b.levels
    whole = _totals(fine + of_all, lights) + lights.sizes * coarse
    return np.array([whole, coarse, _totals(fine * a.unit * b.unit + of_fine, lights)])

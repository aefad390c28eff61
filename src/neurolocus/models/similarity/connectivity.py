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
    """``unit`` scales each member's residual to length 1; ``sums`` adds each scale's profiles."""

    series: np.ndarray
    unit: np.ndarray
    sums: np.ndarray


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


def _person(lights: Searchlights, order: np.ndarray, series: np.ndarray) -> _Person:
    from neurolocus.models.similarity.residuals import split_products

    squares = split_products(series, series, lights.starts, lights.members, order)[1]
    varied = squares > 1e-10 * series.shape[1]
    unit = varied / np.sqrt(np.where(varied, squares, 1))
    degree = np.einsum("vt,t->v", series, series.sum(axis=0, dtype=float))[lights.members]
    whole = _totals(degree, lights)
    mean = whole / lights.sizes
    fine = _totals(unit * (degree - np.repeat(mean, lights.sizes)), lights)
    return _Person(series, unit, np.array([whole, mean, fine]))


def _products(lights: Searchlights, order: np.ndarray, pair: tuple[_Person, _Person]) -> np.ndarray:
    """(scale, searchlight): the inner product of two people's centred signatures."""
    from neurolocus.models.similarity.residuals import split_products

    a, b = pair
    carried = np.linalg.multi_dot([b.series, b.series.T, a.series])
    coarse, fine = split_products(a.series, carried, lights.starts, lights.members, order)
    sizes = lights.sizes
    inner = [
        _totals(fine, lights) + sizes * coarse,
        coarse,
        _totals(fine * a.unit * b.unit, lights),
    ]
    lengths = len(a.series) * np.array([sizes, np.ones_like(sizes), sizes])
    return inner - a.sums * b.sums / lengths

"""Inner products of centred maps. Every distance between subjects or clusters follows from them."""

import functools

import numpy as np

from neurolocus.compute import Compute

_ROWS, _COLUMNS = 1024, 2048


def gram_matrix(values: np.ndarray, compute: Compute) -> np.ndarray:
    """X X' in double precision, for X the (subject, location) values less the mean map.

    Single precision would be twice as quick, but now and then it changes which clusters merge.
    """
    count, width = values.shape
    centre = values.mean(axis=0).astype(float)
    rows = [slice(at, at + _ROWS) for at in range(0, count, _ROWS)]
    columns = [slice(at, at + _COLUMNS) for at in range(0, width, _COLUMNS)]
    tiles = [(a, b, c) for at, a in enumerate(rows) for b in rows[: at + 1] for c in columns]
    gram = np.zeros((count, count))
    products = compute.map(functools.partial(_tile, values, centre), tiles, label="Distances")
    for product, (a, b, _) in zip(products, tiles, strict=True):
        gram[a, b] += product
    for at, a in enumerate(rows):
        gram[: at * _ROWS, a] = gram[a, : at * _ROWS].T
    return recentre(gram)


def _tile(values: np.ndarray, centre: np.ndarray, tile: tuple[slice, slice, slice]) -> np.ndarray:
    a, b, columns = tile
    first = values[a, columns] - centre[columns]
    return first @ (first if a == b else values[b, columns] - centre[columns]).T


def recentre(gram: np.ndarray) -> np.ndarray:
    """Move the origin to the mean of these subjects, in place."""
    offset = gram.mean(axis=0, dtype=float)
    offset -= offset.mean() / 2
    gram -= offset
    gram -= offset[:, None]
    return gram


def squared_distances(gram: np.ndarray) -> np.ndarray:
    squares = -2 * gram
    squares += gram.diagonal()
    squares += gram.diagonal()[:, None]
    return np.maximum(squares, 0, out=squares)

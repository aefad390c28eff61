"""The indices that need only a searchlight's own series: responses, and their geometry."""

from functools import partial

import numpy as np

from neurolocus.compute import Compute
from neurolocus.models.searchlights import Searchlights, Tile

FEWEST = {"all": 1, "coarse": 1, "fine": 2, "geometry": 3}
"""The locations that a searchlight needs for each to be defined."""

_ROUNDING = 1e-6


def correlations(products: np.ndarray, defined: np.ndarray) -> np.ndarray:
    """(searchlight, subject, subject) centred inner products to (searchlight, pair)."""
    first, second = np.triu_indices(products.shape[-1], 1)
    squares = products.diagonal(axis1=1, axis2=2)
    defined = defined & (squares > 0).all(axis=1)
    norms = np.sqrt(np.where(defined[:, None], squares, np.nan))
    return (products[:, first, second] / (norms[:, first] * norms[:, second])).astype(np.float32)


def response(data: np.ndarray, lights: Searchlights, compute: Compute) -> dict[str, np.ndarray]:
    """The correlation of two people's time x location matrices."""
    pairs = len(data) * (len(data) - 1) // 2
    found = np.empty((3, len(lights), pairs), np.float32)
    parts = compute.map(partial(_response, data, lights), lights.tiles, label="Responses")
    for part, tile in zip(parts, lights.tiles, strict=True):
        found[:, tile.lights] = part
    return dict(zip(("all", "coarse", "fine"), found, strict=True))


def _response(data: np.ndarray, lights: Searchlights, tile: Tile) -> list[np.ndarray]:
    block = data.transpose(1, 0, 2)[tile.locations]
    inside = np.zeros((len(tile.lights), len(block)), np.float32)
    for row, light in zip(inside, tile.lights, strict=True):
        row[np.searchsorted(tile.locations, lights[light])] = 1
    sizes = lights.sizes[tile.lights]
    whole = np.tensordot(inside.astype(float), block @ block.mT, 1)
    sums = np.tensordot(inside, block, 1)
    coarse = (sums @ sums.mT) / sizes[:, None, None]
    # The residuals are orthogonal to the mean, so their products are what the mean leaves.
    fine = whole - coarse
    varied = (fine.diagonal(0, 1, 2) > _ROUNDING * whole.diagonal(0, 1, 2)).all(axis=1)
    return [
        correlations(whole, sizes >= FEWEST["all"]),
        correlations(coarse, sizes >= FEWEST["coarse"]),
        correlations(fine, varied & (sizes >= FEWEST["fine"])),
    ]


def geometry(data: np.ndarray, lights: Searchlights, compute: Compute) -> dict[str, np.ndarray]:
    """The correlation of two people's time x time matrices of correlation distances."""
    found = np.empty((len(lights), len(data) * (len(data) - 1) // 2), np.float32)
    parts = compute.map(partial(_geometry, data, lights), lights.tiles, label="Geometry")
    for part, tile in zip(parts, lights.tiles, strict=True):
        found[tile.lights] = part
    return {"all": found}


def _geometry(data: np.ndarray, lights: Searchlights, tile: Tile) -> np.ndarray:
    products = np.array([_rdm_products(data.take(lights[s], axis=1)) for s in tile.lights])
    return correlations(products, lights.sizes[tile.lights] >= FEWEST["geometry"])


def _rdm_products(patterns: np.ndarray) -> np.ndarray:
    """Centred inner products of the off-diagonal parts of Z'Z, Z being the unit patterns."""
    people, size, volumes = patterns.shape
    patterns -= patterns.mean(axis=1, keepdims=True)
    lengths = np.einsum("skt,skt->st", patterns, patterns)
    seen = lengths > _ROUNDING**2
    patterns *= (seen / np.sqrt(np.where(seen, lengths, 1)))[:, None]
    if people * size**2 < volumes * (size + 3 * people):
        # <Zi'Zi, Zj'Zj> = |Zi Zj'|^2, and Zi Zj' is only size x size.
        flat, inner = patterns.reshape(-1, volumes), np.zeros((people, people))
        cross = (flat @ flat.T).reshape(people, size, -1)
        inner += np.einsum("ika,ika->ia", cross, cross).reshape(people, people, size).sum(axis=2)
    else:
        inner = np.zeros((people, people))
        step = max(1, 2**18 // (people * volumes))
        for start in range(0, volumes, step):
            rows = (patterns[:, :, start : start + step].mT @ patterns).reshape(people, -1)
            inner += rows @ rows.T
    diagonal = seen.astype(float)
    totals = (patterns.sum(axis=2).astype(float) ** 2).sum(axis=1) - diagonal.sum(axis=1)
    return inner - diagonal @ diagonal.T - np.outer(totals, totals) / (volumes * (volumes - 1))

"""The indices that need only a searchlight's own series: responses, and their geometry."""

from collections.abc import Callable
from functools import partial

import numpy as np
from array_api_compat import array_namespace

from neurolocus.compute import Compute, Lazy
from neurolocus.compute.device import Array, Device, full_precision, to_device, to_numpy
from neurolocus.models.patches import Members, blocks_for, joined, patches
from neurolocus.models.searchlights import Searchlights, Tile

FEWEST = {"all": 1, "coarse": 1, "fine": 2, "geometry": 3}
"""The locations that a searchlight needs for each to be defined."""

_ROUNDING = 1e-6

_BATCH_VALUES = {"cpu": 2**18, "torch": 2**20, "cuda": 2**29}
"""Of the largest array of a batch of searchlights. On a core it fits the cache."""

_BYTES_PER_VALUE = 40
_SECONDS_PER_PRODUCT = 1.5e-11

Measure = Callable[[Array, Members, list[Tile], Device], np.ndarray]
"""From a patch's data, searchlights and tiles to (scale, searchlight, pair)."""


def correlations(products: np.ndarray, defined: np.ndarray) -> np.ndarray:
    """(searchlight, subject, subject) centred inner products to (searchlight, pair)."""
    first, second = np.triu_indices(products.shape[-1], 1)
    squares = products.diagonal(axis1=1, axis2=2)
    defined = defined & (squares > 0).all(axis=1)
    norms = np.sqrt(np.where(defined[:, None], squares, np.nan))
    return (products[:, first, second] / (norms[:, first] * norms[:, second])).astype(np.float32)


def response(data: np.ndarray, lights: Searchlights, compute: Compute) -> dict[str, np.ndarray]:
    """The correlation of two people's time x location matrices."""
    return _by_patch(_response, ("all", "coarse", "fine"), data, lights, compute, "Responses")


def geometry(data: np.ndarray, lights: Searchlights, compute: Compute) -> dict[str, np.ndarray]:
    """The correlation of two people's time x time matrices of correlation distances."""
    measure = partial(_geometry, batch_values(compute))
    return _by_patch(measure, ("all",), data, lights, compute, "Geometry")


def batch_values(compute: Compute) -> int:
    """The size of the largest array to make at once. On the CPU it is fixed, as are the answers."""
    most = _BATCH_VALUES[compute.device]
    return most if compute.device == "cpu" else compute.block_size(_BYTES_PER_VALUE, most)


def _by_patch(
    measure: Measure,
    scales: tuple[str, ...],
    data: np.ndarray,
    lights: Searchlights,
    compute: Compute,
    label: str,
) -> dict[str, np.ndarray]:
    people, locations, volumes = data.shape
    if compute.device == "cpu":
        sides = np.minimum(people * lights.sizes.astype(float), volumes)
        products = people * volumes * (sides @ lights.sizes)
        count = blocks_for(_SECONDS_PER_PRODUCT * products, each=1.5)
    else:
        room = batch_values(compute)
        count = 1 + int(max(data.size / room, locations / room**0.5))
    parts = patches(lights, count)
    items = Lazy(lambda part: (data.take(part.locations, axis=1), part.own, part.tiles), parts)
    work = partial(_on_device, measure, compute.device)
    found = np.empty((len(scales), len(lights), people * (people - 1) // 2), np.float32)
    answers = compute.blocks(work, items, label=label, on_device=True)
    for answer, part in zip(answers, parts, strict=True):
        found[:, part.lights] = answer
    return dict(zip(scales, found, strict=True))


def _on_device(
    measure: Measure, device: Device, item: tuple[np.ndarray, Members, list[Tile]]
) -> np.ndarray:
    with full_precision(device):
        return measure(to_device(item[0], device), *item[1:], device)


def _response(data: Array, lights: Members, tiles: list[Tile], device: Device) -> np.ndarray:
    tiles = tiles if device == "cpu" else [joined(tiles)]
    return np.concatenate([_tile_response(data, lights, tile, device) for tile in tiles], axis=1)


def _tile_response(data: Array, lights: Members, tile: Tile, device: Device) -> list[np.ndarray]:
    xp, sizes = array_namespace(data), lights.sizes[tile.lights]
    block = data.swapaxes(0, 1)[to_device(tile.locations, device)]
    members = np.searchsorted(tile.locations, lights.members[lights.padded(tile.lights)[0]])
    inside = xp.zeros((len(sizes), len(block)), dtype=xp.float32, device=data.device)
    inside[xp.arange(len(sizes), device=data.device)[:, None], to_device(members, device)] = 1
    inner = xp.astype(block @ block.mT, xp.float64)
    whole = to_numpy(xp.tensordot(xp.astype(inside, xp.float64), inner, axes=1))
    sums = xp.tensordot(inside, block, axes=1)
    coarse = to_numpy(sums @ sums.mT) / sizes[:, None, None]
    # The residuals are orthogonal to the mean, so their products are what the mean leaves.
    fine = whole - coarse
    varied = (fine.diagonal(0, 1, 2) > _ROUNDING * whole.diagonal(0, 1, 2)).all(axis=1)
    return [
        correlations(whole, sizes >= FEWEST["all"]),
        correlations(coarse, sizes >= FEWEST["coarse"]),
        correlations(fine, varied & (sizes >= FEWEST["fine"])),
    ]


def _geometry(
    room: int, data: Array, lights: Members, _tiles: list[Tile], device: Device
) -> np.ndarray:
    """Searchlights of one size go together, in batches whose arrays have about ``room`` values."""
    xp, (people, _, volumes), sizes = array_namespace(data), data.shape, lights.sizes
    everyone = xp.arange(people, device=data.device)[:, None]
    products = np.empty((len(sizes), people, people))
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        count = max(1, room // (people * size * max(volumes, people * size)))
        for batch in np.array_split(alike, -(-len(alike) // count)):
            members = to_device(lights.members[lights.padded(batch)[0]], device)
            products[batch] = to_numpy(_rdm_products(data[everyone, members[:, None]], room))
    return correlations(products, sizes >= FEWEST["geometry"])[None]


def _rdm_products(patterns: Array, room: int) -> Array:
    """Centred inner products of the off-diagonal parts of Z'Z, Z being the unit patterns."""
    xp, (count, people, size, volumes) = array_namespace(patterns), patterns.shape
    patterns -= xp.mean(patterns, axis=2, keepdims=True)
    lengths = _summed_squares(patterns)
    seen = lengths > _ROUNDING**2
    patterns *= (seen / xp.sqrt(xp.where(seen, lengths, 1.0)))[:, :, None]
    inner = xp.zeros((count, people, people), dtype=xp.float64, device=patterns.device)
    if people * size**2 < volumes * (size + 3 * people):
        # <Zi'Zi, Zj'Zj> = |Zi Zj'|^2, and Zi Zj' is only size x size.
        flat = patterns.reshape(count, -1, volumes)
        squares = _summed_squares((flat @ flat.mT).reshape(count, people, size, -1))
        inner += xp.sum(squares.reshape(count, people, people, size), axis=3)
    else:
        step = max(1, room // (count * people * volumes))
        for start in range(0, volumes, step):
            rows = (patterns[..., start : start + step].mT @ patterns).reshape(count, people, -1)
            inner += rows @ rows.mT
    diagonal, sums = (xp.astype(x, xp.float64) for x in (seen, xp.sum(patterns, axis=3)))
    totals = xp.sum(sums**2, axis=2) - xp.sum(diagonal, axis=2)
    mean = totals[:, :, None] * totals[:, None] / (volumes * (volumes - 1))
    return inner - diagonal @ diagonal.mT - mean


def _summed_squares(x: Array) -> Array:
    """Over the third of four axes. PyTorch's einsum would make tiny matrix products of it."""
    return np.einsum("lskt,lskt->lst", x, x) if isinstance(x, np.ndarray) else x.square().sum(2)

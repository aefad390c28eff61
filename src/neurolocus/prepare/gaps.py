"""Maps that are empty, and locations that some maps lack."""

from dataclasses import replace

import numpy as np

from neurolocus.data import Dropped, Maps, Regions
from neurolocus.errors import InputError, listing

_MOST_LOST = 0.1


def without_empty_maps(maps: Maps) -> Maps:
    low, high = np.fmin.reduce(maps.values, axis=1), np.fmax.reduce(maps.values, axis=1)
    empty = np.isnan(low) | ((low == high) & (maps.values.shape[1] > 1))
    if empty.all():
        raise InputError("Every map is constant or missing throughout. Check how they were made.")
    if empty.any():
        maps = maps.noting(f"Left out empty maps: {listing(np.array(maps.names)[empty])}.")
    return maps.drop(empty, "constant or missing throughout")


def without_gaps(maps: Maps) -> Maps:
    """Every map must have the same locations, so either locations or maps must go."""
    if np.isfinite(maps.values.sum(axis=1)).all():
        return maps
    gaps = ~np.isfinite(maps.values)
    lost, hopeless = gaps.any(axis=0), gaps.all(axis=0)
    own = gaps.sum(axis=1) - hopeless.sum()
    names, measured = np.array(maps.names), np.sum(~hopeless)
    if maps.missing == "drop-scans" and not own.all():
        maps = maps.drop(own > 0, [f"no value at {count:,} locations" for count in own[own > 0]])
        return _without_locations(maps, gaps[own == 0], hopeless)
    many = np.sum(lost & ~hopeless) > _MOST_LOST * measured
    if lost.all() or maps.missing == "drop-scans" or (many and maps.missing is None):
        raise InputError(
            f"{np.sum(lost & ~hopeless):,} of {measured:,} locations are NaN or empty in some maps "
            f"({names[own.argmax()]} lacks the most: {own.max():,}). --missing drop-regions keeps "
            f"all {len(maps)} maps and {np.sum(~lost):,} locations; --missing drop-scans keeps "
            f"{np.sum(own == 0)} maps and all locations. Or narrow them with --mask or --where."
        )
    return _without_locations(maps, gaps, lost)


def _without_locations(maps: Maps, gaps: np.ndarray, lost: np.ndarray) -> Maps:
    if not lost.any():
        return maps
    names = np.array(maps.names)

    def reason(locations: np.ndarray | list[int]) -> str:
        counts = gaps[:, locations].sum(axis=1)
        worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return f"NaN or empty in {listing(names[worst], 3)}"

    notes = [f"Left out {lost.sum():,} of {maps.space!r}, which are NaN or empty in some maps."]
    if isinstance(maps.space, Regions):
        places = np.flatnonzero(lost).tolist()
        dropped = [Dropped("region", maps.space.describe(at), reason([at])) for at in places]
    else:
        dropped = [Dropped("location set", f"{lost.sum():,} of {maps.space!r}", reason(lost))]
    kept = np.flatnonzero(~lost)
    return replace(
        maps,
        values=maps.values.take(kept, axis=1),
        space=maps.space.take(kept),  # type: ignore[attr-defined]
        log=maps.log.plus(dropped=dropped, notes=notes),
    )

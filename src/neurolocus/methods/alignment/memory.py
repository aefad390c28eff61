"""What ``align`` and ``idm`` will hold in memory, from the sizes alone."""

from collections.abc import Sequence

import numpy as np

from neurolocus.methods.alignment.plan import Lights, Plan
from neurolocus.methods.alignment.study import Study
from neurolocus.models.searchlights import Searchlights
from neurolocus.prepare.timeline import Part, volumes_in

_SAMPLED_LOCATIONS = 50


def series_bytes(study: Study, *parts: Part) -> float:
    """One person's series over the longest of these parts."""
    return 4.0 * len(study.space) * max(map(volumes_in, parts), default=0)


def loading_bytes(study: Study, *parts: Part) -> float:
    """A worker's: a run as read, and the copies of a part that are made or wait their turn."""
    width = max(len(study.space), study.columns.max() + 1)
    return 8.0 * width * max(study.lengths.values()) + 4 * series_bytes(study, *parts)


def testing_bytes(study: Study, test: Part) -> float:
    """Everyone's series, and their sum."""
    return (len(study.subjects) + 2) * series_bytes(study, test)


def _reach(lights: Searchlights) -> np.ndarray:
    """For a sample of locations, how many others each shares a searchlight with."""
    sample = np.linspace(0, len(lights.home) - 1, _SAMPLED_LOCATIONS).astype(int)
    return np.diff((lights.membership[:, sample].T.tocsr() @ lights.membership).indptr)


def transform_bytes(lights: Searchlights) -> float:
    return 4.0 * len(lights.home) * _reach(lights).mean()


def pattern_bytes(lights: Lights) -> float:
    """The entries that transforms have, whole and in patches, and the product that finds them."""
    return sum(6 * transform_bytes(one) for one in {lights.final, lights.draft})


def fitting_bytes(plan: Plan, lights: Lights, trains: Sequence[Part]) -> tuple[float, float]:
    """While a template is made and people are aligned to it: bytes held, and per block."""
    study, reference = plan.study, plan.reference
    # A draft has everyone's series; there are also sums, a target, and a person before and after.
    held = (5 + (len(study.subjects) if reference is None else 0)) * series_bytes(study, *trains)
    if reference is not None and reference.group is not None:
        trains = [*trains, reference.part]
    # A tile has products in both precisions and their sum; an SVD has its factors and workspace.
    tile, largest = float(_reach(lights.final).max()), float(lights.final.sizes.max())
    slices = 2 * series_bytes(study, *trains)
    return held, slices + 16 * tile**2 + 64 * largest**2


def template_bytes(plan: Plan) -> tuple[float, float]:
    """Other people's template: the most while it is built, and what is then kept."""
    if plan.reference is None or plan.reference.group is None:
        return 0, 0
    one = series_bytes(plan.study, plan.reference.part)
    return (len(plan.reference.group.subjects) + 6) * one, one

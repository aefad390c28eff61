"""A group's common space, and the target that leaves one member of the group out of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from neurolocus.compute import Compute
from neurolocus.models.procrustes.transforms import apply_transform, fit_transform, standardised
from neurolocus.models.searchlights import Searchlights

Loader = Callable[[], np.ndarray]
T = TypeVar("T")


def person_by_person(
    work: Callable[[int], T], people: Sequence[int], compute: Compute, label: str
) -> Iterator[T]:
    """One at a time, with progress: each person's searchlights already fill the cores."""
    return replace(compute, jobs=1).map(work, people, label=label)


@dataclass(frozen=True, eq=False)
class Draft:
    """Everyone's series after a first pass, and their sum."""

    aligned: list[np.ndarray]
    total: np.ndarray

    def without(self, person: int) -> np.ndarray:
        """The mean of the others. A target that held one's own noise would be fitted to it."""
        return standardised(self.total - self.aligned[person])


def _aligned(
    series: np.ndarray, target: np.ndarray, lights: Searchlights, compute: Compute
) -> np.ndarray:
    return apply_transform(fit_transform(series, target, lights, compute), series, lights, compute)


def draft_in_turn(people: Sequence[Loader], lights: Searchlights, compute: Compute) -> Draft:
    """Start from the first person, and align each of the others to the mean so far."""
    aligned = [people[0]()]
    total = aligned[0].copy()

    def join(person: int) -> np.ndarray:
        return _aligned(people[person](), standardised(total), lights, compute)

    for series in person_by_person(join, range(1, len(people)), compute, "Template, first pass"):
        aligned.append(series)
        total += series
    return Draft(aligned, total)


def draft_evenly(people: Sequence[Loader], lights: Searchlights, compute: Compute) -> Draft:
    """Align each person to the anatomical mean of the others, so that nobody comes first.

    In ``draft_in_turn`` one's place in the order becomes a trait, which would pass for an
    individual difference.
    """
    series = [load() for load in people]
    start = Draft(series, sum(series[1:], series[0]))

    def move(person: int) -> np.ndarray:
        return _aligned(series[person], start.without(person), lights, compute)

    moved = person_by_person(move, range(len(people)), compute, "Template, first pass")
    for person, aligned in enumerate(moved):
        series[person] = aligned
    return Draft(series, sum(series[1:], series[0]))


def build_template(people: Sequence[Loader], lights: Searchlights, compute: Compute) -> np.ndarray:
    """Draft in turn, realign each person to the mean of the others, and average."""
    draft = draft_in_turn(people, lights, compute)
    if len(people) == 1:
        return draft.total

    def realign(person: int) -> np.ndarray:
        return _aligned(people[person](), draft.without(person), lights, compute)

    second = person_by_person(realign, range(len(people)), compute, "Template, second pass")
    return standardised(sum(second, np.zeros_like(draft.total)))

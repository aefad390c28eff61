"""The individual-differences matrices of two test parts, with and without alignment."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from neurolocus.compute import Compute
from neurolocus.methods.alignment.evaluation import ALIGNMENTS
from neurolocus.methods.alignment.plan import Lights, Plan
from neurolocus.methods.alignment.reference import Reference
from neurolocus.methods.alignment.study import Study
from neurolocus.models.procrustes.templates import draft_evenly, person_by_person
from neurolocus.models.procrustes.transforms import apply_transform, as_matrix, fit_transform
from neurolocus.models.searchlights import Searchlights
from neurolocus.models.similarity.connectivity import connectivity
from neurolocus.models.similarity.local import geometry, response
from neurolocus.prepare.timeline import Part

Transforms = Literal["separate", "shared"]
INDICES = {"response": response, "connectivity": connectivity, "geometry": geometry}
SCALES = ("all", "coarse", "fine")


class Kind(NamedTuple):
    measure: str
    scale: str
    alignment: str


@dataclass(frozen=True, eq=False)
class Matrices:
    """``values`` is (kind, test part, searchlight, pair of subjects)."""

    kinds: list[Kind]
    values: np.ndarray


def kinds_of(indices: Sequence[str], scales: Sequence[str], *, align: bool) -> list[Kind]:
    """Correlating patterns removes their mean, so geometry has no separate scales."""
    return [
        Kind(index, scale, alignment)
        for index in indices
        for scale in (("all",) if index == "geometry" else scales)
        for alignment in ALIGNMENTS[: 1 + align]
    ]


def measure(
    plan: Plan,
    kinds: list[Kind],
    tests: Sequence[Part],
    trains: Sequence[Part],
    areas: Searchlights,
    lights: Lights | None,
    compute: Compute,
) -> Matrices:
    """``trains`` has a part for each test part, or one for both, or none without ``lights``."""
    study, people = plan.study, len(plan.study.subjects)
    values = np.empty((len(kinds), 2, len(areas), people * (people - 1) // 2), np.float32)
    reference = plan.reference
    if lights is not None and reference is not None:
        reference = reference.built(lights.draft, compute)

    def fill(data: np.ndarray, half: int, alignment: str) -> None:
        for index in dict.fromkeys(kind.measure for kind in kinds):
            for scale, found in INDICES[index](data, areas, compute).items():
                if (kind := Kind(index, scale, alignment)) in kinds:
                    values[kinds.index(kind), half] = found

    shared = None
    if lights is not None and len(trains) == 1:
        shared = list(_transforms(study, trains[0], reference, lights, compute))
    for half, test in enumerate(tests):
        data = _stacked(study.loaders(test), compute)
        fill(data, half, "anatomical")
        if lights is not None:
            transforms = shared or _transforms(study, trains[half], reference, lights, compute)
            for series, weights in zip(data, transforms, strict=True):
                matrix = as_matrix(weights, lights.final)
                series[:] = apply_transform(matrix, series, lights.final, compute)
            fill(data, half, "hyperaligned")
            del series, transforms
        del data  # Before the next part is read.
    return Matrices(kinds, values)


def _stacked(people: Sequence[Callable[[], np.ndarray]], compute: Compute) -> np.ndarray:
    data = np.empty(0, np.float32)
    for person, series in enumerate(compute.map(lambda load: load(), people, label="Test data")):
        if not person:
            data = np.empty((len(people), *series.shape), np.float32)
        data[person] = series
    return data


def _transforms(
    study: Study, train: Part, reference: Reference | None, lights: Lights, compute: Compute
) -> Iterator[np.ndarray]:
    """Each person's transform, to other people's template or else to the rest of the group."""
    people = study.loaders(train)
    draft = draft_evenly(people, lights.draft, compute) if reference is None else None
    template = None if reference is None else reference.over(train)

    def fit(person: int) -> np.ndarray:
        target = template if draft is None else draft.without(person)
        assert target is not None
        return fit_transform(people[person](), target, lights.final, compute).data

    return person_by_person(fit, range(len(people)), compute, "Aligning")

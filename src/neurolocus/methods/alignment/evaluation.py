"""Inter-subject correlation and time-segment classification on held-out volumes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
from neurolocus.data import Maps
from neurolocus.methods.alignment.model import Alignment
from neurolocus.methods.alignment.study import Study
from neurolocus.prepare.timeline import Part
from neurolocus.stats import intersubject

ALIGNMENTS = ("anatomical", "hyperaligned")


def untestable(study: Study, test: Part, segment: int) -> str | None:
    """Why there can be no test, if there cannot."""
    if not test:
        return "no data were held out"
    if len(study.subjects) < 2:
        return "that takes two subjects"
    starts = intersubject.segment_starts([piece.volumes for piece in test], segment)
    if not len(starts) or not intersubject.rivals(starts, segment).any(axis=1).all():
        return f"the held-out data are too short for segments of {segment} volumes"
    return None


def evaluate(
    study: Study, alignment: Alignment, test: Part, segment: int, compute: Compute
) -> tuple[dict[str, Any], float]:
    """The result's ``summary``, ``subjects`` and ``maps``, and the accuracy of guessing."""
    starts = intersubject.segment_starts([piece.volumes for piece in test], segment)

    def aligned(subject: str) -> np.ndarray:
        return alignment.transform(study.load(subject, test).T, subject, jobs=1).T

    after: list[Callable[[], np.ndarray]] = [partial(aligned, name) for name in study.subjects]
    rows, maps = [], []
    for name, people in zip(ALIGNMENTS, (study.loaders(test), after), strict=True):
        isc, accuracy = zip(*_scores(people, starts, segment, compute), strict=True)
        maps.append(np.mean(isc, axis=0))
        table = {"isc": np.mean(isc, axis=1, dtype=float), "accuracy": accuracy}
        rows.append(pd.DataFrame({"subject": study.subjects, "alignment": name, **table}))
    subjects = pd.concat(rows, ignore_index=True)
    names = pd.DataFrame({"name": [f"isc_{name}" for name in (*ALIGNMENTS, "gain")]})
    return {
        "summary": subjects.groupby("alignment", as_index=False)[["isc", "accuracy"]].mean(),
        "subjects": subjects,
        "maps": Maps(table=names, space=study.space, values=np.array([*maps, maps[1] - maps[0]])),
    }, float(np.mean(1 / (1 + intersubject.rivals(starts, segment).sum(axis=1))))


def _scores(
    people: Sequence[Callable[[], np.ndarray]], starts: np.ndarray, segment: int, compute: Compute
) -> list[tuple[np.ndarray, float]]:
    series = list(compute.map(lambda load: load(), people, label="Held-out data"))
    total = sum(series[1:], series[0])
    return list(compute.map(partial(_score, total, starts, segment), series, label="Testing"))


def _score(
    total: np.ndarray, starts: np.ndarray, segment: int, own: np.ndarray
) -> tuple[np.ndarray, float]:
    others = total - own
    accuracy = intersubject.segment_accuracy(own, others, starts, segment)
    return intersubject.correlation(own, others), accuracy

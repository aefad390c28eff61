"""The random draws that all tasks share, and the analysis of one task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
from neurolocus.errors import InputError, require_at_least
from neurolocus.methods.subgroups.clustering import (
    SHARE,
    Clustering,
    cluster,
    require_distinct,
    require_room,
)
from neurolocus.methods.subgroups.maps import describe
from neurolocus.methods.subgroups.pseudo import pseudo_grams, pseudo_simulations
from neurolocus.methods.subgroups.study import Study
from neurolocus.models.clustering.cloud import cloud_ambiguities
from neurolocus.models.clustering.gram import gram_matrix, recentre
from neurolocus.stats.subsamples import draw_subsamples, draw_unrelated

# The test, the simulations and the leaf order take cubic time, so they get a random sample.
MOST_SAMPLED = 1200
# The test is exact with any number of resamples, and 64 are counted in one machine word.
TEST_RESAMPLES = 64
_PAPERS_K = 4


def choose_ks(k: int | Sequence[int], focus: int | None) -> tuple[range, int]:
    """The numbers of clusters, and the one at which components are taken."""
    ends = np.atleast_1d(k).tolist()
    if (
        len(ends) not in (1, 2)
        or not all(isinstance(end, int) for end in ends)
        or ends[0] > ends[-1]
    ):
        raise InputError(
            f"--k is '{' '.join(map(str, ends))}'. Give the lowest and the highest number of "
            "clusters, as in --k 2 10, or a single one."
        )
    require_at_least("k", ends[0], 2)
    ks = range(ends[0], ends[-1] + 1)
    if focus is not None and focus not in ks:
        raise InputError(f"--focus is {focus}, but --k runs from {ks[0]} to {ks[-1]}.")
    return ks, focus or min(max(_PAPERS_K, ks[0]), ks[-1])


@dataclass(frozen=True, eq=False)
class Sample:
    """The positions of some subjects, and (resample, subject) masks over those."""

    subjects: np.ndarray
    drawn: np.ndarray

    def gram(self, whole: np.ndarray) -> np.ndarray:
        return recentre(whole[np.ix_(self.subjects, self.subjects)])


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    ks: range
    focus: int
    null_draws: int
    simulations: bool
    drawn: np.ndarray
    shown: Sample
    tested: Sample


def make_plan(
    family: np.ndarray,
    rng: np.random.Generator,
    *,
    ks: range,
    focus: int,
    resamples: int,
    null_draws: int,
    simulations: bool,
) -> Plan:
    count = len(family)
    for_all, for_shown, for_test = rng.spawn(3)
    require_room(ks, count)
    drawn = draw_subsamples(family, SHARE, resamples, for_all)
    shown = Sample(np.arange(count), drawn)
    if count > MOST_SAMPLED:
        some = draw_unrelated(np.arange(count), MOST_SAMPLED, for_shown)
        shown = Sample(some, draw_subsamples(family[some], SHARE, resamples, for_shown))
    # Relatives are alike, and a rotation would treat that as evidence of subgroups.
    unrelated = draw_unrelated(family, MOST_SAMPLED, for_test)
    if null_draws:
        require_room(ks, len(unrelated), "unrelated subjects (one per family, for the test)")
    tested = draw_subsamples(np.arange(len(unrelated)), SHARE, TEST_RESAMPLES, for_test)
    return Plan(
        ks=ks,
        focus=focus,
        null_draws=null_draws,
        simulations=simulations,
        drawn=drawn,
        shown=shown,
        tested=Sample(unrelated, tested),
    )


def within_memory(study: Study, ks: range, compute: Compute) -> Compute:
    """Refuse a study whose co-assignment cannot be held, before the long work."""
    pairs, tasks = len(study.subjects) ** 2, len(study.tasks)
    # Each task's matrices and maps, again when the tasks are stacked; and the Gram matrix.
    each = 4 * (len(ks) * pairs + 2 * (sum(ks) + ks[-1]) * study.scans.values.shape[1])
    return compute.fitted(held=each * tasks * min(tasks, 2) + 8 * pairs, per_block=5 * pairs)


@dataclass(frozen=True, eq=False)
class Analysed:
    clustering: Clustering
    map_table: pd.DataFrame
    maps: np.ndarray
    null: np.ndarray | None
    simulations: pd.DataFrame | None


def analyse(
    study: Study, task: int, plan: Plan, rng: np.random.Generator, compute: Compute
) -> Analysed:
    name, ks = study.tasks[task], plan.ks
    of_task = f" of {name}" if len(study.tasks) > 1 else ""
    for_kmeans, for_null, for_simulations = rng.spawn(3)
    values = study.values(task)
    gram = gram_matrix(values, compute)
    require_distinct(values, gram, study.subjects, of_task)
    activity, shown = values.mean(axis=1, dtype=float), plan.shown.subjects
    found = cluster(
        gram, activity, plan.drawn, shown, ks, for_kmeans, compute, f"Resamples{of_task}"
    )
    null = simulations = None
    if plan.null_draws:
        own, drawn, label = plan.tested.gram(gram), plan.tested.drawn, f"Gaussian clouds{of_task}"
        null = cloud_ambiguities(own, drawn, ks, plan.null_draws, for_null, compute, label)
    if plan.simulations:
        grams = pseudo_grams(values[shown], plan.shown.gram(gram), for_simulations, compute)
        subjects = np.array(study.subjects)[shown]
        simulations = pseudo_simulations(grams, subjects, plan.shown.drawn, plan.focus, compute)
        simulations.insert(0, "task", name)
    table, maps = describe(values, found, ks, plan.focus, name, compute)
    return Analysed(found, table, maps, null, simulations)

"""From whatever was read to one complete map for each task and subject."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
from neurolocus.data import Connectomes, Dropped, Maps, Regions, Scans
from neurolocus.data.columns import as_text
from neurolocus.data.scans import KEYS
from neurolocus.errors import InputError, listing
from neurolocus.methods.preparation import connectomes_of
from neurolocus.stats.design import Design

ONE_TASK = "all"
_TASK_COLUMNS = ("task", "condition", "map")
_REPEAT_COLUMNS = ("session", "run", "segment")
_MOST_LOST = 0.1


@dataclass(frozen=True, eq=False)
class Study:
    """``cells`` holds each scan's task and subject, as positions in ``tasks`` and ``subjects``."""

    scans: Maps | Connectomes
    tasks: list[str]
    subjects: list[str]
    cells: np.ndarray

    def values(self, task: int) -> np.ndarray:
        """(subject, location), with the mean of a subject's runs and sessions."""
        rows = np.flatnonzero(self.cells[0] == task)
        rows = rows[np.argsort(self.cells[1, rows], kind="stable")]
        if len(rows) == len(self.subjects):
            return self.scans.take(rows).values
        runs = np.split(rows, np.bincount(self.cells[1, rows]).cumsum()[:-1])
        return np.array([self.scans.values[own].mean(axis=0) for own in runs])

    def scores(self, values: np.ndarray) -> np.ndarray:
        """A number per scan, with gaps, as (task, subject)."""
        means = pd.Series(values).groupby(list(self.cells)).mean()
        return means.to_numpy().reshape(len(self.tasks), -1)

    @property
    def family(self) -> np.ndarray:
        """A code per subject; someone without a recorded family is a family of one."""
        table = self.scans.table.filter(["family"]).assign(subject=self.cells[1], target=0)
        return Design.from_table(table, "target").family


def arrange(scans: Scans, compute: Compute) -> Study:
    """Drop what is incomplete, with its reason, and refuse what is ambiguous."""
    usable = scans if isinstance(scans, Maps) else connectomes_of(scans, compute)
    if isinstance(usable, Maps):
        usable = _without_empty_maps(usable)
    usable = _with_every_task(usable)
    if isinstance(usable, Maps):
        usable = _with_every_task(_without_gaps(usable))
    task, tasks = pd.factorize(task_names(usable.table))
    subject, subjects = pd.factorize(usable.table["subject"])
    usable = usable.noting(*_repeats(usable, task))
    return Study(usable, list(tasks), list(subjects), np.array([task, subject]))


def task_names(table: pd.DataFrame) -> pd.Series:
    """Each scan's task: its ``task``, with its ``condition`` and ``map`` where those differ."""
    parts = table.filter(_TASK_COLUMNS).apply(as_text).fillna("")
    parts = parts[[name for name in parts if name == "task" or parts[name].nunique() > 1]]
    names = [" ".join(dict.fromkeys(filter(None, row))) for row in parts.to_numpy()]
    return pd.Series([name or ONE_TASK for name in names], dtype="str")


def _with_every_task(scans: Maps | Connectomes) -> Maps | Connectomes:
    tasks, subjects = task_names(scans.table), scans.table["subject"]
    held = pd.crosstab(subjects, tasks) > 0
    lacking = held[~held.all(axis=1)]
    if 2 * len(lacking) > len(held):
        counts = ", ".join(f"{task} ({count})" for task, count in held.sum().head(8).items())
        raise InputError(
            f"Only {len(held) - len(lacking)} of {len(held)} subjects have a map for every task: "
            f"{counts}. Tasks are compared in the same people, so choose some with --where, or "
            "analyse one at a time."
        )
    if lacking.empty:
        return scans
    gone = subjects.isin(lacking.index).to_numpy()
    absent = {subject: listing(row.index[~row]) for subject, row in lacking.iterrows()}
    return scans.drop(gone, [f"its subject lacks {absent[s]}" for s in subjects[gone]]).noting(
        f"Left out subject {listing(lacking.index)}, for lack of a map of every task."
    )


def _repeats(scans: Scans, task: np.ndarray) -> list[str]:
    """Runs and sessions are averaged. Two maps that nothing tells apart are a mistake."""
    table = scans.table.assign(task=task)
    twice = table.duplicated(list(table.filter([*KEYS, *_REPEAT_COLUMNS]).columns.unique()))
    if twice.any():
        raise InputError(
            f"Subject {listing(table['subject'][twice].unique())} has more than one map of the "
            f"same task ({listing(np.array(scans.names)[twice], 3)}). Remove the duplicates, "
            "choose with --where, or tell them apart in a task, session or run column."
        )
    counts = table.groupby(["task", "subject"]).size()
    if counts.max() == 1:
        return []
    note = "Each subject's runs and sessions of a task were averaged."
    if counts.groupby("task").nunique().max() > 1:
        note += (
            f" Subjects have from {counts.min()} to {counts.max()}, and a mean of fewer is "
            "noisier; --where run=1 would make them alike."
        )
    return [note]


def _without_empty_maps(maps: Maps) -> Maps:
    low, high = np.fmin.reduce(maps.values, axis=1), np.fmax.reduce(maps.values, axis=1)
    empty = np.isnan(low) | ((low == high) & (maps.values.shape[1] > 1))
    if empty.all():
        raise InputError("Every map is constant or missing throughout. Check how they were made.")
    if empty.any():
        maps = maps.noting(f"Left out empty maps: {listing(np.array(maps.names)[empty])}.")
    return maps.drop(empty, "constant or missing throughout")


def _without_gaps(maps: Maps) -> Maps:
    """Distances need the same locations in every map, so either locations or maps must go."""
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
        dropped = [Dropped("location", f"{lost.sum():,} of {maps.space!r}", reason(lost))]
    kept = np.flatnonzero(~lost)
    return replace(
        maps,
        values=maps.values.take(kept, axis=1),
        space=maps.space.take(kept),  # type: ignore[attr-defined]
        log=maps.log.plus(dropped=dropped, notes=notes),
    )

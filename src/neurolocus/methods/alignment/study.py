"""Time-locked scans, checked and cut to the runs and locations that everyone has."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
from neurolocus.data import Dropped, Scans, TimeSeries
from neurolocus.data.scans import KEYS
from neurolocus.errors import InputError, listing, require_at_least
from neurolocus.methods.alignment import places, runs
from neurolocus.methods.alignment.places import Space
from neurolocus.models.procrustes.transforms import standardised
from neurolocus.prepare.timeline import FEWEST_VOLUMES, Part

_MOST_LOST = 0.1


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    """The options that decide what is kept of each scan. ``align`` describes them."""

    overlap: int = 0
    crop: bool = False
    downsample: bool = True

    def __post_init__(self) -> None:
        require_at_least("overlap", self.overlap, 0)


@dataclass(frozen=True, eq=False)
class Study:
    """``scans`` are as read, but for ``space``, which holds their ``columns`` alone.

    ``lengths`` gives the volumes kept of each run, and ``skipped`` those cut from its start.
    A column of -1 is a location that the scans lack.
    """

    scans: TimeSeries
    columns: np.ndarray
    lengths: dict[str, int]
    skipped: dict[str, int]

    @property
    def space(self) -> Space:
        return cast(Space, self.scans.space)

    @cached_property
    def subjects(self) -> list[str]:
        return list(self.scans.table["subject"].unique())

    @cached_property
    def _rows(self) -> dict[tuple[str, str], int]:
        table = self.scans.table
        return dict(
            zip(zip(table["subject"], table["stimulus"], strict=True), table.index, strict=True)
        )

    def load(self, subject: str, part: Part) -> np.ndarray:
        """(location, time), with each piece standardised by itself."""
        blocks = []
        for run, start, stop in part:
            skip = self.skipped[run]
            series = self.scans[self._rows[subject, run]][skip + start : skip + stop]
            series = series.take(self.columns, axis=1)
            series[:, (self.columns < 0) | ~np.isfinite(series).all(axis=0)] = 0
            blocks.append(standardised(series.T))
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def loaders(self, part: Part) -> list[Callable[[], np.ndarray]]:
        return [partial(self.load, subject, part) for subject in self.subjects]

    def without(self, lost: np.ndarray, reason: str | Sequence[str]) -> "Study":
        """Leave out the locations under a mask. The log has an entry for each reason."""
        if not lost.any():
            return self
        names = pd.Series(places.keys(self.space)[lost])
        dropped = [
            Dropped("location set", f"{len(group):,}: {listing(group, 4)}", str(why))
            for why, group in names.groupby(np.broadcast_to(reason, len(names)))
        ]
        note = f"{lost.sum():,} {places.noun(self.space)} were left out: {dropped[0].reason}"
        log = self.scans.log.plus(
            dropped=dropped, notes=[note + (", etc." if dropped[1:] else ".")]
        )
        scans = replace(self.scans, space=self.space.take(np.flatnonzero(~lost)), log=log)
        return replace(self, scans=scans, columns=self.columns[~lost])

    def at(self, space: Space, positions: np.ndarray) -> "Study":
        """The same scans at the locations of ``space``, found here at ``positions`` or at -1."""
        columns = np.where(positions >= 0, self.columns[positions], -1)
        return replace(self, scans=replace(self.scans, space=space), columns=columns)

    def sample(self) -> pd.DataFrame:
        """The scans, for the record."""
        return self.scans.table.filter([*KEYS, "family", "site", "volumes", "mean_fd", "digest"])


class _Survey(NamedTuple):
    volumes: int
    unusable: np.ndarray
    digest: str


def _survey(columns: np.ndarray, scan: tuple[str, Callable[[], np.ndarray]]) -> _Survey:
    name, load = scan
    series = load()
    series = series if series.shape[1] == len(columns) else series.take(columns, axis=1)
    low, high = series.min(axis=0), series.max(axis=0)
    if np.isnan(low).any():
        absent = np.isnan(series) | (series == 0)
        blank = np.flatnonzero(absent.all(axis=1) & np.isnan(series).any(axis=1))
        if 0 < len(blank) < len(series):
            raise InputError(
                f"{name} has no data in volume {listing(blank + 1)}. Alignment needs every volume "
                "of everyone: interpolate censored volumes instead of blanking them."
            )
    usable = np.isfinite(low) & np.isfinite(high) & (low < high)
    # A few volumes are enough to recognise a scan under another name.
    digest = hashlib.sha256(np.asarray(series[:: max(1, len(series) // 4), usable], "f4").tobytes())
    return _Survey(len(series), ~usable, digest.hexdigest()[:16])


def time_series(scans: Scans) -> TimeSeries:
    if not isinstance(scans, TimeSeries):
        raise InputError(
            f"Alignment needs time series of people who saw or heard the same thing, but the "
            f"input holds {type(scans).__name__.lower()}."
        )
    return runs.in_sequence(scans)


def require_subjects(scans: TimeSeries, fewest: int, purpose: str) -> None:
    subjects = scans.table["subject"].unique()
    if len(subjects) < fewest:
        gone = [f"{entry.name} ({entry.reason})" for entry in scans.log.dropped]
        raise InputError(
            f"{purpose} needs at least {fewest} subjects, but there "
            f"{'is' if len(subjects) == 1 else 'are'} {len(subjects)}: {listing(subjects)}."
            + (f" Left out: {listing(gone, 3)}." if gone else "")
        )


def open_study(
    scans: TimeSeries, cleaning: Cleaning, compute: Compute, *, together: bool = True
) -> Study:
    """Read every scan once. Unless people are taken ``together``, they lose no location, and
    each run keeps its own length, in the column ``volumes``.
    """
    space, columns = cast(Space, scans.space), np.arange(len(scans.space))
    if cleaning.downsample and (coarser := places.on_fsaverage5(space, scans.table)):
        space, columns = coarser
        scans = scans.noting(f"The surfaces were downsampled to fsaverage5 ({space!r}).")
    items = list(zip(scans.names, scans.loaders, strict=True))
    found = list(compute.map(partial(_survey, columns), items, label="Checking scans"))
    table = scans.table.assign(volumes=[f.volumes for f in found], digest=[f.digest for f in found])
    scans = replace(scans, table=table, space=space)
    unusable = np.array([f.unusable for f in found])
    if together:
        scans, unusable = _without_flawed_scans(scans, unusable)
    if (same := scans.table.duplicated("digest", keep=False).to_numpy()).any():
        raise InputError(
            f"{listing(np.array(scans.names)[same], 4)} hold the same data, so training and test "
            "data, or two people, would overlap. Give each scan once."
        )
    scans, lengths, skipped = _timing(scans, cleaning, cut=together or cleaning.crop)
    study = Study(scans, columns, lengths, skipped)
    if not together:
        return study
    names = np.array(scans.names)
    reasons = [
        "flat or missing in every scan"
        if flat.all()
        else f"flat or missing in {listing(names[flat], 2)}"
        for flat in unusable.T[unusable.any(axis=0)]
    ]
    return study.without(unusable.sum(axis=0) > 0, reasons)


def _without_flawed_scans(scans: TimeSeries, unusable: np.ndarray) -> tuple[TimeSeries, np.ndarray]:
    """Follow ``missing``. What no scan has, such as the medial wall, is nobody's flaw."""
    possible = (~unusable).sum(axis=0) > 0
    counts, lost = unusable[:, possible].sum(axis=1), unusable[:, possible].any(axis=0).sum()
    noun, worst = places.noun(scans.space), np.argsort(-counts)[: np.count_nonzero(counts)]
    if scans.missing == "drop-scans" and not counts.all():
        kept = scans.drop(counts > 0, [f"{n:,} flat or missing {noun}" for n in counts if n])
        kept = runs.complete(kept)
        return kept, unusable[scans.table["digest"].isin(kept.table["digest"])]
    allowed = possible.sum() - 2 if scans.missing == "drop-regions" else _MOST_LOST * possible.sum()
    if lost > allowed or not possible.any():
        names = scans.names
        raise InputError(
            f"{lost + np.sum(~possible):,} of {len(possible):,} {noun} are flat or missing in some "
            f"scan, most in {listing((f'{names[i]}: {counts[i]:,}' for i in worst), 3)}. "
            f"--missing drop-regions keeps {possible.sum() - lost:,} {noun}; --missing drop-scans "
            f"keeps {np.sum(counts == 0)} of {len(counts)} scans."
        )
    return scans, unusable


def _timing(
    scans: TimeSeries, cleaning: Cleaning, *, cut: bool
) -> tuple[TimeSeries, dict[str, int], dict[str, int]]:
    volumes = scans.table["volumes"].to_numpy()
    full = runs.common_lengths(scans, volumes, crop=cleaning.crop or not cut)
    skipped = {run: cleaning.overlap * runs.repeats_start(run, list(full)) for run in full}
    lengths = {run: full[run] - skipped[run] for run in full}
    if short := [f"{run}: {n}" for run, n in lengths.items() if n < FEWEST_VOLUMES]:
        raise InputError(
            f"A run needs at least {FEWEST_VOLUMES} volumes after --overlap {cleaning.overlap}, "
            f"but there is {listing(short)}."
        )
    ends = scans.table["stimulus"].map(full) if cut else volumes
    dropped = [
        Dropped("volume range", f"1-{count} of {run}", "repeats the end of the run before")
        for run, count in skipped.items()
        if count
    ] + [
        Dropped("volume range", f"{end + 1}-{own} of {name}", "other people's runs are shorter")
        for name, own, end in zip(scans.names, volumes, ends, strict=True)
        if own > end
    ]
    table = scans.table.assign(volumes=ends - scans.table["stimulus"].map(skipped))
    return replace(scans, table=table, log=scans.log.plus(dropped=dropped)), lengths, skipped


def with_files(study: Study, files: Sequence[Path], *notes: str) -> Study:
    log = study.scans.log.plus(files=files, notes=notes)
    return replace(study, scans=replace(study.scans, log=log))

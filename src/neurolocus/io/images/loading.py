"""Reading one scan in a single pass, as regional means or at chosen locations.

A region's mean is over its usable locations: those that are finite throughout and not constant.
That leaves out the zeros and NaNs that stand outside the brain or the field of view.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from neurolocus.data.spaces import Volume
from neurolocus.io.images.image import Image
from neurolocus.io.images.membership import Members

Totals = tuple[np.ndarray, np.ndarray]
"""Over each region's usable locations: the (frame, region) sums and the (region,) counts."""


@dataclass(frozen=True, eq=False)
class ImageLoader:
    """Reads a scan from its file, or from one file per hemisphere. Any thread may call it.

    ``columns`` holds the regions to average, or else the positions of the locations to keep.
    """

    images: Sequence[Image]
    columns: Members | np.ndarray

    def __call__(self) -> np.ndarray:
        return self._read(whole_brain=False)[0]

    def with_global_signal(self) -> tuple[np.ndarray, np.ndarray]:
        """The series, and each volume's mean over the whole brain, whatever the mask."""
        series, totals = self._read(whole_brain=True)
        return series, _means(totals)[:, 0]

    def _read(self, *, whole_brain: bool) -> tuple[np.ndarray, list[Totals]]:
        columns, frames = self.columns, self.images[0].frames
        series = np.empty((frames, 0 if isinstance(columns, Members) else len(columns)), np.float32)
        files, start = [], 0
        for image in self.images:
            stop = start + image.size
            groups, copy = [], None
            if isinstance(columns, Members):
                groups.append(columns.between(start, stop))
            else:
                here = np.flatnonzero((columns >= start) & (columns < stop))
                copy = _Copy(series, here, columns[here] - start)
            files.append(_totals(image, groups, copy, whole_brain=whole_brain))
            start = stop
        if isinstance(columns, Members):
            series = _means([totals[-1] for totals in files]).astype(np.float32)
        return series, [totals[0] for totals in files if whole_brain]


@dataclass(frozen=True)
class _Copy:
    """The file's ``locations`` go to the ``columns`` of ``series``."""

    series: np.ndarray
    columns: np.ndarray
    locations: np.ndarray

    def fill(self, image: Image, start: int, block: np.ndarray) -> None:
        stop = start + len(block)
        if image.by_location:
            here = (self.locations >= start) & (self.locations < stop)
            rows, columns = slice(None), self.columns[here]
            values = block[self.locations[here] - start].T
        else:
            rows, columns = slice(start, stop), self.columns
            values = block.take(self.locations, axis=1)
        if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
            self.series[rows, columns[0] : columns[-1] + 1] = image.scaled(values)
        else:
            self.series[rows, columns] = image.scaled(values)


def series_means(series: np.ndarray, members: Members) -> np.ndarray:
    """The regional means of a (frame, location) array."""
    sums = _LocationSums(members, len(series))
    sums.add(0, series.T)
    return _means([sums.totals()]).astype(np.float32)


def _means(totals: list[Totals]) -> np.ndarray:
    sums, counts = np.sum([t[0] for t in totals], axis=0), np.sum([t[1] for t in totals], axis=0)
    return sums / np.where(counts > 0, counts, np.nan)


def _reference(image: Image, first: np.ndarray) -> np.ndarray:
    """The stored values of the first frame that was not blanked with NaN."""
    for block in chain([first], image.blocks()):
        for frame in block:
            finite = np.isfinite(frame)
            if finite.all() or frame[finite].any():
                return frame.copy()
    return np.full(image.size, np.nan)


def _brain(image: Image, reference: np.ndarray) -> Members:
    """Every location; in a volume of raw intensities, those above an eighth of the mean (SPM)."""
    location = np.arange(image.size)
    if isinstance(image.grid, Volume):
        values = np.nan_to_num(image.scaled(reference), posinf=0, neginf=0)
        mean = values.mean(dtype=float)
        # Demeaned data have no bright brain, but they are flat outside it.
        if mean > 0.8 * np.abs(values, dtype=float).mean():
            location = np.flatnonzero(values > mean / 8)
    return Members(1, np.zeros(len(location), int), location)


def _totals(
    image: Image, groups: list[Members], copy: _Copy | None = None, *, whole_brain: bool = False
) -> list[Totals]:
    """One pass over a file. The whole brain, if it is asked for, comes before the ``groups``."""
    blocks = image.blocks()
    first = next(blocks)
    reference = np.empty(0) if image.by_location else _reference(image, first)
    groups = [_brain(image, reference), *groups] if whole_brain else groups
    sinks: Sequence[_FrameSums | _LocationSums]
    if image.by_location:
        sinks = [_LocationSums(members, image.frames) for members in groups]
    else:
        sinks = [_FrameSums(members, reference, image.frames) for members in groups]
    start = 0
    with np.errstate(invalid="ignore"):
        for block in chain([first], blocks):
            for sink in sinks:
                sink.add(start, block)
            if copy is not None:
                copy.fill(image, start, block)
            start += len(block)
    if any(isinstance(sink, _FrameSums) and sink.gaps.any() for sink in sinks):
        # Some voxels turned out to be missing only later: they must not count in any volume.
        whole = [s.members.where(~s.gaps) for s in sinks if isinstance(s, _FrameSums)]
        return _totals(image, whole)
    totals = [sink.totals() for sink in sinks]
    return [(sums * image.slope + counts * image.intercept, counts) for sums, counts in totals]


class _FrameSums:
    """Sums from whole frames. Constant locations are known, and taken out, only at the end."""

    def __init__(self, members: Members, reference: np.ndarray, frames: int) -> None:
        self.members = members.where(np.isfinite(reference[members.location]))
        self.reference = reference[self.members.location]
        self.present, self.starts = np.unique(self.members.region, return_index=True)
        self.constant = np.arange(len(self.reference))
        self.gaps = np.zeros(len(self.reference), bool)
        self.sums = np.zeros((frames, members.count))

    def add(self, start: int, block: np.ndarray) -> None:
        if not len(self.present):
            return
        values = block.take(self.members.location, axis=1)
        sums = np.add.reduceat(values, self.starts, axis=1, dtype=float)
        if not np.isfinite(sums).all():
            finite = np.isfinite(values)
            blanked = ~finite.all(axis=1) & ~(finite & (values != 0)).any(axis=1)
            sums[blanked] = np.nan
            values = values[~blanked]
            self.gaps |= ~finite[~blanked].all(axis=0)
        self.sums[start : start + len(block), self.present] = sums
        same = values.take(self.constant, axis=1) == self.reference[self.constant]
        self.constant = self.constant[same.all(axis=0)]

    def totals(self) -> Totals:
        constant = self.members.where(self.constant)
        level = np.bincount(constant.region, self.reference[self.constant], constant.count)
        counts = self.members.sizes() - constant.sizes()
        return np.where(counts > 0, self.sums - level, 0), counts


class _LocationSums:
    """Sums from the whole series of some locations, as CIFTI stores them."""

    def __init__(self, members: Members, frames: int) -> None:
        self.members = members
        self.sums = np.zeros((members.count, frames))
        self.counts = np.zeros(members.count, int)

    def add(self, start: int, block: np.ndarray) -> None:
        from scipy.sparse import csr_array

        low, high = block.min(axis=1), block.max(axis=1)
        if not (np.isfinite(low) & np.isfinite(high)).all():
            finite = np.isfinite(block)
            blanked = ~finite.all(axis=0) & ~(finite & (block != 0)).any(axis=0)
            seen = block if blanked.all() else block[:, ~blanked]
            low, high = seen.min(axis=1), seen.max(axis=1)
        usable = np.isfinite(low) & np.isfinite(high) & (low < high)
        part = self.members.between(start, start + len(block))
        part = part.where(usable[part.location])
        present, rows = np.unique(part.region, return_inverse=True)
        weights = csr_array((np.ones(len(rows)), (rows, part.location)), (len(present), len(block)))
        self.sums[present] += weights @ block.astype(float)
        self.counts += part.sizes()

    def totals(self) -> Totals:
        return self.sums.T, self.counts

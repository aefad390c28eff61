"""Progress on standard error: a bar in a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

_FIRST_LINE_SECONDS = 1.0
_LONGEST_SILENCE_SECONDS = 60.0


def track(items: Iterable[T], *, total: int, label: str) -> Iterator[T]:
    """Yield the items, and show how many have come and how long the rest will take."""
    show = _bar if sys.stderr.isatty() or "ipykernel" in sys.modules else _lines
    return show(items, total, label)


def _bar(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        speed_estimate_period=600,
    ) as bar:
        yield from bar.track(items, total=total, description=label)


def _lines(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """A line at every tenth of the work, and at least once a minute; none for short work."""
    start = last_time = time.monotonic()
    last_tenth = -1
    for done, item in enumerate(items, 1):
        now, tenth = time.monotonic(), 10 * done // total
        due = tenth > last_tenth or now - last_time > _LONGEST_SILENCE_SECONDS
        if due and now - start > _FIRST_LINE_SECONDS:
            left = timedelta(seconds=round((now - start) * (total - done) / done))
            print(f"{label}: {done / total:.0%}, {left} left", file=sys.stderr, flush=True)
            last_time, last_tenth = now, tenth
        yield item

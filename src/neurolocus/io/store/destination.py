"""Putting a result folder in place without ever losing what was there."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from neurolocus.errors import InputError, listing
from neurolocus.io.store.record import files_in, is_result, read_record

_LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_destination(folder: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder whose replacement would lose something."""
    place = folder.resolve()
    if not place.exists():
        return
    if not place.is_dir():
        raise InputError(f"{folder} exists and is a file. Give --out the name of a new folder.")
    if not any(place.iterdir()):
        return
    if not is_result(place):
        raise InputError(
            f"{folder} exists and is not a neurolocus result, so it is never replaced. "
            "Give --out the name of a new folder."
        )
    if not overwrite:
        raise InputError(
            f"{folder} already holds a result. Add --overwrite to replace it, "
            "or give --out another name."
        )
    if any(path.resolve().is_relative_to(place) for path in inputs):
        raise InputError(f"{folder} holds the input of this analysis. Give --out another name.")
    unknown = files_in(place) - set(read_record(place)["files"])
    if added := sorted(name for name in unknown if Path(name).name not in _LEFT_BY_FILE_MANAGERS):
        raise InputError(
            f"{folder} has files that neurolocus did not write: {listing(added)}. "
            "Move them elsewhere, or give --out another name."
        )


def beside(folder: Path, suffix: str) -> Path:
    """The hidden name beside a result folder under which a run keeps something of its own."""
    place = folder.resolve()
    return place.with_name(f".{place.name}.{suffix}")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the sole right to write a folder. The system withdraws it if the process dies."""
    parent = next((path for path in folder.resolve().parents if path.exists()), None)
    if parent is None or not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {folder}: {parent or folder} is not a writable folder.")
    path = beside(folder, "lock")
    made = [parent for parent in path.parents if not parent.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing {folder}. Wait for it, or give --out another name."
        ) from None
    try:
        _settle_previous(folder)
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows removes it on release instead.
                path.unlink()
        lock.release()
        with suppress(OSError):
            for parent in made:
                parent.rmdir()


@contextmanager
def scratch_beside(folder: Path) -> Iterator[Path]:
    """A new folder on the same disk, removed afterwards unless it was renamed."""
    scratch = beside(folder, "partial")
    shutil.rmtree(scratch, ignore_errors=True)  # Left by a run that was killed.
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def put_in_place(scratch: Path, folder: Path) -> None:
    """Rename ``scratch`` to ``folder``. What was there goes only once the new one stands."""
    place = folder.resolve()
    try:
        if place.exists():
            place.rename(beside(place, "previous"))
        scratch.rename(place)
    finally:
        _settle_previous(place)


def _settle_previous(folder: Path) -> None:
    """Remove the result that was set aside, or bring it back if no new one took its place."""
    previous = beside(folder, "previous")
    if previous.exists() and not folder.exists():
        previous.rename(folder.resolve())
    shutil.rmtree(previous, ignore_errors=True)

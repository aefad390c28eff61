"""Putting a result folder in place without ever losing what was there."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from neurolocus.errors import InputError, listing
from neurolocus.io.store.record import files_in, is_result, read_record

_LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_destination(folder: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder that cannot be written, or whose replacement would lose something."""
    place = folder.resolve()
    parent = next(path for path in place.parents or [place] if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {folder}: {parent} is not a writable folder.")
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


@contextmanager
def scratch_beside(folder: Path) -> Iterator[Path]:
    """A new folder on the same disk, removed afterwards unless it was renamed."""
    place = folder.resolve()
    scratch = place.with_name(f".{place.name}.{uuid.uuid4().hex[:8]}.partial")
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def put_in_place(scratch: Path, folder: Path) -> None:
    """Rename ``scratch`` to ``folder``. What was there goes only once the new one stands."""
    place = folder.resolve()
    previous = scratch.with_suffix(".previous")
    try:
        if place.exists():
            place.rename(previous)
        scratch.rename(place)
    finally:
        if previous.exists() and not place.exists():
            previous.rename(place)
    shutil.rmtree(previous, ignore_errors=True)

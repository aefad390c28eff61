"""Telling left from right in file names and headers, and finding a file's other half."""

import re
from pathlib import Path

from neurolocus.errors import InputError

_SIDE = re.compile(r"(?<![A-Za-z0-9])(?<!sub-)([LR]|[lr]h|[LR]H|[Ll]eft|[Rr]ight)(?![A-Za-z0-9])")
_PAIRS = {"L": "R", "lh": "rh", "LH": "RH", "left": "right", "Left": "Right"}
_OTHER = _PAIRS | {right: left for left, right in _PAIRS.items()}


def _side_in(name: str) -> re.Match[str] | None:
    # "task-left_hemi-R" has two sides, and BIDS says which one counts.
    start = name.find("hemi-")
    if start >= 0:
        return _SIDE.search(name, start)
    return min(_SIDE.finditer(name), key=lambda found: len(found[0]), default=None)


def hemisphere_of(path: Path, *, header: str | None = None, table: object = None) -> str:
    """``L`` or ``R``, from the scans table or the file's name, and checked against its header."""
    named = _side_in(path.name)
    word = table if isinstance(table, str) else named and named[0]
    stated = word.strip()[:1].upper() if word else None
    inside = {"CortexLeft": "L", "CortexRight": "R"}.get(header or "")
    if stated and inside and stated != inside:
        raise InputError(
            f"{path} is given as hemisphere {stated}, but its header says {header}. "
            "Correct whichever is wrong."
        )
    side = stated or inside
    if side not in ("L", "R"):
        raise InputError(
            f"It is not known which hemisphere {path} holds. Put hemi-L or hemi-R in its name."
        )
    return side


def without_hemisphere(path: Path) -> str:
    """What the paths of a left and a right file have in common."""
    found = _side_in(path.name)
    name = path.name[: found.start()] + path.name[found.end() :] if found else path.name
    return str(path.with_name(name))


def both_hemispheres(path: Path) -> list[Path]:
    """The file and, if it lies beside it, that of the other hemisphere; left first."""
    found = _side_in(path.name)
    if found is None:
        return [path]
    twin = path.with_name(path.name[: found.start()] + _OTHER[found[0]] + path.name[found.end() :])
    if not twin.exists():
        return [path]
    return [path, twin] if found[0] in _PAIRS else [twin, path]

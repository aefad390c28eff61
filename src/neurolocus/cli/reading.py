"""The options that say how to read INPUT. They mirror those of ``neurolocus.read``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from neurolocus.cli.options import Words


@Parameter(name="*", group="Reading INPUT")
@dataclass(frozen=True, kw_only=True)
class Reading:
    table: Path | None = None
    """More columns, joined by subject and, where present, session, task and run."""

    regions: str | None = None
    """A table of the regions."""

    where: Words = None
    """Keep only the scans with COLUMN=VALUE."""

    missing: Literal["drop-regions", "drop-scans"] | None = None
    """What to drop when regions are constant or NaN in some scans. Default: the regions, if few."""

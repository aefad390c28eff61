from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from neurolocus.cli.options import Computing, Input, Output, Words
from neurolocus.cli.reading import Reading
from neurolocus.cli.running import run


def align(
    data: Input,
    /,
    *,
    template: Path | None = None,
    radius: float = 20.0,
    spacing: float | None = None,
    parcels: str | None = None,
    train: Words = None,
    test: Words = None,
    gap: int | None = None,
    overlap: int = 0,
    crop: bool = False,
    downsample: Annotated[bool, Parameter(negative="--no-downsample")] = True,
    segment: int = 6,
    apply: Path | None = None,
    back: bool = False,
    output: Output,
    reading: Reading | None = None,
    computing: Computing | None = None,
) -> None:
    """Hyperalign people's responses to the same film or story.

    Example: `neurolocus align scans --train 1-4 --out aligned`

    Parameters
    ----------
    template
        Other people's scans, or the folder of an earlier align. Default: the group itself.
    radius
        Of the searchlights, in mm.
    spacing
        The least distance between their centres, in mm. Default: 0, or 0.3 radii if they hold
        more than 300 locations.
    parcels
        Areas to align in place of searchlights: whole, a label image, or a column of the regions
        table.
    train
        The runs to fit on (1 2, 1-4, a task, all), or volumes of a single run (1-400). Default:
        the first half.
    test
        The runs or volumes to test on. Default: the rest.
    gap
        Volumes left out where a run is split. Default: 20 s, or 20 if the TR is unknown.
    overlap
        Volumes to drop from the start of every run but the first, where the film repeats.
    crop
        Cut runs of unequal length to the shortest.
    downsample
        Keep only the vertices of fsaverage5, of scans on a finer fsaverage mesh.
    segment
        Volumes per segment in time-segment classification.
    apply
        Fit nothing: move the scans with the transforms in this folder of an earlier align.
    back
        With --apply, move series from the common space to each subject's anatomy.
    """
    run("align", **locals())

from pathlib import Path
from typing import Literal

from neurolocus.cli.options import Computing, Input, Output, Words
from neurolocus.cli.reading import Reading
from neurolocus.cli.running import run


def icc(
    data: Input,
    /,
    *,
    target: str | None = None,
    classes: Words = None,
    repeat: str | None = None,
    components: str = "connectivity",
    size: int = 16,
    significant: Path | None = None,
    form: Literal["consistency", "agreement", "one-way"] = "consistency",
    goal: float = 0.6,
    seed: int = 0,
    output: Output,
    reading: Reading | None = None,
    computing: Computing | None = None,
) -> None:
    """Measure the test-retest reliability of components and edges, and the sessions needed.

    Example: `neurolocus icc scans --target task --goal 0.7 --out reliability`

    Parameters
    ----------
    target
        The column of conditions, whose mean effects are removed. Default: task, if it varies.
    classes
        The values of the target to use. Default: all of them.
    repeat
        The column that tells repeats apart. Default: session, or else run.
    components
        connectivity or proximity (each region and its nearest in that sense), region (all edges
        of each region), or a file with one list of regions a line, the core first.
    size
        Regions per component.
    significant
        The output folder of connsearch or connsearch-subject. Only its significant components
        and their edges are measured.
    form
        consistency is ICC(3,1), agreement ICC(2,1), and one-way ICC(1,1).
    goal
        The ICC for which the number of sessions is worked out.
    seed
        Decides the blocks of subjects behind the intervals of the mean ICCs.
    """
    run("icc", **locals())

from typing import Annotated, Literal

from cyclopts import Parameter

from neurolocus.cli.options import Output
from neurolocus.cli.running import run


def simulate(
    kind: Literal["timeseries"] = "timeseries",
    /,
    *,
    subjects: int | None = None,
    runs: int | None = None,
    regions: int | None = None,
    volumes: int | None = None,
    design: Literal["within", "between"] | None = None,
    effect: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    planted: int | None = None,
    individual: float | None = None,
    seed: int = 0,
    output: Output,
) -> None:
    """Make data with a planted effect. The output folder is an INPUT for other commands.

    Example: `neurolocus simulate timeseries --subjects 40 --effect 0.4 --out study`

    Parameters
    ----------
    kind
        What to simulate.
    subjects
        Default: 30.
    runs
        Scans per subject and condition. Default: 2.
    regions
        Default: 100.
    volumes
        Time points per scan. Default: 200.
    design
        within (default): the column task is rest or task. between: group is control or patient.
    effect
        The strength of each planted effect; 0 gives null data. Default: 0.5.
    planted
        Regions per effect. Default: 8.
    individual
        The size of a task effect of each person's own, which averages zero. Default: 0.
    seed
        Decides the data.
    """
    run("simulate", **{name: value for name, value in locals().items() if value is not None})

from typing import Literal

from neurolocus.cli.options import Computing, Input, Output, Words
from neurolocus.cli.reading import Reading
from neurolocus.cli.running import run


def fingerprint(
    data: Input,
    /,
    *,
    target: str | None = None,
    schemes: Words = None,
    features: Literal["given", "strength"] = "given",
    shrinkage: float | None = None,
    permutations: int = 1000,
    seed: int = 0,
    output: Output,
    reading: Reading | None = None,
    computing: Computing | None = None,
) -> None:
    """Identify each scan's subject from their other scans.

    Example: `neurolocus fingerprint scans --out identified`

    Parameters
    ----------
    target
        The column of states across which people are identified. Default: task, or failing that
        session or run.
    schemes
        Any of leave-subject-task-out, leave-task-out, task-to-task and correlation. Default: all,
        or only correlation if most people have two scans.
    features
        given (maps, edges, or an sdi result and its node strength), or only node strength.
    shrinkage
        Of the covariance, from 0 to below 1. Default: none if the training scans far outnumber
        the features, and more the fewer they are.
    permutations
        Renamings of the subjects, for the test of task-to-task and correlation. 0 skips it.
    seed
        Decides the renamings.
    """
    run("fingerprint", **locals())

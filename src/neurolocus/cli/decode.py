from typing import Literal

from neurolocus.cli.options import Computing, Input, Output, Words
from neurolocus.cli.reading import Reading
from neurolocus.cli.running import run


def decode(
    data: Input,
    /,
    *,
    target: str = "task",
    classes: Words = None,
    features: Literal["given", "strength"] = "given",
    shrinkage: float | None = None,
    permutations: int = 1000,
    map_permutations: int = 99_999,
    networks: str | None = None,
    seed: int = 0,
    output: Output,
    reading: Reading | None = None,
    computing: Computing | None = None,
) -> None:
    """Decode the task from each scan's features, leaving out one subject at a time.

    Example: `neurolocus decode scans --target task --out decoded`

    Parameters
    ----------
    target
        The column to predict.
    classes
        The values of the target to tell apart. Default: all of them.
    features
        given (maps, edges, or an sdi result and its node strength), or only node strength.
    shrinkage
        Of the covariance, from 0 to below 1. Default: none if the scans far outnumber the
        features, and more the fewer they are.
    permutations
        Relabellings for the test of the accuracy. 0 skips it.
    map_permutations
        Relabellings against which each class's map is standardised.
    networks
        For voxels or vertices: a label image of networks, for the maps' shares of them.
    seed
        Decides the relabellings.
    """
    run("decode", **locals())

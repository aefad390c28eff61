from typing import Annotated, Literal

from cyclopts import Parameter

from neurolocus.cli.options import Computing, Input, Output, Words
from neurolocus.cli.reading import Reading
from neurolocus.cli.running import run


def compare(
    data: Input,
    /,
    *,
    target: str,
    classes: Words = None,
    methods: Words = None,
    permutations: int = 1000,
    costly_permutations: int = 199,
    folds: int = 5,
    repeats: int = 10,
    edges: int | None = None,
    cpm_p: float = 0.05,
    nbs_threshold: float = 3.1,
    components: str = "connectivity",
    size: int = 16,
    model: Literal["svm", "ridge"] | None = None,
    C: Annotated[float, Parameter(name="--C")] = 1.0,
    penalty: float = 1.0,
    seed: int = 0,
    output: Output,
    reading: Reading | None = None,
    computing: Computing | None = None,
) -> None:
    """Set six edge-wise methods beside ConnSearch, and see where they agree.

    Example: `neurolocus compare scans --target task --classes rest memory --out compared`

    Parameters
    ----------
    target
        The column to predict: two classes, or a number.
    classes
        The two values of the target to tell apart, if it has more.
    methods
        Any of rfe ncfs cpm haufe ttest nbs connsearch. Default: all that suit the target.
    permutations
        Relabellings, under each of which the methods select anew. 0 skips the tests.
    costly_permutations
        How many of those the costly tests take: of accuracy, and of RFE's and NCFS's prevalence.
    folds
        Folds of the cross-validation. A subject, or a family, stays in one fold.
    repeats
        How often the cross-validation is repeated.
    edges
        How many edges RFE and Haufe keep, and NCFS at most. Default: 1,000, or a quarter of all
        if that is fewer.
    cpm_p
        CPM keeps the edges whose uncorrected p is lower.
    nbs_threshold
        NBS joins the edges whose t is further from zero.
    components
        ConnSearch's components: connectivity, proximity, region, or a file of lists of regions.
    size
        Regions per ConnSearch component.
    model
        svm for classes or ridge for a number, where the target could be either.
    C
        The cost of the SVMs.
    penalty
        The penalty of ridge regression.
    seed
        Decides the folds and the relabellings.
    """
    run("compare", **locals())

from typing import Annotated, Literal

from cyclopts import Parameter

from neurolocus.cli.options import Computing, Input, Output, Words
from neurolocus.cli.reading import Reading
from neurolocus.cli.running import run


def connsearch(
    data: Input,
    /,
    *,
    target: str,
    classes: Words = None,
    components: str = "connectivity",
    size: int = 16,
    folds: int = 5,
    repeats: int = 10,
    permutations: int = 1000,
    confounds: Words = None,
    model: Literal["svm", "ridge", "hotelling"] | None = None,
    C: Annotated[float, Parameter(name="--C")] = 1.0,
    penalty: float = 1.0,
    classifier: str | None = None,
    null: Literal["subjects", "scans"] = "subjects",
    seed: int = 0,
    output: Output,
    reading: Reading | None = None,
    computing: Computing | None = None,
) -> None:
    """Find the network components whose edges predict a target.

    Example: `neurolocus connsearch scans --target task --classes rest memory --out found`

    Parameters
    ----------
    target
        The column to predict.
    classes
        The values of the target to tell apart. Default: all of them.
    components
        connectivity or proximity (each region and its nearest in that sense), region (all edges
        of each region), or a file with one list of regions a line, the core first.
    size
        Regions per component.
    folds
        Folds of the cross-validation. A subject, or a family, stays in one fold.
    repeats
        How often the cross-validation is repeated.
    permutations
        Relabellings for the test. 0 skips it.
    confounds
        Columns to regress out within each fold, such as age, mean_fd or site.
    model
        Default: svm for classes, ridge for a continuous target.
    C
        The cost of the SVM.
    penalty
        The penalty of ridge regression.
    classifier
        A scikit-learn classifier in place of the SVM, such as LogisticRegression. Far slower.
    null
        scans shuffles each subject's scans singly, as the paper does; it can inflate false
        positives.
    seed
        Decides the folds and the relabellings.
    """
    run("connsearch", **locals())

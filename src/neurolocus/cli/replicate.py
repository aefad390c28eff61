from typing import Literal

from neurolocus.cli.options import Computing, Input, Output, Words
from neurolocus.cli.reading import Reading
from neurolocus.cli.running import run


def replicate(
    data: Input,
    /,
    *,
    target: str,
    classes: Words = None,
    methods: Words = None,
    groups: int | None = None,
    split: str | None = None,
    top: int | None = None,
    components: str = "connectivity",
    size: int = 16,
    model: Literal["svm", "ridge"] | None = None,
    folds: int = 5,
    repeats: int = 10,
    permutations: int = 1000,
    repeat: str | None = None,
    remove_group_effect: bool = False,
    edges: int | None = None,
    chance_draws: int = 19,
    seed: int = 0,
    output: Output,
    reading: Reading | None = None,
    computing: Computing | None = None,
) -> None:
    """Measure how far independent groups of subjects implicate the same regions.

    Example: `neurolocus replicate scans --target task --groups 5 --out overlap`

    Parameters
    ----------
    target
        The column to predict.
    classes
        The values of the target to tell apart. Default: all of them.
    methods
        Any of connsearch, connsearch-subject, rfe, ncfs, cpm, haufe, ttest and nbs. Default:
        connsearch, and for two classes rfe as well.
    groups
        How many groups to draw. Default: 2.
    split
        A column that gives the groups instead, such as site.
    top
        Compare each group's best regions, this many, in place of the significant ones.
    components
        connectivity, proximity, region, or a file of lists, as for connsearch.
    size
        Regions per component.
    model
        For connsearch. Default: svm for classes, ridge for a continuous target.
    folds
        Folds of the cross-validation in connsearch.
    repeats
        How often connsearch repeats the cross-validation.
    permutations
        Relabellings for the tests of connsearch, ttest and nbs.
    repeat
        For connsearch-subject, the column that tells repeats apart. Default: session, or else run.
    remove_group_effect
        For connsearch-subject, subtract each group's mean effect first.
    edges
        How many edges rfe, ncfs and haufe keep, as for compare.
    chance_draws
        Relabellings of each group for the chance level.
    seed
        Decides the groups, the folds and the relabellings.
    """
    run("replicate", **locals())

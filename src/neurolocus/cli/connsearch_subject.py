from neurolocus.cli.options import Computing, Input, Output, Words
from neurolocus.cli.reading import Reading
from neurolocus.cli.running import run


def connsearch_subject(
    data: Input,
    /,
    *,
    target: str,
    classes: Words = None,
    repeat: str | None = None,
    components: str = "connectivity",
    size: int = 16,
    per_subject: bool = False,
    remove_group_effect: bool = False,
    noise_guard: bool = True,
    seed: int = 0,
    output: Output,
    reading: Reading | None = None,
    computing: Computing | None = None,
) -> None:
    """Find the components where each person's pattern for a condition comes back.

    Example: `neurolocus connsearch-subject scans --target task --remove-group-effect --out own`

    Parameters
    ----------
    target
        The column of conditions. It must vary within subjects.
    classes
        The values of the target to compare. Default: all of them, pair by pair.
    repeat
        The column that tells repeats apart. Default: session, or else run.
    components
        connectivity or proximity (each region and its nearest in that sense), region (all edges
        of each region), or a file with one list of regions a line, the core first.
    size
        Regions per component.
    per_subject
        Build each subject's components from their own mean connectivity.
    remove_group_effect
        Subtract the group's mean of each class and repeat first, so that only effects of a
        person's own remain.
    noise_guard
        If one class is clearly noisier, which by itself raises the similarity, a component must
        pass the same test on covariances too. Without it, p-values are the paper's regardless.
    seed
        Recorded only: nothing here is drawn at random.
    """
    run("connsearch_subject", **locals())

"""ConnSearch on a GPU: the paper's test and its large study, each against its target.

python benchmarks/gpu.py                            # on a CUDA GPU
python benchmarks/gpu.py --device torch --small     # the same code without one, to try it
"""

import argparse
import sys
import time
from typing import NamedTuple

import numpy as np
from harness import describe_machine

import neurolocus
from neurolocus.compute import Compute
from neurolocus.errors import InputError
from neurolocus.methods.preparation import connectomes_of

FOLDS = 5
CHECKED_COMPONENTS = 4
LEAST_AGREEMENT = 0.999


class Study(NamedTuple):
    name: str
    subjects: int
    regions: int
    target_seconds: float | None
    permutations: int = 1000
    repeats: int = 10


STUDIES = [Study("The paper's test", 50, 264, 3), Study("Its large study", 250, 1000, 90)]
SMALL_STUDIES = [
    Study("A small test", 50, 20, None, 99, 2),
    Study("A larger one", 80, 20, None, 19, 1),
]


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def verdict(met):
    return "met" if met else "MISSED"


def connsearch(study, device):
    """Time the search from connectomes in memory to the result. Return whether it is right."""
    scans = neurolocus.simulate(subjects=study.subjects, regions=study.regions, volumes=200).scans
    connectomes = connectomes_of(scans, Compute(quiet=True))

    def search(**options):
        settings = {"permutations": study.permutations, "repeats": study.repeats} | options
        return neurolocus.connsearch(connectomes, target="task", quiet=True, **settings)

    # Two repeats, because the shapes of the second may be new to the compiler.
    _, start_up = timed(search, device=device, repeats=min(study.repeats, 2))
    result, seconds = timed(search, device=device)
    fits = study.regions * FOLDS * study.repeats * (study.permutations + 1)
    limit = study.target_seconds
    print(
        f"{study.name}, {study.subjects} x 4 scans, {fits:,} fits: {seconds:.3g} s"
        + ("" if limit is None else f" (target {limit} s: {verdict(seconds < limit)})")
        + f", after a first, shorter run of {start_up:.3g} s that starts and compiles"
    )

    chosen = np.linspace(0, study.regions - 1, CHECKED_COMPONENTS).astype(int)
    members = [row.split() for row in result.components["members"].iloc[chosen]]
    expected = search(components=members)
    ours, theirs = (np.vstack([r.components["accuracy"], r.null]) for r in (result, expected))
    difference = np.abs(ours[:, chosen] - theirs)
    agrees = 1 - difference.mean() >= LEAST_AGREEMENT
    print(
        f"  {len(chosen)} components on the CPU: accuracies differ by {difference.mean():.2g} on "
        f"average (target {1 - LEAST_AGREEMENT:.3f}: {verdict(agrees)}), and by "
        f"{difference.max():.2g} at most",
        flush=True,
    )
    return agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "torch"], default="cuda")
    parser.add_argument("--small", action="store_true", help="sizes that take seconds on a CPU")
    arguments = parser.parse_args()
    try:
        Compute(device=arguments.device).check()
    except InputError as error:
        sys.exit(str(error))
    import torch

    describe_machine()
    where = torch.cuda.get_device_name() if arguments.device == "cuda" else "its CPU device"
    print(f"PyTorch {torch.__version__} on {where}; the targets are for an H100")
    studies = SMALL_STUDIES if arguments.small else STUDIES
    right = [connsearch(study, arguments.device) for study in studies]
    sys.exit(0 if all(right) else "The device's answers differ from the CPU's.")


if __name__ == "__main__":
    main()

"""ConnSearch and searchlight alignment on a GPU, each against its target.

python benchmarks/gpu.py                            # on a CUDA GPU
python benchmarks/gpu.py --device torch --small     # the same code without one, to try it
"""

import argparse
import sys
import time
from typing import NamedTuple

import numpy as np
from harness import CORES, compare, describe_machine
from joblib import Parallel, delayed, parallel_config

import neurolocus
from neurolocus.compute import Compute
from neurolocus.errors import InputError
from neurolocus.methods.alignment.places import searchlights
from neurolocus.methods.preparation import connectomes_of
from neurolocus.models.procrustes.transforms import fit_transform

FOLDS = 5
CHECKED_COMPONENTS = 4
LEAST_AGREEMENT = 0.999
RADIUS, LARGEST_DIFFERENCE = 20, 1e-3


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


def alignment(device, small):
    """The package gets a person for each core. Return whether our transform is the same."""
    from alignment import VOLUMES, back_of, cortex, responses
    from hyperalignment.searchlight import searchlight_procrustes

    space = cortex()
    space = back_of(space.take(space.hemi == "L"), 150 if small else 3000)
    lights, compute = searchlights(space, RADIUS, []), Compute(device=device, quiet=True)
    *people, target = responses(space, CORES + 1, VOLUMES // 2)
    members = [lights[s] for s in range(len(lights))]
    distances = [RADIUS * (1 - lights.closeness[lights.span(s)]) for s in range(len(lights))]

    def theirs(people, dtype, count=None):
        *own, common = (np.asfortranarray(series.T, dtype) for series in (*people, target))
        align = delayed(searchlight_procrustes)
        some = members[:count], distances[:count]
        with parallel_config("loky", inner_max_num_threads=1):
            return timed(Parallel(CORES), (align(x, common, *some, RADIUS) for x in own))

    transform, start_up = timed(fit_transform, people[0], target, lights, compute)
    _, ours = timed(lambda: [fit_transform(own, target, lights, compute) for own in people])
    theirs(people, "float32", 1)  # Starts the workers.
    _, single = theirs(people, "float32")
    (expected, *_), double = theirs(people, "float64")
    what = f"Aligning {CORES} people in {len(lights):,} searchlights of {lights.sizes.mean():.0f}"
    peer = f"hyperalignment on {CORES} cores, in its quicker precision,"
    compare(what, ours, peer, min(single, double), target=None if small else 20)
    difference = np.abs(transform.toarray().T - expected).max()
    agrees = difference < LARGEST_DIFFERENCE
    print(
        f"  after a first person in {start_up:.3g} s; the transforms differ by {difference:.1e} "
        f"at most (target {LARGEST_DIFFERENCE}: {verdict(agrees)})"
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
    right.append(alignment(arguments.device, arguments.small))
    sys.exit(0 if all(right) else "The device's answers differ from the CPU's.")


if __name__ == "__main__":
    main()

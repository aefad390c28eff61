"""connsearch-subject beside the `connsearch` package, and the cost of icc and replicate.

Run: python benchmarks/subject.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import compare, describe_machine, in_fresh_process, seconds

import neurolocus
from neurolocus.compute import Compute
from neurolocus.data.edges import to_matrix
from neurolocus.prepare.connectivity import as_connectomes

QUIET = {"target": "task", "quiet": True}


def peer(matrices):
    """The package's t values, from (subject, run, class, region, region), without its figures."""
    from connsearch import ConnSearcher
    from connsearch.components import get_components
    from connsearch.corrsim import corrsim_all_components

    labels = np.tile([0, 1], (*matrices.shape[:2], 1))
    searcher = ConnSearcher(matrices, labels, None, get_components(matrices, 16), None)
    return corrsim_all_components(searcher.X_components, labels, subtract_mean=False)[0]


def papers_size(folder):
    study = neurolocus.simulate(subjects=50, regions=264, effect=0.35, individual=0.2)
    scans = as_connectomes(study.scans, Compute(quiet=True))
    matrices = to_matrix(scans.values.astype(float)).reshape(50, 2, 2, 264, 264).swapaxes(1, 2)
    # The package builds right components only where edges stay below 1.
    matrices = np.ascontiguousarray(matrices / 2)
    ours = neurolocus.connsearch_subject(scans, **QUIET).components["t"]
    print(f"200 scans x 264 regions; t differs by at most {abs(ours - peer(matrices)).max():.0e}")
    compare(
        "connsearch-subject on one core, with and without the group effect",
        seconds(neurolocus.connsearch_subject, scans, **QUIET, jobs=1, repeat=3),
        "connsearch (with it only)",
        seconds(peer, matrices, repeat=3),
    )
    own = seconds(neurolocus.connsearch_subject, scans, per_subject=True, **QUIET)
    print(f"connsearch-subject --per-subject: {own:.2f} s")
    print(f"icc: {seconds(neurolocus.icc, scans, **QUIET, repeat=3):.2f} s")
    quick = seconds(neurolocus.replicate, scans, methods=["connsearch-subject", "ttest"], **QUIET)
    print(f"replicate --methods connsearch-subject ttest: {quick:.2f} s", flush=True)

    neurolocus.save(study, folder / "scans")
    for command in ("connsearch-subject", "icc", "replicate"):
        line = [command, folder / "scans", "--target", "task", "--out", folder / command, "--quiet"]
        took = seconds(subprocess.run, [sys.executable, "-m", "neurolocus", *line], check=True)
        print(f"neurolocus {command}, time series to report: {took:.1f} s", flush=True)


def large(function, options):
    subject, task, run = np.indices((250, 2, 2)).reshape(3, -1).astype(str)
    scans = neurolocus.Connectomes(
        table=pd.DataFrame({"subject": subject, "task": task, "run": run}),
        space=neurolocus.Regions.numbered(1000),
        values=np.random.default_rng(0).random((1000, 499_500), dtype=np.float32),
    )
    return seconds(getattr(neurolocus, function), scans, **QUIET, **options)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        papers_size(Path(temporary))
    print("1,000 scans x 1,000 regions, which are 2.0 GB themselves")
    for function, options in [
        ("connsearch_subject", {}),
        ("icc", {}),
        ("replicate", {"methods": ["connsearch-subject"], "groups": 5, "top": 100}),
    ]:
        took, peak = in_fresh_process(large, function, options)
        print(f"{function} {options or ''}: {took:.1f} s, peak {peak:.1f} GB", flush=True)

"""decode, fingerprint and plsc at the size of Griffa et al., beside scikit-learn and pyplsc.

Run: python benchmarks/decoding.py
"""

import time

import joblib
import numpy as np
import pandas as pd
from harness import CORES, compare, describe_machine, in_fresh_process, seconds

import neurolocus
from neurolocus.data import Connectomes, Maps, Regions

SUBJECTS, STATES, RUNS, REGIONS, SCORES = 100, 8, 2, 379, 10
DRAWS, SLICE = 1000, 40
OPTIONS = {"jobs": CORES, "quiet": True}


def study(edges=False):
    rng = np.random.default_rng(0)
    subject, task, run = np.indices((SUBJECTS, STATES, RUNS)).reshape(3, -1)
    table = pd.DataFrame({"subject": subject, "task": task, "run": run}).astype("str")
    table[[f"score{n}" for n in range(SCORES)]] = rng.standard_normal((SUBJECTS, SCORES))[subject]
    features = REGIONS * (REGIONS - 1) // 2 if edges else REGIONS
    people, tasks, values = (
        rng.standard_normal((rows, features), dtype=np.float32)
        for rows in (SUBJECTS, STATES, len(table))
    )
    for scan, own in enumerate(values):
        own += 0.25 * people[subject[scan]] + 0.1 * tasks[task[scan]]
    kind = Connectomes if edges else Maps
    return kind(table=table, space=Regions.numbered(REGIONS), values=values)


def refit(scans, target, folds):
    """scikit-learn's predictions for some folds, and its seconds per fold."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    x, y = scans.values.astype(float), scans.table[target].to_numpy(str)

    def predict(fold):
        return LinearDiscriminantAnalysis().fit(x[~fold], y[~fold]).predict(x[fold])

    # A fold on each core is quicker than all cores on each fold.
    with joblib.Parallel(CORES) as parallel:
        parallel(map(joblib.delayed(predict), folds[: 2 * CORES]))
        start = time.perf_counter()
        found = parallel(map(joblib.delayed(predict), folds))
    return np.concatenate(found), (time.perf_counter() - start) / len(folds)


def discriminants(scans):
    rows = np.arange(len(scans))
    options = {"schemes": ["leave-subject-task-out"], **OPTIONS}
    theirs, each = refit(scans, "subject", [rows // RUNS == fold for fold in range(SLICE)])
    ours = neurolocus.fingerprint(scans, **options).predictions["predicted"]
    assert list(ours[: len(theirs)]) == list(theirs)
    took = seconds(neurolocus.fingerprint, scans, repeat=3, **options)
    peer = each * SUBJECTS * STATES
    compare("Fingerprinting, 800 folds", took, "scikit-learn", peer, target=30, extrapolated=True)

    options = {"permutations": 0, "map_permutations": 100, **OPTIONS}
    theirs, each = refit(scans, "task", [rows // (STATES * RUNS) == s for s in range(SLICE)])
    ours = neurolocus.decode(scans, **options).predictions["predicted"]
    assert list(ours[: len(theirs)]) == list(theirs)
    took = seconds(neurolocus.decode, scans, repeat=3, **options)
    compare("Decoding, 100 folds", took, "scikit-learn", each * SUBJECTS, extrapolated=True)


def least_squares(scans):
    import pyplsc

    one = neurolocus.read(scans, where={"task": "0"})
    x = one.values.reshape(SUBJECTS, RUNS, -1).mean(axis=1).astype(float)
    y = one.table.filter(like="score").to_numpy()[::RUNS]

    def theirs(jobs):
        model = pyplsc.PLSC(random_state=0)
        model.fit(x, y)
        model.permute(DRAWS, n_jobs=jobs, print_prog=False)
        model.bootstrap(DRAWS, n_jobs=jobs, print_prog=False)

    peer = min(seconds(theirs, jobs, repeat=2) for jobs in {1, CORES})
    options = {"behavior": behavior(scans), "permutations": DRAWS, "bootstraps": DRAWS, **OPTIONS}
    took = seconds(neurolocus.plsc, one, repeat=3, **options)
    compare(
        f"PLSC of one task, {DRAWS} permutations and bootstraps", took, "pyplsc", peer, target=3
    )


def behavior(scans):
    return list(scans.table.filter(like="score"))


def with_defaults(command, edges):
    scans = study(edges)
    options = {"behavior": behavior(scans)} if command == "plsc" else {}
    return seconds(getattr(neurolocus, command), scans, **options, **OPTIONS)


def main():
    describe_machine()
    scans = study()
    discriminants(scans)
    least_squares(scans)
    for edges, features in [(False, "379 regions"), (True, "71,631 edges")]:
        for command in ("decode", "fingerprint", "plsc"):
            took, peak = in_fresh_process(with_defaults, command, edges)
            verdict = "met" if peak < 2 else "MISSED"
            print(
                f"{command} with its defaults, {features}: {took:.3g} s, {peak:.2f} GB "
                f"(target 2 GB: {verdict})",
                flush=True,
            )


if __name__ == "__main__":
    main()

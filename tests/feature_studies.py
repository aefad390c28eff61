"""Made-up per-scan features, for the tests of decode, fingerprint and plsc."""

import numpy as np
import pandas as pd

from neurolocus.data import Maps, Regions

QUIET = {"jobs": 1, "quiet": True}


def as_maps(table, values):
    regions = Regions.numbered(values.shape[1]).table
    regions["network"] = np.array(["A", "B", "C"])[np.arange(len(regions)) * 3 // len(regions)]
    return Maps(table=table, space=Regions(regions), values=values.astype(np.float32))


def study(rng, subjects=12, tasks=3, runs=2, features=10, *, task=0.0, person=0.0, own=0.0, kin=1):
    """Task t raises feature t. ``own`` is a task effect that only a family of ``kin`` shares."""
    s, t, r = np.indices((subjects, tasks, runs)).reshape(3, -1)
    table = pd.DataFrame({"subject": [f"s{i:02}" for i in s], "task": [f"t{i}" for i in t]})
    table["run"] = (r + 1).astype(str)
    if kin > 1:
        table["family"] = (s // kin).astype(str)
    values = rng.standard_normal((len(s), features)) + task * np.eye(tasks, features)[t]
    values += person * rng.standard_normal((subjects, features))[s]
    values += own * rng.standard_normal((subjects, tasks, features))[s // kin, t]
    return as_maps(table, values)


def assert_calibrated(p):
    """About as many small p-values as chance gives, and a mean near a half."""
    p = np.asarray(p)
    assert np.mean(p <= 0.1) <= 0.1 + 2.6 * np.sqrt(0.09 / len(p))
    assert 0.5 - 0.8 / len(p) ** 0.5 < p.mean() < 0.56 + 0.8 / len(p) ** 0.5

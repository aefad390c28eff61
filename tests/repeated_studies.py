"""Made-up studies in which people are scanned again."""

import numpy as np
import pandas as pd
from studies import connectomes

from neurolocus.data.edges import edges_among

PLANTED = np.arange(6)
ONE = {"jobs": 1, "quiet": True}


def repeated(
    rng,
    subjects=16,
    *,
    regions=18,
    runs=2,
    classes=2,
    group=0.0,
    own=0.0,
    missing=0.0,
    family=1,
    sites=1,
    noisier=1.0,
):
    """The regions ``PLANTED`` form a cluster, and hold any ``group`` effect and ``own`` effect.

    Each site has another group effect, relatives share most of their noise, and class b has
    ``noisier`` times the noise of the others.
    """
    s, r, c = np.indices((subjects, runs, classes)).reshape(3, -1)
    table = pd.DataFrame({"subject": [f"s{i:03}" for i in s], "run": (r + 1).astype(str)})
    table["y"] = np.array(list("abcd"))[c]
    if family > 1:
        table["family"] = s // family
    if sites > 1:
        table["site"] = s % sites

    def draw(*shape):
        return 0.1 * rng.standard_normal((*shape, regions * (regions - 1) // 2))

    planted = np.zeros(draw().shape)
    planted[edges_among(PLANTED)] = 1
    noise = draw(subjects, runs, classes)[s // family, r, c] + 0.3 * draw(len(s))
    values = draw() + 0.5 * planted + draw(subjects)[s] + 0.5 * draw(subjects, runs)[s, r]
    values += noise * np.where(c == 1, noisier, 1)[:, None]
    values += planted * group * draw(sites, classes)[s % sites, c]
    values += planted * own * draw(subjects, classes)[s, c]
    kept = rng.random(len(s)) >= missing
    return connectomes(table[kept].reset_index(drop=True), values[kept])


def with_table(scans, **columns):
    """The same scans with more columns; None removes one."""
    table = scans.table.assign(**columns).drop(columns=[k for k, v in columns.items() if v is None])
    return connectomes(table, scans.values, space=scans.space)

"""Salience between pairs of networks, tested across the held-out subjects.

The networks and the signs of the edges come from the training subjects. Given those, a held-out
subject's scans of two classes are alike under the null, whatever ties there are among edges.

A task's specific salience is a difference between two separately trained networks, and that
would replicate in new subjects even if all tasks were the same. So its test sets the task's scans
against those of the other tasks, within the one network that gives those edges more weight.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtr

from neurolocus.compute import Compute
from neurolocus.methods.salience.architectures import Architecture
from neurolocus.methods.salience.areas import Pairs
from neurolocus.methods.salience.explaining import Explainer, in_groups
from neurolocus.stats.contrasts import class_contrast
from neurolocus.stats.design import Design
from neurolocus.stats.pvalues import holm_sidak

SIGNS = {"positive": 1, "negative": -1}


def across_families(
    family: np.ndarray, labels: np.ndarray, sides: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, int, np.ndarray]:
    """t, its degrees of freedom and one-sided p, that rows with ``sides`` true have larger values.

    A family is one observation, and its classes count equally on each side.
    """
    means = pd.DataFrame(values).groupby([family, sides.astype(int), labels]).mean()
    cells = means.index.to_frame(index=False, name=["subject", "side", "label"])
    contrast = class_contrast(Design.from_table(cells, "side", ("0", "1")), means.to_numpy())
    return contrast.t, contrast.df, stdtr(contrast.df, -contrast.t)


def output_p(explainer: Explainer, architecture: Architecture) -> float:
    """Whether the networks' mean output is higher for held-out task scans than reference scans."""
    design, test = explainer.design, architecture.contrast.test
    odds = [net.log_odds(explainer.values, test.rows) for net in architecture.ensemble.networks]
    family, labels = design.family[design.subject[test.rows]], design.labels[test.rows]
    output = np.mean(odds, axis=0, dtype=float)[:, None]
    return float(across_families(family, labels, test.signs > 0, output)[2][0])


def module_table(
    architectures: list[Architecture], explainer: Explainer, pairs: Pairs, compute: Compute
) -> pd.DataFrame:
    """A row per architecture, sign and pair. Each architecture's tests are corrected together."""
    design = explainer.design
    parts = in_groups(architectures[0].contrast.test.rows, design.family[design.subject], 48)
    work = partial(_held_out_sums, architectures, explainer, pairs)
    answers = list(compute.blocks(work, parts, label="Testing", on_device=True))
    family, labels = np.concatenate([cells for cells, _ in answers]).T
    tables = []
    for place, architecture in enumerate(architectures):
        sums = np.concatenate([own[place] for _, own in answers])
        used = labels > 0 if place else labels >= 0
        sides = labels == place if place else labels > 0
        t, df, p = across_families(family[used], labels[used], sides[used], sums[used])
        signed = [sign * np.maximum(sign * architecture.salience, 0) for sign in SIGNS.values()]
        counts = np.concatenate([pairs.sums(values != 0) for values in signed]).astype(int)
        tested = (counts > 0) & (df > 0)
        table = pd.concat(
            pairs.table.assign(sign=sign, salience=pairs.means(values))
            for sign, values in zip(SIGNS, signed, strict=True)
        )
        table.insert(0, "architecture", architecture.name)
        p = np.where(tested, p, np.nan)
        t = np.where(tested, t, np.nan)
        tables.append(table.assign(with_sign=counts, t=t, df=df, p=p, p_fwe=holm_sidak(p)))
    return pd.concat(tables, ignore_index=True)


def _held_out_sums(
    architectures: list[Architecture], explainer: Explainer, pairs: Pairs, rows: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The (family, class) cells, and per architecture their (cell, sign and pair) salience.

    The sums over negative edges are negated, so that larger is always what training predicts.
    """
    design = explainer.design
    keys = np.c_[design.family[design.subject[rows]], design.labels[rows]]
    cells, cell, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    weights = (cell == np.arange(len(cells))[:, None]) / counts[:, None]
    general = architectures[0].ensemble.sums(explainer, rows, weights)
    tasks, sums = design.labels[rows] > 0, []
    for architecture in architectures:
        own, salience = general, architecture.salience
        if architecture.general:
            own = architecture.ensemble.sums(explainer, rows[tasks], weights[:, tasks])
        positive, negative = pairs.sums(own * (salience > 0)), pairs.sums(general * (salience < 0))
        sums.append(np.hstack([positive, -negative]))
    return cells, sums

"""The general and the specific salience of each edge, and what to read beside it."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
from neurolocus.methods.salience.explaining import Ensemble, Explainer, in_groups
from neurolocus.methods.salience.fitting import Fit, Setup, strongest
from neurolocus.methods.salience.study import Contrast


@dataclass(frozen=True, eq=False)
class Architecture:
    """A contrast's salience, less the ``general`` one if the contrast has a single task.

    ``kept`` is (seed, edge): whether the edge survived the last elimination.
    """

    contrast: Contrast
    ensemble: Ensemble
    general: Ensemble | None
    kept: np.ndarray

    @property
    def name(self) -> str:
        return self.contrast.name

    @property
    def by_seed(self) -> np.ndarray:
        return self.ensemble.by_seed - (self.general.by_seed if self.general else 0)

    @property
    def salience(self) -> np.ndarray:
        return self.by_seed.mean(axis=0)

    def _top(self, salience: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(len(salience)), strongest(salience, self.kept[0].sum()))

    @property
    def chosen(self) -> np.ndarray:
        """(seed, edge): the survivors, or as many of the edges that are most specific."""
        return np.array([self._top(row) for row in self.by_seed]) if self.general else self.kept

    @property
    def selected(self) -> np.ndarray:
        """The edges that the paper draws: any seed's survivors, or the most specific on average."""
        return self._top(self.salience) if self.general else self.kept.max(axis=0)


def gather_architectures(contrasts: list[Contrast], fits: list[Fit]) -> list[Architecture]:
    found: list[Architecture] = []
    last = min(fit.fraction for fit in fits)
    for contrast in contrasts:
        own = [(f, f.network) for f in fits if f.contrast == contrast.name and f.network]
        whole = [(fit.contributions, network) for fit, network in own if fit.fraction == 1]
        ensemble = Ensemble([network for _, network in whole], np.array([c for c, _ in whole]))
        edges = np.arange(ensemble.contributions.shape[1])
        kept = np.array([np.isin(edges, net.columns) for fit, net in own if fit.fraction == last])
        found.append(Architecture(contrast, ensemble, found[0].ensemble if found else None, kept))
    return found


def spread_over_subjects(
    architectures: list[Architecture], explainer: Explainer, compute: Compute
) -> np.ndarray:
    """(architecture, edge): the standard deviation of the training subjects' own salience."""
    parts = in_groups(architectures[0].contrast.explained, explainer.design.subject)
    work = partial(_moments, architectures, explainer)
    moments = compute.blocks(work, parts, label="Variability", on_device=True)
    count, total, squares = sum(moments, np.zeros((3, 1, 1)))
    return np.sqrt(np.maximum(squares - total**2 / count, 0) / (count - 1))


def _moments(
    architectures: list[Architecture], explainer: Explainer, part: np.ndarray
) -> np.ndarray:
    """(power 0 to 2, architecture, edge): sums over the subjects of these scans."""
    subject = explainer.design.subject
    people = np.unique(subject[part])
    moments = np.zeros((3, len(architectures), explainer.values.shape[1]))
    general = np.zeros((len(people), 1))
    for place, architecture in enumerate(architectures):
        rows = np.intersect1d(part, architecture.contrast.explained)
        weights = (subject[rows] == people[:, None]) * explainer.subject_shares(rows)
        means = architecture.ensemble.sums(explainer, rows, weights)
        own = (means - general)[weights.any(axis=1)]
        moments[:, place] = [np.sum(own**power, axis=0) for power in range(3)]
        general = general if architecture.general else means.astype(float)
    return moments


def plain_patterns(
    values: np.ndarray, pair: tuple[Setup, Architecture]
) -> tuple[np.ndarray, np.ndarray]:
    """Per edge, in the training scans: task minus reference, and the pattern of Haufe et al.

    That is the edge's correlation with the networks' mean output, the classes counting equally.
    """
    features, scans, ensemble = (
        pair[0].features(values),
        pair[0].contrast.training,
        pair[1].ensemble,
    )
    odds = [network.log_odds(features.values, scans.rows) for network in ensemble.networks]
    output = np.mean(odds, axis=0, dtype=float)
    output -= scans.shares @ output
    weights = (scans.shares * np.array([np.ones(len(output)), 2 * scans.signs, output])).astype("f")
    sums, squares = np.zeros((3, features.width)), np.zeros(features.width)
    for block in features.blocks(np.arange(len(output))):
        x = features.take(scans.rows[block])
        sums += weights[:, block] @ x
        squares += weights[0, block] @ np.square(x, out=x)
    mean, change, covariance = sums
    product = (squares - mean**2) * (scans.shares @ output**2)
    return change / features.gain, covariance / np.sqrt(np.where(product > 0, product, np.inf))


def edge_columns(
    architecture: Architecture, spread: np.ndarray, change: np.ndarray, haufe: np.ndarray
) -> dict[str, np.ndarray]:
    """By the endings of ``result.ENDINGS``."""
    columns = {
        "": architecture.salience,
        "_sd": spread,
        "_change": change,
        "_haufe": haufe,
        "_seeds": architecture.chosen.sum(axis=0),
        "_selected": architecture.selected,
    }
    if architecture.general:
        whole, kept = architecture.ensemble.by_seed.mean(axis=0), architecture.kept.sum(axis=0)
        columns |= {"_whole": whole, "_kept": kept}
    return {architecture.name + ending: values for ending, values in columns.items()}


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) > 0 and np.ptp(b) > 0 else np.nan


def agreement(
    architecture: Architecture, change: np.ndarray, haufe: np.ndarray
) -> dict[str, object]:
    """How far the seeds agree with each other, and the salience with the plain patterns."""
    salience, chosen = architecture.by_seed, architecture.chosen
    pairs = list(itertools.combinations(range(len(chosen)), 2))
    alike = [
        (_correlation(salience[a], salience[b]), chosen[a, chosen[b]].mean()) for a, b in pairs
    ]
    r, overlap = np.mean(alike, axis=0) if pairs else (np.nan, np.nan)
    whole = architecture.ensemble.by_seed.mean(axis=0)
    return {
        "architecture": architecture.name,
        "r_seeds": r,
        "overlap": overlap,
        "edges": int(chosen[0].sum()),
        "in_most_seeds": int(np.sum(chosen.mean(axis=0) > 0.5)),
        "r_change": _correlation(whole, np.abs(change)),
        "r_haufe": _correlation(whole, np.abs(haufe)),
    }


def variability_fits(architectures: list[Architecture], spreads: np.ndarray) -> pd.DataFrame:
    """Least-squares fits of the spread on the mean, over all edges and over the selected ones."""
    rows = []
    for architecture, spread in zip(architectures, spreads, strict=True):
        masks = {"all": np.ones(len(spread), bool), "selected": architecture.selected}
        for edges, mask in masks.items():
            x, y = architecture.salience[mask], spread[mask]
            for degree, fit in enumerate(("linear", "quadratic"), 1):
                if len(np.unique(x)) > degree + 1:
                    powers = np.vander(x, degree + 1, increasing=True)
                    terms = np.linalg.lstsq(powers, y)[0]
                    sse = np.sum((y - powers @ terms) ** 2)
                    padded = np.r_[terms, 0.0][:3]
                    rows.append((architecture.name, edges, fit, _correlation(x, y), sse, *padded))
    names = ["architecture", "edges", "fit", "r", "sse", "intercept", "slope", "curvature"]
    return pd.DataFrame(rows, columns=names)

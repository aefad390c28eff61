"""What the methods found, side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from neurolocus.data import Regions, Result
from neurolocus.errors import counted
from neurolocus.methods.connsearch.result import SCORES, ConnSearchResult, Score, in_words

NAMES = {
    "rfe": "RFE",
    "ncfs": "NCFS",
    "cpm": "CPM",
    "haufe": "Haufe",
    "ttest": "t-test",
    "nbs": "NBS",
    "connsearch": "ConnSearch",
}
"""Every method, and what people call it."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ComparisonResult(Result):
    """Each method's edges, where they lie, and how well they predict.

    Attributes
    ----------
    summary
        Per method: its number of ``edges``, its held-out ``accuracy`` (or ``r``), and whether
        anything that it found is ``significant``.
    edges
        Per edge: a score named after each method, ``t``, the number of ``methods`` that select
        it, ``METHOD_selected``, and the p-values of ``ttest`` and ``nbs``.
    networks, region_counts
        Per method and network pair, or region: the edges ``selected``, the number ``expected``
        from an even spread, their ratio (``prevalence``), ``p`` and ``p_fwe``.
    agreement
        Per two methods: the overlap of their edges, and the rank correlation of their regions.
    repeats
        The held-out score in each repeat.
    components, composition, component_edges, component_null
        The tables of ConnSearch, which ``connsearch`` gives as its own result.
    labellings
        (labelling, scan): the observed target in row 0, then each relabelling.
    """

    kind = "compare"

    summary: pd.DataFrame
    edges: pd.DataFrame
    networks: pd.DataFrame
    region_counts: pd.DataFrame
    agreement: pd.DataFrame
    repeats: pd.DataFrame
    ncfs_curve: pd.DataFrame | None
    nbs_components: pd.DataFrame | None
    components: pd.DataFrame | None = None
    composition: pd.DataFrame | None = None
    component_edges: pd.DataFrame | None = None
    component_null: np.ndarray | None = None
    folds: pd.DataFrame
    sample: pd.DataFrame
    regions: Regions
    labellings: np.ndarray
    study: dict[str, Any]

    @property
    def score(self) -> Score:
        return SCORES[self.settings["model"]]

    @property
    def permutations(self) -> int:
        return len(self.labellings) - 1

    @property
    def connsearch(self) -> ConnSearchResult | None:
        if self.components is None or self.component_null is None:
            return None
        return ConnSearchResult(
            **self.study["connsearch"],
            provenance=self.provenance,
            balance=self.balance,
            components=self.components,
            composition=self.composition,
            edges=self.component_edges,
            folds=self.folds,
            sample=self.sample,
            regions=self.regions,
            labellings=self.labellings,
            null=self.component_null,
        )

    def consensus(self, methods: list[str] | None = None) -> pd.DataFrame:
        """Per region, how many ``methods`` have it among their leading ones; the most first."""
        rows = self.region_counts
        rows = rows if methods is None else rows[rows["method"].isin(methods)]
        rows = rows.assign(rank=rows.groupby("method")["strength"].rank(pct=True))
        table = rows.groupby("region", sort=False).agg(
            methods=("leading", "sum"), rank=("rank", "mean")
        )
        return table.reset_index().sort_values(["methods", "rank"], ascending=False, kind="stable")

    @property
    def finding(self) -> str:
        classes, total = self.settings["classes"], len(self.summary)
        effect = f"a link to {self.settings['target']}"
        if classes:
            effect = f"a difference between {in_words(classes)}"
        best = self.summary.loc[self.summary[self.score.column].idxmax()]
        top = (
            f"the highest {self.score.name} in held-out people is "
            f"{best[self.score.column]:{self.score.format}} ({NAMES[best['method']]})"
        )
        found = list(self.summary["method"][self.summary["significant"]])
        if not self.permutations:
            return f"No permutation test was run; {top}."
        if not found:
            none = f"None of the {total} methods can" if total > 1 else "The method cannot"
            return f"{none} locate {effect} at a family-wise p < .05; {top}."
        who = f"All {total} methods locate" if len(found) == total else ""
        who = who or f"{len(found)} of {total} methods locate"
        if len(found) == 1:
            who = f"{NAMES[found[0]]}{f' alone of {total} methods' * (total > 1)} locates"
        regions = in_words([self.regions.describe(i) for i in self.consensus(found).index[:3]])
        return f"{who} {effect} (family-wise p < .05), above all at regions {regions}; {top}."

    def details(self) -> list[str]:
        study, column = self.study, self.score.column
        design = "mixed" if study["design"] == "mixed" else f"{study['design']}-subject"
        return [
            f"{len(self.sample)} scans of {study['subjects']} subjects, {len(self.regions)} "
            f"regions, {self.permutations} relabellings ({design} design).",
            *(
                f"{NAMES[row['method']]}: {counted(row['edges'], 'edge')}, {self.score.name} "
                f"{row[column]:{self.score.format}}{', significant' * row['significant']}."
                for row in self.summary.to_dict("records")
            ),
        ]

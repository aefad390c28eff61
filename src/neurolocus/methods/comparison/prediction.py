"""How well each method predicts held-out people, with its selection redone in every fold."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
from neurolocus.errors import InputError
from neurolocus.methods.edges import EdgeSettings, select_edges
from neurolocus.methods.edges.cpm import strengths
from neurolocus.models.learners import LinearSVM, Ridge
from neurolocus.models.validation import (
    BalancedAccuracy,
    Correlation,
    CrossValidation,
    Learner,
    Predictor,
    Split,
)
from neurolocus.stats.design import Design
from neurolocus.stats.folds import Folds, draw_folds
from neurolocus.stats.relabelling import Labellings, relabel

FOLD_PERMUTATIONS = 200
"""What ``ttest`` and ``nbs`` take to find their threshold in a training fold."""

#: CPM's model is least squares. This only covers a sum that is empty, and so constant.
_NO_PENALTY = 1e-9


@dataclass(frozen=True, kw_only=True, eq=False)
class SelectThenFit:
    """A learner that sees only the training scans, from the choice of edges on.

    ``components`` lists the edges of each ConnSearch component.
    """

    method: str
    table: pd.DataFrame
    design: Design
    settings: EdgeSettings
    components: Sequence[np.ndarray]
    folds: int
    seed: int

    def __call__(self, split: Split, labellings: Labellings) -> Predictor:
        table = self.table.iloc[split.train]
        training = Design.from_table(table, self.design.target, self.design.classes)
        model = self._model()(split, labellings)
        # Regressions predict a number, and shrink it towards the training mean.
        cut = training.values.mean()
        by_regression = self.method in ("cpm", "haufe") and not training.continuous

        def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            predicted = model(*self._features(training, train, test))
            return predicted > cut if by_regression else predicted

        return predict

    def _model(self) -> Learner:
        if self.method == "cpm":
            return Ridge(_NO_PENALTY)
        if self.method == "haufe" or self.design.continuous:
            return Ridge(self.settings.penalty)
        return LinearSVM(self.design.classes, self.settings.C)

    def _features(self, design: Design, train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
        if self.method == "haufe":
            return [train, test]
        nothing = [np.zeros((len(part), 1)) for part in (train, test)]
        try:
            if self.method == "connsearch":
                edges = self._best_component(design, train)
            else:
                selection = select_edges(
                    self.method,
                    train,
                    design,
                    self.settings,
                    permutations=FOLD_PERMUTATIONS,
                    seed=self.seed,
                )
                edges = np.flatnonzero(selection.selected)
        except InputError:
            # The study passed its checks, but this fold leaves too few people to select with.
            return nothing
        if self.method == "cpm":
            return [strengths(part, selection) for part in (train, test)]
        return [part.take(edges, axis=1) for part in (train, test)] if len(edges) else nothing

    def _best_component(self, design: Design, values: np.ndarray) -> np.ndarray:
        rng, count = np.random.default_rng(self.seed), min(self.folds, design.n_families)
        inner = draw_folds(design, design.labels[None], rng, folds=count, repeats=1)
        validation = _validation(self._model(), design, inner)
        return max(self.components, key=lambda own: validation.score(values[:, own], 0)[0])


def _validation(learner: Learner, design: Design, folds: Folds) -> CrossValidation:
    observed = relabel(design, 0, np.random.default_rng(0))
    return (Correlation if design.continuous else BalancedAccuracy)(learner, observed, folds)


def held_out_scores(
    learner: SelectThenFit, values: np.ndarray, folds: Folds, compute: Compute
) -> list[float]:
    """The balanced accuracy, or the correlation, in each repeat."""
    work = functools.partial(_validation(learner, learner.design, folds).score, values)
    scores = compute.map(work, range(folds.repeats), label=f"Validating {learner.method}")
    return [float(score[0]) for score in scores]

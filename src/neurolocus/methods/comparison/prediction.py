"""How well each method predicts held-out people, with its selection redone in every fold."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
from neurolocus.compute.device import Device
from neurolocus.errors import InputError
from neurolocus.methods.edges import (
    SELECTORS,
    EdgeSettings,
    Selection,
    require_design,
    select_edges,
)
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

Repeat = tuple[Labellings, Folds]
"""One labelling, and one deal of the folds."""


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
    device: Device

    def __call__(self, split: Split, labellings: Labellings) -> Predictor:
        """``labellings`` holds one labelling, which for ``SELECTORS`` may be a relabelling."""
        table = self.table.iloc[split.train]
        training = Design.from_table(table, self.design.target, self.design.classes)
        own = Labellings(
            labellings.labels[:, split.train], labellings.weights[:, split.train], exhaustive=False
        )
        model = self._model()(split, labellings)
        by_regression = self.method in ("cpm", "haufe") and not training.continuous

        def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            predicted = model(*self._features(training, own, train, test))
            # Regressions shrink their predictions towards the training mean, not towards 0.5.
            return predicted > own.labels.mean() if by_regression else predicted

        return predict

    def _model(self) -> Learner:
        if self.method == "cpm":
            return Ridge(_NO_PENALTY)
        if self.method == "haufe" or self.design.continuous:
            return Ridge(self.settings.penalty)
        return LinearSVM(self.design.classes, self.settings.C)

    def _features(
        self, design: Design, labelling: Labellings, train: np.ndarray, test: np.ndarray
    ) -> list[np.ndarray]:
        if self.method == "haufe":
            return [train, test]
        selection = self._select(design, labelling, train) if np.ptp(labelling.labels) else None
        if selection is None or not selection.selected.any():
            return [np.zeros((len(part), 1)) for part in (train, test)]
        if self.method == "cpm":
            return [strengths(part, selection) for part in (train, test)]
        return [part.compress(selection.selected, axis=1) for part in (train, test)]

    def _select(self, design: Design, labelling: Labellings, train: np.ndarray) -> Selection | None:
        try:
            if self.method in SELECTORS:
                require_design(self.method, design)
                compute = Compute(jobs=1, device=self.device)
                return SELECTORS[self.method](train, design, self.settings, compute)(labelling)[0]
            if self.method == "connsearch":
                best = np.isin(np.arange(train.shape[1]), self._best_component(design, train))
                return Selection(best, best)
            return select_edges(
                self.method,
                train,
                design,
                self.settings,
                permutations=FOLD_PERMUTATIONS,
                seed=self.seed,
            )
        except InputError:
            # The study passed its checks, but this fold leaves too few people to select with.
            return None

    def _best_component(self, design: Design, values: np.ndarray) -> np.ndarray:
        rng, count = np.random.default_rng(self.seed), min(self.folds, design.n_families)
        inner = draw_folds(design, design.labels[None], rng, folds=count, repeats=1)
        validation = _validation(self._model(), _observed(design), inner)
        return max(self.components, key=lambda own: validation.score(values[:, own], 0)[0])


def _observed(design: Design) -> Labellings:
    return relabel(design, 0, np.random.default_rng(0))


def _validation(learner: Learner, labelling: Labellings, folds: Folds) -> CrossValidation:
    classes = labelling.labels.dtype.kind == "i"
    return (BalancedAccuracy if classes else Correlation)(learner, labelling, folds)


def _score(learner: SelectThenFit, values: np.ndarray, item: Repeat) -> float:
    return float(_validation(learner, *item).score(values, 0)[0])


def _scores(
    learner: SelectThenFit, values: np.ndarray, items: list[Repeat], label: str, compute: Compute
) -> list[float]:
    work = functools.partial(_score, learner, values)
    return list(compute.blocks(work, items, label=label, on_device=learner.method == "ncfs"))


def _one_repeat(folds: Folds, labelling: int, repeat: int) -> Folds:
    own = folds.assignment[labelling if len(folds.assignment) > 1 else 0]
    return replace(folds, assignment=own[None, [repeat]])


def held_out_scores(
    learner: SelectThenFit, values: np.ndarray, folds: Folds, compute: Compute
) -> list[float]:
    """The balanced accuracy, or the correlation, in each repeat."""
    observed = _observed(learner.design)
    items = [(observed, _one_repeat(folds, 0, repeat)) for repeat in range(folds.repeats)]
    return _scores(learner, values, items, f"Validating {learner.method}", compute)


def null_scores(
    learner: SelectThenFit,
    values: np.ndarray,
    labellings: Labellings,
    folds: Folds,
    compute: Compute,
) -> list[float]:
    """The first repeat again under each relabelling."""
    labels, weights = labellings.labels, labellings.weights
    items = [
        (Labellings(labels[[row]], weights[[row]], exhaustive=False), _one_repeat(folds, row, 0))
        for row in range(1, len(labels))
    ]
    return _scores(learner, values, items, f"Validating {learner.method}, relabelled", compute)

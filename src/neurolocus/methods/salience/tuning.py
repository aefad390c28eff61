"""Choosing each contrast's settings by cross-validation on the training subjects."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
from neurolocus.errors import ConvergenceError
from neurolocus.methods.salience.explaining import Explainer
from neurolocus.methods.salience.fitting import Job, Setup
from neurolocus.models.network.linear import fit_svm
from neurolocus.models.network.training import feed_forward

_PAPERS_LAYERS = [(100, 32), (20, 10, 8)]
_COSTS = [1e-3, 1e-2, 1e-1, 1.0]


def tune(
    setups: list[Setup], explainer: Explainer, compute: Compute, rng: np.random.Generator
) -> tuple[list[Setup], pd.DataFrame]:
    """The best settings, and every candidate's loss. Ties go to the user's settings."""
    candidates = [candidate for setup in setups for candidate in _candidates(setup)]
    jobs = [
        Job(setup, model, fold, int(rng.integers(2**63)))
        for model, setup in candidates
        for fold in range(len(setup.contrast.inner))
    ]
    losses = iter(
        list(compute.blocks(partial(_loss, explainer), jobs, label="Tuning", on_device=True))
    )
    table = pd.DataFrame(
        {
            "contrast": setup.contrast.name,
            "model": model,
            "hidden": " ".join(map(str, setup.schedule.hidden)) if model == "ffn" else None,
            "learning_rate": setup.schedule.learning_rate if model == "ffn" else None,
            "C": setup.C if model == "svm" else None,
            "loss": np.mean([next(losses) for _ in setup.contrast.inner]),
        }
        for model, setup in candidates
    )
    best = table.groupby(["contrast", "model"])["loss"].idxmin()
    chosen = {key: candidates[row][1] for key, row in best.items()}
    names = [setup.contrast.name for setup in setups]
    tuned = [replace(chosen[name, "ffn"], C=chosen[name, "svm"].C) for name in names]
    return tuned, table.assign(chosen=table.index.isin(best))


def _candidates(setup: Setup) -> list[tuple[str, Setup]]:
    given = setup.schedule
    schedules = [
        replace(given, hidden=hidden, learning_rate=factor * given.learning_rate)
        for hidden in dict.fromkeys([given.hidden, *_PAPERS_LAYERS])
        for factor in (1, 10)
    ]
    return [
        *(("ffn", replace(setup, schedule=schedule)) for schedule in schedules),
        *(("svm", replace(setup, C=C)) for C in dict.fromkeys([setup.C, *_COSTS])),
    ]


def _loss(explainer: Explainer, job: Job) -> float:
    """A network's cross-entropy still ranks candidates that all classify perfectly."""
    setup, rng = job.setup, np.random.default_rng(job.stream)
    features = setup.features(explainer.values)
    if job.model == "svm":
        fitting, validation = setup.contrast.inner[job.seed]
        plane = fit_svm(features, fitting, setup.C)
        return 1 - validation.accuracy(plane.decisions(validation.rows))
    learner = feed_forward(features, setup.schedule, rng, explainer.device)
    try:
        return job.train(learner, setup.schedule, rng).loss
    except ConvergenceError:
        return np.inf

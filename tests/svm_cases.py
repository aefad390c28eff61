"""Batches of SVM problems, usual and awkward."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

DESIGNS = ["within", "between", "unequal", "weights"]


def connectome(series):
    correlation = np.corrcoef(series.T)
    np.fill_diagonal(correlation, 0)
    return np.arctanh(correlation).astype(np.float32)


@cache
def simulated(n_subjects=25, n_regions=40):
    """Connectomes, subjects and labels: two scans of each condition per subject."""
    rng = np.random.default_rng(0)
    networks = 0.7 * np.eye(5)[np.arange(n_regions) % 5]
    effect = rng.normal(0, 0.05, networks.shape)
    subjects, labels = np.arange(4 * n_subjects) // 4, np.tile([1, -1], 2 * n_subjects)
    own = rng.normal(0, 0.2, (n_subjects, *networks.shape))
    scans = [
        rng.normal(size=(120, 5)) @ (networks + own[subject] + label * effect).T
        + rng.normal(size=(120, n_regions))
        for subject, label in zip(subjects, labels, strict=True)
    ]
    return np.array([connectome(scan) for scan in scans]), subjects, labels


@cache
def real(folder):
    paths = sorted(p for task in ("rest", "gradCPT") for p in folder.glob(f"*task-{task}_*.npy"))
    _, subjects = np.unique([path.name.split("_")[0] for path in paths], return_inverse=True)
    labels = np.array([1 if "task-rest" in path.name else -1 for path in paths])
    return np.array([connectome(np.load(path)) for path in paths]), subjects, labels


def balanced(labels):
    positive, negative = ((labels == y).sum(axis=1, keepdims=True) for y in (1, -1))
    return labels * (positive + negative) / 2 / np.where(labels > 0, positive, negative)


def batch(study, size=16, design="within", C=1.0, scale=1.0, n_problems=100):
    """Train, test, costs and wanted for one component. Row 0 of `within` is the true labelling."""
    matrices, subjects, labels = study
    rng = np.random.default_rng(1)
    if size == "region":
        features = matrices[:, 0, 1:]
    else:
        members = np.r_[0, 1 + np.argsort(-matrices[:, 0, 1:].mean(axis=0))[: size - 1]]
        features = matrices[:, *members[np.array(np.tril_indices(size, -1))]]
    features = features * np.float32(scale)
    order = np.tile(np.arange(subjects.max() + 1), (n_problems, 1))
    draws = rng.permuted(order, axis=1)[:, subjects]
    if design == "between":
        held_out = rng.permuted(order, axis=1)[:, subjects] % 5 == 0
        return features, features, C * balanced(np.where(draws % 2, 1, -1) * ~held_out), held_out
    if design == "within":
        labels = np.vstack([labels, labels * np.where(draws[1:] % 2, 1, -1)])
    else:
        labels = np.where(rng.random(draws.shape) < 0.3, 1, -1)
    held_out = subjects % 4 == 0
    labels = labels[:, ~held_out]
    costs = balanced(labels) * (rng.uniform(0.2, 2, labels.shape) if design == "weights" else 1)
    return features[~held_out], features[held_out], C * costs, None


@st.composite
def awkward_batches(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n_train, n_features = draw(st.integers(2, 70)), draw(st.integers(1, 90))
    x = rng.normal(size=(n_train + 50, n_features))
    match draw(st.sampled_from(["plain", "binary", "duplicates", "rank two", "outlier", "uneven"])):
        case "binary":
            x[:n_train] = x[:n_train] > 0
        case "duplicates":
            x[:n_train] = x[rng.integers(0, n_train // 3 + 1, n_train)]
        case "rank two":
            x = x[:, :2] @ x[: min(n_features, 2)]
        case "outlier":
            x[0] *= 100
        case "uneven":
            x *= 10 ** rng.uniform(-2, 2, n_features)
    x = (x + draw(st.sampled_from([0, 30]))) * 10.0 ** draw(st.integers(-2, 2))
    shares = draw(st.sampled_from([(0.5, 0, 0.5), (0.8, 0, 0.2), (0.3, 0.3, 0.4)]))
    labels = rng.choice([-1, 0, 1], (40, n_train), p=shares)
    labels[:, :2] = 1, -1
    uneven_scans, uneven_rows = (10 ** rng.uniform(-1, 1, s) for s in (labels.shape, (40, 1)))
    options = [labels, balanced(labels), labels * uneven_scans, labels * uneven_rows]
    costs = options[draw(st.integers(0, 3))] * 10.0 ** draw(st.integers(-3, 2))
    return x[:n_train].astype(np.float32), x[n_train:].astype(np.float32), costs

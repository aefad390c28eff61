"""Hotelling's T-squared between two classes, under many labellings at once."""

import numpy as np

from neurolocus.errors import InputError
from neurolocus.stats.confounds import residuals
from neurolocus.stats.contrasts import cell_means, is_paired
from neurolocus.stats.design import Design
from neurolocus.stats.relabelling import Labellings


class Hotelling:
    """One-sample on subjects' differences if the design is paired, else two-sample on their means.

    With X the subjects' rows and c a contrast of unit length, T2 = df q / (1 - q), where
    q = c' X (X'X + ridge)^-1 X' c. Only c depends on the labelling. The ridge is zero while there
    are at most df / 2 features. Beyond that the classical statistic loses its power, and from df
    on it does not exist, so the ridge is the mean of the eigenvalues of X'X that are not zero.
    """

    repeats = 1

    def __init__(
        self, design: Design, labellings: Labellings, confounds: np.ndarray | None = None
    ) -> None:
        self.design, self.confounds, self.paired = design, confounds, is_paired(design)
        self.used = design.varies if self.paired else ~design.varies
        first = np.unique(design.subject, return_index=True)[1][self.used]
        labels = labellings.labels[:, first].astype(float)
        if self.paired:
            contrasts = np.where(labels == labels[0], 1.0, -1.0)
        else:
            contrasts = labels - labels.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(contrasts, axis=1, keepdims=True)
        self.contrasts = contrasts / np.where(lengths > 0, lengths, 1)
        self.fits = self.n_labellings = len(contrasts)
        self.df = len(first) - (1 if self.paired else 2)
        if self.df < 2:
            raise InputError(f"Hotelling's T² needs more subjects than the {len(first)} here.")

    def score(self, features: np.ndarray, repeat: int = 0) -> np.ndarray:
        if self.confounds is not None:
            features = residuals(features, self.confounds)
        a, b = (cell_means(self.design, features, label)[self.used] for label in (0, 1))
        rows = b - a if self.paired else np.where(np.isnan(a), b, a)
        if not self.paired:
            rows -= rows.mean(axis=0)
        basis, singular, _ = np.linalg.svd(rows, full_matrices=False)
        kept = singular > 1e-6 * singular[0]
        eigenvalues = singular[kept] ** 2
        ridge = eigenvalues.mean() if features.shape[1] > self.df / 2 and kept.any() else 0
        q = (self.contrasts @ basis[:, kept]) ** 2 @ (eigenvalues / (eigenvalues + ridge))
        return self.df * q / np.maximum(1 - q, 1e-12)

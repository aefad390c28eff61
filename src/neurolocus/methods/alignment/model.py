"""A fitted alignment: a common space, and each subject's transform into it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from neurolocus.compute import Compute
from neurolocus.errors import InputError, listing
from neurolocus.models.procrustes.transforms import (
    apply_transform,
    as_matrix,
    fit_transform,
    standardised,
)
from neurolocus.models.searchlights import Searchlights


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Alignment:
    """Series go in and come out as (time, location); what comes out is z-scored.

    Attributes
    ----------
    template
        (time, location): the common space's response to the training stimulus.
    weights
        For each subject, the values of their sparse transform; see ``matrix``.
    """

    searchlights: Searchlights
    template: np.ndarray
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __repr__(self) -> str:
        volumes, locations = self.template.shape
        return (
            f"<Alignment of {len(self.weights)} subjects: {locations:,} locations, "
            f"trained on {volumes:,} volumes>"
        )

    def fit(self, series: np.ndarray, subject: str, *, jobs: int | None = None) -> "Alignment":
        """An alignment that also knows this subject, from their response to the training stimulus.

        If that spans several runs, z-score each before joining them.
        """
        own = self._rows(series)
        if len(series) != len(self.template):
            raise InputError(
                f"The template has {len(self.template)} volumes, but the series of subject "
                f"'{subject}' has {len(series)}. Give the volumes that the template was made from."
            )
        target = np.ascontiguousarray(self.template.T, np.float32)
        fitted = fit_transform(own, target, self.searchlights, Compute(jobs))
        return replace(self, weights={**self.weights, subject: fitted.data})

    def matrix(self, subject: str) -> sparse.csc_array:
        """The (own location, common location) matrix T: ``series @ T`` is in the common space."""
        if subject not in self.weights:
            raise InputError(
                f"The alignment has no transform for subject '{subject}'; it has "
                f"{listing(self.weights)}. Fit one from their training runs first."
            )
        return as_matrix(self.weights[subject], self.searchlights).T

    def transform(self, series: np.ndarray, subject: str, *, jobs: int | None = None) -> np.ndarray:
        """Any run of this subject, in the common space."""
        forward = self.matrix(subject).T
        return apply_transform(forward, self._rows(series), self.searchlights, Compute(jobs)).T

    def inverse_transform(
        self, series: np.ndarray, subject: str, *, jobs: int | None = None
    ) -> np.ndarray:
        """Series in the common space, anyone's, in this subject's anatomy.

        This is the transpose. It undoes a parcel's rotation exactly, and the averaged rotations
        of searchlights only roughly.
        """
        back = self.matrix(subject).tocsr()
        return apply_transform(back, self._rows(series), self.searchlights, Compute(jobs)).T

    def _rows(self, series: np.ndarray) -> np.ndarray:
        series, locations = np.asarray(series), self.template.shape[1]
        if series.ndim != 2 or series.shape[1] != locations or len(series) < 2:
            raise InputError(
                f"The series has the shape {series.shape}, but the alignment needs (time, "
                f"{locations}): several volumes at the locations of its result's scans."
            )
        if not np.isfinite(series).all():
            raise InputError("The series holds NaN or infinite values. Fill them first.")
        return standardised(series.T)

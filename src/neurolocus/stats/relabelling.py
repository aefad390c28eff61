"""The relabellings that a design allows under the null hypothesis.

Where the target varies within a subject, its values are renamed, the same way in all scans of
the subject and of their family. A stable effect of a person's own then stays as strong under
every relabelling as it is in the data, and only an effect that people share stands out.

Where the target is constant within subjects, whole subjects trade values within their site;
families trade with families of the same size, and relatives with each other.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from neurolocus.errors import InputError, require_at_least, require_choice
from neurolocus.stats.design import Design
from neurolocus.stats.pvalues import ALPHA

Null = Literal["subjects", "scans"]


@dataclass(frozen=True, eq=False)
class Labellings:
    """The observed labels in row 0, and a relabelling in each further row.

    Attributes
    ----------
    labels
        (labelling, scan).
    weights
        (labelling, scan): a scan's weight against the others of its class. A renamed scan keeps
        the weight that it had, so renaming a subject with three scans of one condition and one
        of the other only flips their contribution. All ones in row 0.
    exhaustive
        Whether every possible labelling is there, once.
    """

    labels: np.ndarray
    weights: np.ndarray
    exhaustive: bool

    @property
    def permutations(self) -> int:
        return len(self.labels) - 1

    def smallest_p(self, *, symmetric: bool = True) -> float:
        """The lowest p that any data could give.

        A ``symmetric`` score, like accuracy, is unchanged when all classes swap names.
        """
        observed = self.labels[0]
        if symmetric:
            _, first, which = np.unique(observed, return_index=True, return_inverse=True)
            expected = self.labels[:, first[which]]
        else:
            expected = observed
        return float((self.labels == expected).all(axis=1).mean())

    def notes(self, *, symmetric: bool = True) -> list[str]:
        """What the user must be told about the reach of the test."""
        smallest = self.smallest_p(symmetric=symmetric)
        if smallest < ALPHA or not self.permutations:
            return []
        cause = (
            f"The design allows only {len(self.labels)} labellings"
            if self.exhaustive
            else f"Only {self.permutations} permutations were drawn"
        )
        return [f"{cause}, so the test cannot reach p < .05: its smallest p is {smallest:.3f}."]


def relabel(
    design: Design, permutations: int, rng: np.random.Generator, null: Null = "subjects"
) -> Labellings:
    """Draw relabellings, or list them all when there are no more than ``permutations``.

    ``null="scans"`` shuffles each subject's scans singly instead of renaming their conditions.
    """
    require_at_least("permutations", permutations, 0)
    require_choice("null", null, ("subjects", "scans"))
    moves = _Moves.of(design, null)
    possible = moves.count()
    if possible == 1 and permutations:
        raise InputError(
            f"No relabelling of '{design.target}' is possible: subjects trade values only within "
            "a site, and families only with families of their size, and within each such group "
            "the value is the same. The target cannot be told from the site or the family."
        )
    exhaustive = possible - 1 <= permutations
    if exhaustive:
        # Every labelling is equally likely, so drawing meets them all in about n log n draws.
        found = {design.labels.tobytes(): design.labels}
        while len(found) < possible:
            found.update((row.tobytes(), row) for row in moves.draw(2 * possible, rng))
        labels = np.array(list(found.values()))
    else:
        labels = np.vstack([design.labels, moves.draw(permutations, rng)])
    weights = np.ones(labels.shape, dtype=np.float32)
    if not design.continuous:
        sizes = np.bincount(design.labels)
        for scans in moves.renamed:
            weights[:, scans] = sizes[labels[:, scans]] / sizes[design.labels[scans]]
    return Labellings(labels, weights, exhaustive)


def _arrangements(items: Iterable[Hashable]) -> int:
    """The number of distinct orders of the items."""
    counts = Counter(items).values()
    return math.factorial(sum(counts)) // math.prod(map(math.factorial, counts))


@dataclass(frozen=True, eq=False)
class _Moves:
    """The ways in which labels may move.

    ``renamed`` and ``shuffled`` hold groups of scans. Each block of ``traded`` is a
    (family, member) array of subjects whose columns are sorted by site.
    """

    design: Design
    renamed: list[np.ndarray]
    shuffled: list[np.ndarray]
    traded: list[np.ndarray]

    @classmethod
    def of(cls, design: Design, null: Null) -> "_Moves":
        renamed, shuffled = [], []
        blocks = defaultdict(list)
        for family in range(design.n_families):
            members = np.flatnonzero(design.family == family)
            if not design.varies[members].any():
                members = members[np.argsort(design.site[members], kind="stable")]
                blocks[tuple(design.site[members])].append(members)
            elif null == "subjects":
                renamed.append(np.flatnonzero(design.family[design.subject] == family))
            else:
                shuffled += [np.flatnonzero(design.subject == member) for member in members]
        return cls(design, renamed, shuffled, [np.array(block) for block in blocks.values()])

    def _relatives(self, block: np.ndarray) -> list[np.ndarray]:
        """The columns of a block that share a site."""
        sites = self.design.site[block[0]]
        return [np.flatnonzero(sites == site) for site in np.unique(sites)]

    def count(self) -> int:
        labels, own = self.design.labels, self.design.counts.argmax(axis=1)
        count = math.prod(_arrangements(set(labels[scans])) for scans in self.renamed)
        count *= math.prod(_arrangements(labels[scans]) for scans in self.shuffled)
        for block in self.traded:
            groups = self._relatives(block)
            patterns = [tuple(tuple(sorted(row[group])) for group in groups) for row in own[block]]
            count *= _arrangements(patterns)
            count *= math.prod(_arrangements(part) for pattern in patterns for part in pattern)
        return count

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        design = self.design

        def shuffles(values: np.ndarray) -> np.ndarray:
            return rng.permuted(np.tile(values, (n, 1)), axis=1)

        observed = design.counts.argmax(axis=1).astype(design.labels.dtype)
        own = np.tile(observed, (n, 1))
        for block in self.traded:
            drawn = observed[block][shuffles(np.arange(len(block)))]
            for group in self._relatives(block):
                drawn[:, :, group] = rng.permuted(drawn[:, :, group], axis=2)
            own[:, block] = drawn
        labels = np.ascontiguousarray(own[:, design.subject])
        for scans in self.renamed:
            names, which = np.unique(design.labels[scans], return_inverse=True)
            labels[:, scans] = shuffles(names)[:, which]
        for scans in self.shuffled:
            labels[:, scans] = shuffles(design.labels[scans])
        return labels

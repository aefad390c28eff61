"""The Dice overlap between groups' regions, with its interval and its chance level."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from neurolocus.methods.replication.evidence import Evidence
from neurolocus.stats.pvalues import permutation_p

_COMBINATIONS = 10_000


@dataclass(frozen=True, eq=False)
class Implicated:
    """Masks of regions: the observed one, chance ones of its size, and ones shaken by noise."""

    observed: np.ndarray
    null: np.ndarray
    shaken: np.ndarray


def implicate(
    evidence: Evidence, cut: float, top: int | None, rng: np.random.Generator
) -> Implicated:
    """The regions above the cut, or the ``top`` best of them."""
    # Ties fall differently in each group: the order of the atlas would make groups agree.
    order = rng.permutation(len(evidence.observed))

    def best(strength: np.ndarray, count: int) -> np.ndarray:
        rank = np.empty(strength.shape, dtype=int)
        rank[..., order] = np.argsort(-strength[..., order], kind="stable").argsort()
        return rank < count

    observed, shaken = (
        (strength > cut) & best(strength, top or len(order))
        for strength in (evidence.observed, _shaken(evidence))
    )
    return Implicated(observed, best(evidence.null, int(observed.sum())), shaken)


def _shaken(evidence: Evidence) -> np.ndarray:
    """(draw, region): the observed strengths, plus and minus noise of a half group's size.

    Two halves are independent samples, so their difference is noise alone, with twice the variance.
    """
    halves = np.where(np.isfinite(evidence.halves), evidence.halves, 0)
    noise = (halves[::2] - halves[1::2]) / np.sqrt(2)
    return evidence.observed + np.vstack([noise, -noise])


def dice(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(mask of a, mask of b): 2 |A and B| / (|A| + |B|); NaN if both are empty."""
    with np.errstate(invalid="ignore"):
        return 2 * (a.astype(float) @ b.T) / (a.sum(axis=1)[:, None] + b.sum(axis=1))


def mean_dice(masks: list[np.ndarray], picks: np.ndarray) -> np.ndarray:
    """For each row of (row, group) ``picks`` among the groups' masks, the mean over pairs.

    Two groups that found nothing neither agree nor disagree, and are left out.
    """
    pairs = np.array(
        [
            dice(masks[g], masks[h])[picks[:, g], picks[:, h]]
            for g, h in itertools.combinations(range(len(masks)), 2)
        ]
    )
    with np.errstate(invalid="ignore"):
        return np.nansum(pairs, axis=0) / np.isfinite(pairs).sum(axis=0)


def summarise(groups: list[Implicated], rng: np.random.Generator) -> dict[str, float]:
    """The mean Dice and its interval, the chance level and its range, and p."""
    counts = np.array([group.observed.sum() for group in groups])
    masks = [np.vstack([group.observed, group.null]) for group in groups]
    sizes = [len(own) for own in masks]
    # Groups are independent, so any of one's masks can meet any of another's. Row 0 is observed.
    picks = rng.integers(sizes, size=(_COMBINATIONS, len(groups)))
    picks[0] = 0
    if np.prod(sizes, dtype=float) <= _COMBINATIONS:
        picks = np.indices(sizes).reshape(len(groups), -1).T
    overlaps = mean_dice(masks, picks)
    row = dict.fromkeys(("dice", "low", "high", "chance", "chance_low", "chance_high", "p"), np.nan)
    row["dice"] = overlaps[0]
    if np.count_nonzero(counts) < 2:
        return row
    chance = mean_dice(masks, rng.integers(1, sizes, size=(_COMBINATIONS, len(groups))))
    # Dice moves in steps of a region, and half a step keeps the interval from closing.
    half = _margin(groups, rng) + 0.5 / counts[counts > 0].mean()
    return row | {
        "low": max(0, overlaps[0] - half),
        "high": min(1, overlaps[0] + half),
        "chance": chance.mean(),
        "chance_low": np.quantile(chance, 0.025),
        "chance_high": np.quantile(chance, 0.975),
        "p": permutation_p(overlaps[:, None])[0],
    }


def _margin(groups: list[Implicated], rng: np.random.Generator) -> float:
    """From how the mean Dice varies when every group is shaken.

    The spread of the pairs will not do: they share groups, and two groups make only one.
    """
    sizes = [len(group.shaken) for group in groups]
    picks = rng.integers(sizes, size=(_COMBINATIONS, len(groups)))
    overlaps = np.nan_to_num(mean_dice([group.shaken for group in groups], picks))
    return float(stdtrit(sum(sizes) // 2, 0.975) * overlaps.std())

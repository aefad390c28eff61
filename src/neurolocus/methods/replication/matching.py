"""Giving every method about as many regions, because Dice rises with their number."""

import numpy as np
import pandas as pd

from neurolocus.methods.replication.evidence import SEARCHES, Evidence

_PAPERS_SHARE = 102 / 264
_CROWDED = 0.75


def matching_cut(evidence: list[Evidence], regions: float) -> float:
    """One cut for all groups that brings their mean number of regions closest to ``regions``."""
    degrees = np.concatenate([group.observed for group in evidence]).astype(int)
    above = (len(degrees) - np.bincount(degrees).cumsum()) / len(evidence)
    # The last cut leaves nothing, and is taken only when there is nothing to leave.
    return float(np.abs(above[: max(1, len(above) - 1)] - regions).argmin())


def choose_cuts(
    evidence: dict[str, list[Evidence]], top: int | None, n_regions: int
) -> tuple[str | None, dict[str, list[float]]]:
    """The search whose number of regions the edge methods match, and each group's cut."""
    if top is not None:
        return None, {m: [-np.inf if m in SEARCHES else 0] * len(e) for m, e in evidence.items()}
    cuts = {m: [group.cut or 0.0 for group in evidence[m]] for m in SEARCHES if m in evidence}
    sizes = {m: np.mean([np.sum(g.observed > g.cut) for g in evidence[m]]) for m in cuts}
    reference = next((method for method, size in sizes.items() if size), None)
    wanted = sizes[reference] if reference else _PAPERS_SHARE * n_regions
    for method in evidence.keys() - cuts.keys():
        cuts[method] = [matching_cut(evidence[method], float(wanted))] * len(evidence[method])
    return reference, cuts


def size_notes(summary: pd.DataFrame, reference: str | None, n: int, top: int | None) -> list[str]:
    notes, sizes = [], summary.set_index("method")["regions"]
    if top is None and len(crowded := sizes.index[sizes > _CROWDED * n]):
        notes.append(
            f"With {', '.join(crowded)}, most of the brain is implicated, so overlap is high by "
            f"chance. To ask whether the best regions agree, add, say, --top {max(1, n // 4)}."
        )
    wanted = top or (sizes[reference] if reference else _PAPERS_SHARE * n)
    off = sizes[~sizes.index.isin(SEARCHES) & (sizes > 0) & ((sizes / wanted - 1).abs() > 0.25)]
    if len(off):
        notes.append(
            f"The selected edges of {', '.join(off.index)} could not be matched to {wanted:.0f} "
            "regions. Dice rises with their number: compare each with its own chance level."
        )
    return notes

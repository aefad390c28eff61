"""The connectomes of one cleaned scan: one for each condition or segment, or one in all."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurolocus.data import Dropped
from neurolocus.errors import InputError
from neurolocus.methods.connectomes.cleaning import Fit
from neurolocus.methods.connectomes.planning import Plan
from neurolocus.prepare.connectivity import fisher_z
from neurolocus.prepare.task import condition_weights


@dataclass(frozen=True, eq=False)
class Part:
    """A connectome, its ``condition`` or ``segment`` if it has one, and what it rests on."""

    edges: np.ndarray
    labels: dict[str, str]
    measures: dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Window:
    labels: dict[str, str] = field(default_factory=dict)
    weights: np.ndarray | None = None
    fault: str | None = None


def correlate(plan: Plan, fit: Fit, cleaned: np.ndarray) -> tuple[list[Part], list[Dropped]]:
    """The connectomes that have enough degrees of freedom, and what was left out."""
    keep, parts, dropped = fit.projection.keep, [], []
    kept = cleaned[keep]
    for window in _windows(plan, fit):
        weights = None if window.weights is None else window.weights[keep]
        used = np.ones(len(kept), bool) if weights is None else weights > 0
        dof, fault = fit.projection.dof(weights), window.fault
        if fault is None and round(dof, 6) < plan.min_dof:
            fault = (
                f"Only {dof:.1f} degrees of freedom are left in its {used.sum()} volumes, and "
                f"{plan.min_dof:g} are needed. The scan's model has {fit.projection.rank} "
                f"regressors, and {np.sum(~keep)} of its {len(keep)} volumes were dropped."
            )
        label = "".join(f", {name} {value}" for name, value in window.labels.items())
        if fault:
            dropped.append(Dropped("connectome", plan.name + label, fault))
            continue
        edges = fisher_z(kept) if weights is None else fisher_z(kept[used], weights[used])
        measures = {"volumes": int(used.sum()), "dof": round(dof, 1)}
        parts.append(Part(edges, window.labels, measures | _motion(fit, window.weights)))
    if not parts:
        where = dropped[0].name.removeprefix(plan.name).lstrip(", ")
        raise InputError(f"No connectome is left{where and f' ({where})'}. {dropped[0].reason}")
    if fit.events is None and plan.task.segment and (rest := len(keep) % plan.task.segment):
        dropped.append(Dropped("volume", f"{rest} in {plan.name}", "after the last whole segment"))
    return parts, dropped


def _windows(plan: Plan, fit: Fit) -> Iterator[_Window]:
    if fit.events is None or plan.timing is None:
        yield from _segments(len(fit.series), plan.task.segment)
        return
    if plan.task.weighting == "none":
        yield _Window()
        return
    chosen = fit.events[fit.events["condition"].isin(plan.timing.chosen)]
    if chosen.empty:
        raise InputError("It has no event of the chosen conditions.")
    for condition, own in [(None, chosen)] if plan.task.pool else chosen.groupby("condition"):
        single = plan.task.task_regression == "fir" and own["condition"].is_unique
        yield _Window(
            {} if condition is None else {"condition": condition},
            condition_weights(own, plan.task, len(fit.series), plan.tr or 0),
            "It has a single block, which FIR regression fits perfectly." if single else None,
        )


def _segments(volumes: int, length: int) -> Iterator[_Window]:
    if not length:
        yield _Window()
        return
    if volumes < length:
        raise InputError(f"It has {volumes} volumes, fewer than one --segment of {length}.")
    for number in range(volumes // length):
        yield _Window({"segment": str(number + 1)}, 1.0 * (np.arange(volumes) // length == number))


def _motion(fit: Fit, weights: np.ndarray | None) -> dict[str, float]:
    """The mean displacement during a part of the scan, scrubbed volumes included."""
    if weights is None or fit.displacement is None:
        return {}
    known = np.isfinite(fit.displacement) & (weights > 0)
    if not known.any():
        return {}
    return {"mean_fd": float(np.average(fit.displacement[known], weights=weights[known]))}

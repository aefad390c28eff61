"""Each method in one group, reduced to a common currency: a strength for every region."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from neurolocus.compute import Compute, Lazy
from neurolocus.data import Connectomes, Dropped, Log, Maps, Regions, Scans
from neurolocus.data.edges import region_count
from neurolocus.errors import InputError
from neurolocus.methods.connsearch.components import Components
from neurolocus.methods.connsearch.group import connsearch
from neurolocus.methods.connsearch.subject import connsearch_subject
from neurolocus.methods.connsearch.subject_design import lay_out
from neurolocus.methods.connsearch.subject_inference import family_means, signed_t
from neurolocus.methods.edges import SELECTORS, TESTS, EdgeSettings, require_design, select_edges
from neurolocus.methods.edges.selection import Selector
from neurolocus.methods.inputs import passed_on
from neurolocus.methods.replication.groups import Group
from neurolocus.stats.design import Design
from neurolocus.stats.folds import draw_folds
from neurolocus.stats.network_pairs import degrees
from neurolocus.stats.pvalues import ALPHA
from neurolocus.stats.relabelling import Labellings, relabel

SEARCHES = ("connsearch", "connsearch-subject")
_REPEATS_IN_A_HALF = 2


@dataclass(frozen=True, eq=False)
class Evidence:
    """A region's strength: the best score of a component that holds it, or its selected edges.

    Attributes
    ----------
    observed, null, halves
        (region,) in the data, (draw, region) under relabellings, (half, region) in the halves.
    cut
        A search implicates the regions that are stronger than this. Edge methods have none yet.
    """

    observed: np.ndarray
    null: np.ndarray
    halves: np.ndarray
    cut: float | None = None
    dropped: tuple[Dropped, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What every group is analysed with. ``search`` holds the options of both searches.

    If ``ranked``, the best regions are compared, so that no threshold is needed.
    """

    search: dict[str, Any]
    model: str
    folds: int
    repeats: int
    repeat: str | None
    remove_group_effect: bool
    edges: EdgeSettings
    permutations: int
    draws: int
    ranked: bool

    def rehearse(self, method: str, scans: Scans, group: Group) -> None:
        """Refuse what would fail in this group, or could not reach significance there."""
        design, rng = group.design, np.random.default_rng(0)
        # Only the table matters here, and cutting the connectomes would copy them.
        scans = Maps(table=scans.table, space=scans.space, values=np.empty((len(scans), 0)))
        for rows in (group.rows, *group.halves):
            if method == "connsearch-subject":
                part, remove = scans.take(rows), self.remove_group_effect
                lay_out(part, design.target, design.classes, str(self.repeat), remove=remove)
                continue
            own = Design.from_table(scans.table.iloc[rows], design.target, design.classes)
            if method == "connsearch":
                draw_folds(own, own.labels[None], rng, folds=self._folds(group, rows), repeats=1)
            else:
                require_design(method, own)
        notes = relabel(design, self.permutations, rng).notes()
        if notes and (method in TESTS or (method == "connsearch" and not self.ranked)):
            raise InputError(f"{notes[0]} Use larger groups, or more --permutations.")

    def _folds(self, group: Group, rows: np.ndarray) -> int:
        """A half may have too few families for the folds of the whole group."""
        if len(rows) == len(group.rows):
            return self.folds
        return min(self.folds, group.design.n_families // 2)

    def gather(self, method: str, data: Connectomes, group: Group, compute: Compute) -> Evidence:
        if method == "connsearch":
            return self._of_group_search(data, group, compute)
        if method == "connsearch-subject":
            return self._of_subject_search(data, group, compute)
        return self._of_edges(method, data, group, compute)

    def _search(
        self, search: Callable[..., Any], data: Connectomes, compute: Compute, **options: Any
    ) -> Any:
        """``rows -> result``. The caller records the files and the balance, once."""
        unused = {"path", "volumes", "mean_fd"} - {self.search["target"]}
        table = data.table.drop(columns=list(unused), errors="ignore")
        bare = replace(data, table=table, log=Log())
        options = self.search | passed_on(compute) | options
        return lambda rows, **more: search(bare.take(rows), **options | more)

    def _of_group_search(self, data: Connectomes, group: Group, compute: Compute) -> Evidence:
        options = {"model": self.model, "folds": self.folds, "repeats": self.repeats}
        run = self._search(connsearch, data, compute, seed=group.seed, **options)
        whole = run(group.rows, permutations=self.draws if self.ranked else self.permutations)
        column = whole.score.column
        # Fewer repeats leave a little more noise, which can only widen the interval.
        brief = {"permutations": 0, "repeats": min(self.repeats, _REPEATS_IN_A_HALF), "quiet": True}
        parts = [run(rows, folds=self._folds(group, rows), **brief) for rows in group.halves]
        return Evidence(
            _strength(whole, whole.components[column].to_numpy()),
            _strength(whole, whole.null[: self.draws]),
            np.array([_strength(part, part.components[column].to_numpy()) for part in parts]),
            _cut(whole, whole.components[column]),
        )

    def _of_subject_search(self, data: Connectomes, group: Group, compute: Compute) -> Evidence:
        options = {"repeat": self.repeat, "remove_group_effect": self.remove_group_effect}
        run = self._search(connsearch_subject, data, compute, quiet=True, **options)
        whole, *parts = map(run, (group.rows, *group.halves))
        scores = family_means(whole.similarity, whole.subjects["family"].to_numpy())
        signs = np.random.default_rng(group.seed).choice([-1.0, 1.0], (self.draws, len(scores)))
        # Where the noise guard is on, the lower of its two t values is the one that is tested.
        t = [part.components.filter(["t", "t_cov"]).min(axis=1) for part in (whole, *parts)]
        return Evidence(
            _strength(whole, t[0].to_numpy()),
            _strength(whole, signed_t(scores, signs)),
            np.array([_strength(p, own.to_numpy()) for p, own in zip(parts, t[1:], strict=True)]),
            _cut(whole, t[0]),
            whole.provenance.dropped,
        )

    def _of_edges(self, method: str, data: Connectomes, group: Group, compute: Compute) -> Evidence:
        label, n = f"{method}, group {group.name}", len(data.regions)
        test = {"permutations": self.permutations, "seed": group.seed}
        values = data.values[group.rows]
        whole = select_edges(method, values, group.design, self.edges, compute=compute, **test)
        selected = np.flatnonzero(whole.selected)
        if not len(selected):
            return Evidence(np.zeros(n), np.zeros((1, n)), np.zeros((2, n)))
        least = np.abs(whole.score[selected]).min()
        inner, on_device = Compute(jobs=1, device=compute.device), method == "ncfs"
        work = functools.partial(_in_half, method, self.edges, least, inner)
        parts = Lazy(functools.partial(_half, data, group.design), list(group.halves))
        halves = list(compute.blocks(work, parts, label=label, on_device=on_device))
        # A test seldom selects anything by chance, so it takes as many edges by |t|, CPM's score.
        make = SELECTORS["cpm" if method in TESTS else method]
        selector = make(values, group.design, self.edges, inner)
        drawn = relabel(group.design, self.draws, np.random.default_rng(group.seed))
        rows = [
            Labellings(labels[None], weights[None], exhaustive=False)
            for labels, weights in zip(drawn.labels[1:], drawn.weights[1:], strict=True)
        ]
        by_chance = functools.partial(_best_edges, selector, len(selected))
        null = list(compute.blocks(by_chance, rows, label=f"{label}, chance", on_device=on_device))
        observed = degrees(selected, n).astype(float)
        return Evidence(observed, np.array(null, float), np.array(halves, float))


def _half(data: Connectomes, whole: Design, rows: np.ndarray) -> tuple[np.ndarray, Design]:
    return data.values[rows], Design.from_table(data.table.iloc[rows], whole.target, whole.classes)


def _in_half(
    method: str,
    settings: EdgeSettings,
    least: float,
    compute: Compute,
    part: tuple[np.ndarray, Design],
) -> np.ndarray:
    half = select_edges("cpm" if method in TESTS else method, *part, settings, compute=compute)
    # Half a group has too little power for a test. Its t is smaller by the root of two.
    selected = np.abs(half.score) * np.sqrt(2) >= least if method in TESTS else half.selected
    return degrees(selected, region_count(len(selected)) or 0)


def _best_edges(selector: Selector, count: int, labelling: Labellings) -> np.ndarray:
    score = np.abs(selector(labelling)[0].score)
    return degrees(np.argpartition(score, -count)[-count:], region_count(len(score)) or 0)


def _strength(result: Any, scores: np.ndarray) -> np.ndarray:
    """(..., component) to (..., region). Under the rule ``region``, only the core counts."""
    regions: Regions = result.regions
    parts = Components.from_table(result.components, regions, result.settings["components"])
    best = np.full((*scores.shape[:-1], len(regions)), -np.inf)
    total, count = np.zeros(best.shape), np.zeros(len(regions))
    for component, members in enumerate(parts.members):
        held = members[:1] if parts.rule == "region" else members
        best[..., held] = np.fmax(best[..., held], scores[..., [component]])
        total[..., held] += scores[..., [component]]
        count[held] += 1
    # A component's members all tie, so the mean of a region's components decides among them.
    return best - 1e-9 * np.nan_to_num(best - total / np.maximum(count, 1), posinf=0, neginf=0)


def _cut(result: Any, scores: pd.Series) -> float:
    """The threshold, raised past any score that exceeds it only by rounding."""
    threshold = np.inf if result.threshold is None else result.threshold
    return float(np.fmax(threshold, scores[result.components["p_fwe"] >= ALPHA].max()))

"""Running methods in independent groups, and comparing the regions that they implicate."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from neurolocus.data import Provenance, Regions, Scans
from neurolocus.data.columns import find_column
from neurolocus.errors import InputError, require_at_least, require_choice
from neurolocus.io.reading import Source
from neurolocus.methods import edges as edge_methods
from neurolocus.methods.connsearch.components import Blueprint, Definition
from neurolocus.methods.connsearch.scoring import choose_model
from neurolocus.methods.connsearch.subject import check_components
from neurolocus.methods.inputs import Options, begin, generators
from neurolocus.methods.preparation import connectomes_of
from neurolocus.methods.replication.evidence import SEARCHES, Evidence, Plan
from neurolocus.methods.replication.groups import Group, describe_groups, draw_groups
from neurolocus.methods.replication.overlap import (
    Implicated,
    dice,
    implicate,
    matching_cut,
    summarise,
)
from neurolocus.methods.replication.result import ReplicationResult
from neurolocus.stats.balance import balance_warnings, check_balance
from neurolocus.stats.design import Design, select_target
from neurolocus.stats.repeats import select_repeats

METHODS = (*SEARCHES, *edge_methods.METHODS)
_PAPERS_SHARE = 102 / 264
_CROWDED = 0.75


def replicate(
    data: Source,
    *,
    target: str,
    classes: Sequence[object] | None = None,
    methods: Sequence[str] | None = None,
    groups: int | None = None,
    split: str | None = None,
    top: int | None = None,
    components: Definition = "connectivity",
    size: int = 16,
    model: Literal["svm", "ridge"] | None = None,
    folds: int = 5,
    repeats: int = 10,
    permutations: int = 1000,
    repeat: str | None = None,
    remove_group_effect: bool = False,
    edges: int | None = None,
    chance_draws: int = 19,
    seed: int = 0,
    **options: Unpack[Options],
) -> ReplicationResult:
    """Measure how far independent groups of subjects implicate the same regions.

    Parameters
    ----------
    data
        Any INPUT, or what ``read`` returned. Time series become Fisher z connectomes.
    target, classes
        As for ``connsearch``.
    methods
        Any of ``connsearch``, ``connsearch-subject``, ``rfe``, ``ncfs``, ``cpm``, ``haufe``,
        ``ttest`` and ``nbs``. Default: ``connsearch``, and for two classes ``rfe`` as well.
    groups
        How many groups to draw. Default: 2.
    split
        A column that gives the groups instead.
    top
        Compare each group's best regions, this many, in place of the significant ones.
    components, size, model, folds, repeats, permutations
        As for ``connsearch``. The permutations also serve ``ttest`` and ``nbs``.
    repeat, remove_group_effect
        As for ``connsearch_subject``.
    edges
        How many edges ``rfe``, ``ncfs`` and ``haufe`` keep, as for ``compare``.
    chance_draws
        Relabellings of each group for the chance level.
    seed
        Decides the groups, the folds and the relabellings.
    **options
        Those of ``read``, and ``jobs`` and ``quiet``.
    """
    if groups is not None and split is not None:
        raise InputError("--groups and --split both choose the groups. Give only one.")
    count = 2 if groups is None else groups
    require_at_least("groups", count, 2)
    require_at_least("repeats", repeats, 1)
    require_at_least("chance-draws", chance_draws, 4)
    require_at_least("permutations", permutations, 20)
    if model is not None:
        require_choice("model", model, ("svm", "ridge"))
    scans, compute = begin(data, options)
    scans, target, names = select_target(scans, target, classes)
    chosen = choose_model(model, None, scans.table[target], classes is not None)
    names = () if chosen == "ridge" else names
    methods = _choose_methods(methods, names, remove_group_effect)
    if split is not None:
        split = find_column(scans.table, split)
        scans = scans.drop(scans.table[split].isna().to_numpy(), f"no value of '{split}'")
    if "connsearch-subject" in methods:
        scans, repeat = select_repeats(scans, repeat)
    blueprint = _check_regions(scans.regions, methods, components, size, top)
    plan = Plan(
        search={"target": target, "classes": names or None, "components": components, "size": size},
        model=chosen,
        folds=folds,
        repeats=repeats,
        repeat=repeat,
        remove_group_effect=remove_group_effect,
        edges=edge_methods.EdgeSettings(edges=edges),
        permutations=permutations,
        draws=chance_draws,
        ranked=top is not None,
    )
    _prepare(
        scans, Design.from_table(scans.table, target, names), count, split, methods, plan, seed
    )

    connectomes = connectomes_of(scans, compute)
    regions, design = connectomes.regions, Design.from_table(connectomes.table, target, names)
    drawn = _prepare(connectomes, design, count, split, methods, plan, seed)
    evidence = {
        m: [plan.gather(m, connectomes, group, compute) for group in drawn] for m in methods
    }
    reference, cuts = _cuts(evidence, top, len(regions))
    found, rows = {}, []
    for method in methods:
        # A stream per method, so that adding one leaves the others' results as they were.
        rng = generators(seed, 1 + len(METHODS))[1 + METHODS.index(method)]
        own = zip(evidence[method], cuts[method], strict=True)
        found[method] = [implicate(group, cut, top, rng) for group, cut in own]
        sizes = [group.observed.sum() for group in found[method]]
        matched = method not in SEARCHES and top is None and any(sizes)
        rows.append(
            {"method": method, **summarise(found[method], rng)}
            | {"regions": np.mean(sizes), "found": np.count_nonzero(sizes)}
            | {"min_edges": cuts[method][0] + 1 if matched else np.nan}
        )
    summary = pd.DataFrame(rows)

    balance = check_balance(connectomes.table, design)
    log = connectomes.log.plus(
        dropped=[
            replace(entry, reason=f"from {method} only: {entry.reason}")
            for method in methods
            for group in evidence[method]
            for entry in group.dropped
        ],
        notes=[*_notes(summary, reference, len(regions), top), *balance_warnings(balance)],
        files=blueprint.files if blueprint else (),
    )
    return ReplicationResult(
        settings={
            "target": target,
            "classes": list(names),
            "methods": methods,
            "groups": len(drawn),
            "split": split,
            "top": top,
            "components": blueprint.rule if blueprint else None,
            "size": size,
            "model": chosen,
            "folds": folds,
            "repeats": repeats,
            "permutations": permutations,
            "repeat": repeat,
            "remove_group_effect": remove_group_effect,
            "edges": edges,
            "chance_draws": chance_draws,
            "seed": seed,
        },
        provenance=Provenance.of(replace(connectomes, log=log)),
        balance=balance,
        summary=summary,
        **_tables(found, drawn, regions),
        regions=regions,
        study={
            "reference": reference,
            "lists": len(blueprint.lists) if blueprint else 0,
            "edges": plan.edges.keep(connectomes.values.shape[1]),
        },
    )


def _choose_methods(
    methods: Sequence[str] | None, classes: Sequence[str], remove: bool
) -> list[str]:
    if not methods:
        methods = ["connsearch", "rfe"] if len(classes) == 2 else ["connsearch"]
    methods = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    for method in methods:
        require_choice("methods", method, METHODS)
    if "connsearch-subject" in methods and not classes:
        raise InputError("connsearch-subject compares classes, and the target is continuous.")
    if remove and "connsearch-subject" not in methods:
        raise InputError("--remove-group-effect is for connsearch-subject. Add that to --methods.")
    return methods


def _check_regions(
    regions: Regions, methods: list[str], components: Definition, size: int, top: int | None
) -> Blueprint | None:
    """The checked definition of the components, if a method uses them."""
    if top is not None and not 0 < top < len(regions):
        raise InputError(f"--top must lie between 1 and {len(regions) - 1} regions; it is {top}.")
    if not set(methods) & set(SEARCHES):
        return None
    blueprint = Blueprint(components, size, regions)
    if "connsearch-subject" in methods:
        check_components(blueprint, regions, per_subject=False)
    return blueprint


def _prepare(
    scans: Scans,
    design: Design,
    count: int,
    split: str | None,
    methods: list[str],
    plan: Plan,
    seed: int,
) -> list[Group]:
    """The groups, once it is clear that every method can run in each."""
    plan.edges.keep(len(scans.regions) * (len(scans.regions) - 1) // 2)
    for method in methods:
        if method not in SEARCHES:
            edge_methods.require_design(method, design)
    groups = draw_groups(scans.table, design, count, split, generators(seed, 1)[0])
    for method, group in itertools.product(methods, groups):
        try:
            plan.rehearse(method, scans, group)
        except InputError as error:
            raise InputError(
                f"{method} cannot run in group '{group.name}', or in the four fifths of it that "
                f"the interval uses. {error}"
            ) from error
    return groups


def _cuts(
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
        cuts[method] = [matching_cut(evidence[method], wanted)] * len(evidence[method])
    return reference, cuts


def _notes(summary: pd.DataFrame, reference: str | None, n: int, top: int | None) -> list[str]:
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


def _tables(
    found: dict[str, list[Implicated]], groups: list[Group], regions: Regions
) -> dict[str, pd.DataFrame]:
    masks = {m: np.array([group.observed for group in own]) for m, own in found.items()}
    pairs = [
        (method, groups[g].name, groups[h].name, dice(own[[g]], own[[h]]).item())
        for method, own in masks.items()
        for g, h in itertools.combinations(range(len(groups)), 2)
    ]
    implicated = [
        (method, group.name, mask.sum(), " ".join(map(str, regions.numbers[mask])) or None)
        for method, own in masks.items()
        for group, mask in zip(groups, own, strict=True)
    ]
    known = regions.table.filter(["number", "name", "network"]).rename(columns={"number": "region"})
    subjects = [(subject, group.name) for group in groups for subject in group.design.subjects]
    return {
        "pairs": pd.DataFrame(pairs, columns=["method", "group_a", "group_b", "dice"]),
        "implicated": pd.DataFrame(
            implicated, columns=["method", "group", "regions", "members"]
        ).astype({"members": "str"}),
        "votes": known.assign(**{method: own.sum(axis=0) for method, own in masks.items()}),
        "groups": describe_groups(groups),
        "subjects": pd.DataFrame(sorted(subjects), columns=["subject", "group"]),
    }

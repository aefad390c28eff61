"""Running methods in independent groups, and comparing the regions that they implicate."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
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
from neurolocus.methods.replication.groups import Group, draw_groups
from neurolocus.methods.replication.matching import choose_cuts, size_notes
from neurolocus.methods.replication.overlap import (
    Implicated,
    implicate,
    summarise,
)
from neurolocus.methods.replication.result import ReplicationResult
from neurolocus.methods.replication.tables import tabulate
from neurolocus.prepare.connectivity import connectome_bytes
from neurolocus.stats.balance import balance_warnings, check_balance
from neurolocus.stats.design import Design, select_target
from neurolocus.stats.repeats import select_repeats

METHODS = (*SEARCHES, *edge_methods.METHODS)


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
        Those of ``read``, and those for computing, such as ``jobs`` and ``memory``.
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
    design = Design.from_table(scans.table, target, names)
    compute = _fitted(compute, scans, _prepare(scans, design, count, split, methods, plan, seed))

    connectomes = connectomes_of(scans, compute)
    regions, design = connectomes.regions, Design.from_table(connectomes.table, target, names)
    drawn = _prepare(connectomes, design, count, split, methods, plan, seed)
    evidence = {
        m: [plan.gather(m, connectomes, group, compute) for group in drawn] for m in methods
    }
    reference, cuts = choose_cuts(evidence, top, len(regions))
    summary, found = _compare(evidence, cuts, top, seed)

    balance = check_balance(connectomes.table, design)
    log = connectomes.log.plus(
        dropped=[
            replace(entry, reason=f"from {method} only: {entry.reason}")
            for method in methods
            for group in evidence[method]
            for entry in group.dropped
        ],
        notes=[*size_notes(summary, reference, len(regions), top), *balance_warnings(balance)],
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
        provenance=Provenance.of(replace(connectomes, log=log), compute.map),
        balance=balance,
        summary=summary,
        **tabulate(found, drawn, regions),
        regions=regions,
        study={"reference": reference, "lists": len(blueprint.lists) if blueprint else 0},
    )


def _fitted(compute: Compute, scans: Scans, groups: list[Group]) -> Compute:
    """Settings under which the largest group fits. The searches add their own estimates."""
    n = max(len(group.rows) for group in groups)
    group = 2 * n * len(scans.regions) ** 2
    # Its connectomes and a method's copy of them; per worker, a few halves and their kernel.
    held = connectome_bytes(scans) + 2 * group
    return compute.fitted(held=held, per_block=2 * group + 48 * n**2)


def _compare(
    evidence: dict[str, list[Evidence]], cuts: dict[str, list[float]], top: int | None, seed: int
) -> tuple[pd.DataFrame, dict[str, list[Implicated]]]:
    # A stream per method, so that adding one leaves the others' results as they were.
    streams = dict(zip(METHODS, generators(seed, 1 + len(METHODS))[1:], strict=True))
    found, rows = {}, []
    for method, groups in evidence.items():
        own, rng = zip(groups, cuts[method], strict=True), streams[method]
        found[method] = [implicate(group, cut, top, rng) for group, cut in own]
        sizes = [group.observed.sum() for group in found[method]]
        matched = method not in SEARCHES and top is None and any(sizes)
        rows.append(
            {"method": method, **summarise(found[method], rng)}
            | {"regions": np.mean(sizes), "found": np.count_nonzero(sizes)}
            | {"min_edges": cuts[method][0] + 1 if matched else np.nan}
        )
    return pd.DataFrame(rows), found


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
                f"{method} cannot run in group '{group.name}', or in the halves of it that "
                f"the interval uses. {error}"
            ) from error
    return groups

"""Whether behaviour differs between clusters, or goes with the components."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from neurolocus.data import Dropped, Scans
from neurolocus.data.columns import as_numbers, canonical, find_column
from neurolocus.errors import InputError, listing
from neurolocus.io.tables.joining import join
from neurolocus.io.tables.keys import name_of, read_keyed
from neurolocus.methods.subgroups.clustering import Clustering
from neurolocus.methods.subgroups.result import PCS
from neurolocus.methods.subgroups.study import Study
from neurolocus.stats.design import Design
from neurolocus.stats.fdr import fdr
from neurolocus.stats.pvalues import permutation_p
from neurolocus.stats.relabelling import relabel

Behavior: TypeAlias = str | Path | pd.DataFrame | Sequence[str | Path]
PERMUTATIONS = 9999
_FEWEST_SCORES = 4


def with_behavior(
    scans: Scans, behavior: Behavior | None, id_column: str | None
) -> tuple[Scans, list[str]]:
    """The scans with the scores in their table, and the names of those columns.

    ``behavior`` is a table, column names, or a table followed by the names of some of its columns.
    """
    if behavior is None:
        return scans, []
    words = [behavior] if isinstance(behavior, str | Path | pd.DataFrame) else list(behavior)
    if words and _is_table(words[0], scans.table):
        scans, numeric = _joined(scans, words.pop(0), id_column, quiet=bool(words))
        words = words or list(numeric)
    columns = list(dict.fromkeys(find_column(scans.table, str(word)) for word in words))
    for column in columns:
        as_numbers(scans.table, column)
    return scans, columns


def _is_table(word: str | Path | pd.DataFrame, table: pd.DataFrame) -> bool:
    if not isinstance(word, str):
        return True
    is_column = canonical(word) in map(canonical, table.columns)
    return not is_column and (Path(word).is_file() or bool(Path(word).suffix))


def _joined(
    scans: Scans, source: str | Path | pd.DataFrame, id_column: str | None, *, quiet: bool
) -> tuple[Scans, list[str]]:
    extra, name = read_keyed(source), name_of(source)
    if id_column is not None and canonical(id_column) in map(canonical, extra.columns):
        extra = read_keyed(source, id_column)
    table, notes = join(scans.table, extra, name, narrowed=True)
    numeric = [c for c in extra if pd.api.types.is_numeric_dtype(extra[c])]
    if not numeric:
        raise InputError(f"{name} has no column of numbers; it has {listing(extra.columns, 20)}.")
    text = [c for c in extra if c not in (*numeric, *scans.table, "family", "site", "path")]
    if text and not quiet:
        notes.append(f"Not tested, because they hold text: {listing(text)} of {name}.")
    files = [] if isinstance(source, pd.DataFrame) else [Path(source)]
    return replace(scans, table=table, log=scans.log.plus(notes=notes, files=files)), numeric


def usable_scores(study: Study, columns: list[str]) -> tuple[dict[str, np.ndarray], list[Dropped]]:
    """Each score as (task, subject), and those that cannot be tested in any task."""
    scores = {name: study.scores(as_numbers(study.scans.table, name)) for name in columns}
    usable = {name: own for name, own in scores.items() if any(map(_testable, own))}
    reason = f"constant, or known for fewer than {_FEWEST_SCORES} subjects"
    if columns and not usable:
        raise InputError(f"--behavior has nothing to test: {listing(columns)} is {reason}.")
    return usable, [Dropped("score", name, reason) for name in scores if name not in usable]


def _testable(scores: np.ndarray) -> bool:
    known = scores[~np.isnan(scores)]
    return len(known) >= _FEWEST_SCORES and bool(np.ptp(known))


def relate(
    study: Study,
    scores: dict[str, np.ndarray],
    found: list[Clustering],
    ks: range,
    focus: int,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ANOVAs and the correlations, each on whoever has the score, each one family for FDR."""
    family, anovas, correlations = study.family, [], []
    for name, by_task in scores.items():
        shuffles, before = None, None
        for task, own, clustering in zip(study.tasks, by_task, found, strict=True):
            if not _testable(own):
                continue
            known = ~np.isnan(own)
            if before is None or (known != before).any():
                shuffles, before = _shuffles(family[known], rng), known
            keys = {"task": task, "score": name, "n": known.sum()}
            tests = _anovas(own[known], clustering.ward[:, known], shuffles)
            anovas += [keys | {"k": k} | test for k, test in zip(ks, tests, strict=True)]
            components = clustering.components[ks.index(focus)].scores[known]
            tests = _correlations(own[known], components, shuffles)
            correlations += [keys | {"component": c} | t for c, t in zip(PCS, tests, strict=True)]
    first, second = pd.DataFrame(anovas), pd.DataFrame(correlations)
    return tuple(table.assign(p_fdr=fdr(table["p"].to_numpy())) for table in (first, second))


def _shuffles(family: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Relatives are not independent, so with any, p comes from orders that keep families whole."""
    if len(np.unique(family)) == len(family):
        return None
    table = pd.DataFrame({"subject": range(len(family)), "family": family})
    return relabel(Design.from_table(table, "subject"), PERMUTATIONS, rng).labels.astype(np.intp)


def _anovas(scores: np.ndarray, labels: np.ndarray, shuffles: np.ndarray | None) -> list[dict]:
    centred, tests = scores - scores.mean(), []
    relabelled = centred[None] if shuffles is None else centred[shuffles]
    for row in labels:
        members = (row[:, None] == np.unique(row)).astype(float)
        df1, df2 = members.shape[1] - 1, len(scores) - members.shape[1]
        explained = ((relabelled @ members) ** 2 / members.sum(axis=0)).sum(axis=1)
        eta2 = min(explained[0] / (centred @ centred), 1) if df1 and df2 else np.nan
        with np.errstate(divide="ignore"):
            f = np.float64(eta2 * df2) / ((1 - eta2) * df1)
        p = special.fdtrc(df1, df2, f)
        if shuffles is not None and df1 and df2:
            p = permutation_p(explained / (centred @ centred))
        omega2 = 1 - len(scores) * (1 - eta2) / (df2 + 1 - eta2) if df2 else np.nan
        tests.append({"F": f, "df1": df1, "df2": df2, "eta2": eta2, "omega2": omega2, "p": p})
    return tests


def _correlations(
    scores: np.ndarray, components: np.ndarray, shuffles: np.ndarray | None
) -> list[dict]:
    # Subjects who always cluster together have equal components, but for rounding.
    size = np.abs(components).max() or 1
    ranks = pd.DataFrame(np.c_[scores, (components / size).round(6)]).rank().to_numpy()
    ranks = ranks - ranks.mean(axis=0)
    lengths = np.linalg.norm(ranks, axis=0)
    ranks /= np.where(lengths > 0, lengths, np.nan)
    rho = np.clip(ranks[:, 0] @ ranks[:, 1:], -1, 1)
    p = special.betainc(len(scores) / 2 - 1, 0.5, 1 - rho**2)
    if shuffles is not None:
        p = permutation_p(np.abs(ranks[:, 0][shuffles] @ ranks[:, 1:])) + 0 * rho
    return [{"rho": r, "p": value} for r, value in zip(rho, p, strict=True)]

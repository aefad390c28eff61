"""One file for each scan, out of the many versions that pipelines write."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from neurolocus.data import Dropped, Log
from neurolocus.data.columns import canonical
from neurolocus.errors import InputError, listing
from neurolocus.io.formats import DENSE, PARCELLATED, REGIONAL
from neurolocus.io.options import ReadOptions
from neurolocus.io.tables.filtering import Conditions, rows_where

# These tell the versions of one scan apart. Any other entity tells scans apart.
_VERSIONS = ("atlas", "space", "res", "den", "cohort", "scale", "desc", "stat", "feature", "echo")
_VERSIONS_AND_FORMS = (*_VERSIONS, "part", "suffix", "datatype", "holds", "format")
_DESCRIPTIONS = ("preproc", "MSMAll_hp2000_clean", "MSMAll")
_FORMATS = {form: rank for rank, form in enumerate((*REGIONAL, *DENSE))}


@dataclass
class _Files:
    """The files still in the running, and the log of the scans that went with the others."""

    table: pd.DataFrame
    log: Log

    def column(self, name: str) -> pd.Series:
        return self.table.get(name, pd.Series("n/a", self.table.index, "str")).fillna("n/a")

    def scans(self, without: tuple[str, ...] = ()) -> pd.Series:
        """Each file's scan, in words."""
        keys = self.table.columns.difference([*_VERSIONS_AND_FORMS, "path", *without], sort=False)
        words = [(f", {key} " + self.table[key]).fillna("") for key in keys]
        return sum(words[1:], words[0]).str[2:]

    def any_of(self, mask: pd.Series) -> pd.Series:
        """Per file, whether its scan has a file under the mask."""
        return mask if mask.all() or not mask.any() else mask.groupby(self.scans()).transform("any")

    def keep(self, mask: pd.Series, lacks: str, note: str | None = None) -> None:
        """Keep the files under the mask, if there are any. No scan goes without a word."""
        if mask.all() or not mask.any():
            return
        scans = self.scans(without=("hemi",))
        lost = scans[~scans.isin(scans[mask])].unique()
        dropped = [Dropped("scan", name, f"it has no {lacks}") for name in lost]
        self.log = self.log.plus(dropped=dropped, notes=[note] if note else [])
        self.table = self.table[mask]

    def pass_over(self, mask: pd.Series, lacks: str) -> None:
        """As ``keep``, but a file about a subject who has scans, and not a run, is no lost scan."""
        of_a_run = (self.column("task") != "n/a") | (self.column("run") != "n/a")
        subjects = self.column("subject")
        self.table = self.table[mask | of_a_run | ~subjects.isin(subjects[mask])]
        self.keep(mask[self.table.index], lacks)


def choose_files(
    found: pd.DataFrame, conditions: Conditions, options: ReadOptions
) -> tuple[pd.DataFrame, Conditions, Log]:
    """The table of scans, the conditions that need more columns than names give, and the log."""
    own = {name: values for name, values in conditions.items() if name in found}
    files = _Files(found[rows_where(found, own)], Log())
    _chosen_by_options(files, options)
    _most_likely_scans(files)
    _without_joined_runs(files)
    for name in ("atlas", "space"):
        if name not in own:
            _require_one(files, name)
    _best_version(files, asked=set(own))
    for name in (*_VERSIONS, "part", "suffix"):
        if name not in own:
            _require_one(files, name)
    _without_twins(files)
    table = files.table.dropna(axis=1, how="all").reset_index(drop=True)
    same = [c for c in _VERSIONS_AND_FORMS if c in table and (c not in own or len(own[c]) < 2)]
    rest = {name: values for name, values in conditions.items() if name not in own}
    return table.drop(columns=same), rest, files.log


def _chosen_by_options(files: _Files, options: ReadOptions) -> None:
    for name in ("atlas", "space"):
        if (wanted := options.get(name)) is None:
            continue
        values = files.column(name)
        chosen = values.map(canonical) == canonical(wanted)
        if not chosen.any():
            offer = sorted(values.unique())
            raise InputError(f"--{name} is '{wanted}', but the files have {listing(offer, 30)}.")
        files.keep(chosen, f"file with {name} {wanted}")
    if holds := options.get("holds"):
        files.keep(files.column("holds").isin([holds, "other"]), f"file of {holds}")


def _most_likely_scans(files: _Files) -> None:
    """Functional before structural, series and matrices before maps, regions before images."""
    functional = files.column("datatype") == "func"
    files.pass_over(functional, "functional file")
    named = files.column("holds").isin(["series", "connectomes"])
    bare = (files.column("suffix") == "n/a") & (files.column("holds") == "other")
    if named.any():
        files.pass_over(named | (bare & ~files.any_of(named)), "file named as a series or matrix")
    dense = files.column("format").isin(DENSE)
    if dense.any():
        form = files.column("format")[dense].iloc[0]
        note = f"The regional files were read; --where format={form} reads the images."
        files.keep(~dense, "regional file", note)
    raw = (files.column("space") == "n/a") & (files.column("desc") == "n/a")
    if dense.all() and (files.column("desc") == "preproc").any():
        files.keep(~raw, "preprocessed file")


def _best_version(files: _Files, asked: set[str]) -> None:
    """The choices that have a right answer."""
    if "desc" not in asked:
        shortened = files.column("desc").str.fullmatch(r"\d+volumes")
        note = "Matrices from a fixed number of volumes (desc-Nvolumes) were passed over."
        files.keep(~shortened, "file from all its volumes", note)
        # HCP has a cleaned file for rest only, so each task takes the best that it has.
        rank = files.column("desc").map({desc: at for at, desc in enumerate(_DESCRIPTIONS)})
        best = rank.groupby(files.column("task")).transform("min")
        read = listing(files.column("desc")[rank == best].unique())
        note = f"The files with desc {read} were read; --where desc=NAME chooses others."
        files.keep(best.isna() | (rank == best), "file of the version that was read", note)
    _series_or_matrices(files)
    # XCP-D's CIFTI files repeat its tables under other entities.
    cifti = files.column("format").isin(PARCELLATED)
    files.keep(~(cifti & files.any_of(~cifti)), "table")
    if "suffix" not in asked and (files.column("suffix") == "ROICorrelation_FisherZ").any():
        files.keep(files.column("suffix") != "ROICorrelation", "Fisher z matrix")


def _series_or_matrices(files: _Files) -> None:
    """Matrices, which a pipeline computes after censoring, unless more scans have series."""
    counts = files.scans().groupby(files.column("holds")).nunique()
    if {"series", "connectomes"} <= set(counts.index):
        holds, other = ("connectomes", "series")[
            :: 1 if counts["connectomes"] >= counts["series"] else -1
        ]
        note = f"The folder has both, and its {holds} were read; --holds {other} reads the {other}."
        files.keep(files.column("holds") == holds, f"file of {holds}", note)


def _without_joined_runs(files: _Files) -> None:
    """XCP-D writes a task's runs again as one file, which would count every volume twice."""
    whole = (files.column("run") == "n/a") & (files.column("dir") == "n/a")
    if whole.all() or not whole.any():
        return
    task = files.scans(without=("run", "dir"))
    runs = files.scans()[~whole].groupby(task).nunique().reindex(task).fillna(0).to_numpy()
    joined = whole & ((runs > 1) | ((runs > 0) & (files.column("atlas") != "n/a")))
    names = files.scans()[joined].unique()
    reason = "its runs were read one by one; --where run=n/a reads them joined"
    files.log = files.log.plus(dropped=[Dropped("joined file", name, reason) for name in names])
    files.table = files.table[~joined]


def _require_one(files: _Files, name: str) -> None:
    values = files.column(name)
    # A mixture of atlases or spaces is wrong even when each scan has only one.
    mixed = values.nunique() > 1 and name in ("atlas", "space", "stat", "res", "den", "scale")
    if mixed or (values.nunique() > 1 and values.groupby(files.scans()).nunique().max() > 1):
        offer = sorted(values.unique())
        option = (
            f"--{name} {offer[0]}" if name in ("atlas", "space") else f"--where {name}={offer[0]}"
        )
        raise InputError(
            f"The files differ in {name}: {listing(offer, 30)}. Choose one, as in {option}."
        )


def _without_twins(files: _Files) -> None:
    """The same data in two formats count once. The same name in two folders is a mistake."""
    table = files.table
    versions = [name for name in (*_VERSIONS, "part", "suffix") if name in table]
    scans = sum((files.column(name).radd("\n") for name in versions), files.scans().str.casefold())
    rank = table["format"].map(_FORMATS)
    best = rank == rank.groupby(scans).transform("min")
    if not best.all():
        passed = listing(table["format"][~best].unique())
        note = f"Where a scan has a file in several formats, those in {passed} were passed over."
        files.keep(best, "file", note)
    if (twice := scans[best].duplicated(keep=False)).any():
        same = scans[best] == scans[best][twice].iloc[0]
        first, second = map(Path, files.table["path"][same][:2])
        raise InputError(
            f"{first} and {second} are named as the same scan. Give as INPUT the folder that "
            "holds one of them, remove the other, or tell them apart by run- or ses-."
        )

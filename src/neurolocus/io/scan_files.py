"""Inputs with a file for each scan: a folder, or a table of paths."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from neurolocus.data import Scans
from neurolocus.data.columns import canonical
from neurolocus.data.scans import KEYS
from neurolocus.errors import InputError, listing
from neurolocus.io.arrays import Stored, open_array
from neurolocus.io.discovery.choosing import choose_files
from neurolocus.io.discovery.folder import file_beside, find_files
from neurolocus.io.discovery.names import entities_of, holds_of
from neurolocus.io.formats import REGIONAL, format_of
from neurolocus.io.limits import MOST_SCANS, require_within
from neurolocus.io.regional.assembly import assemble
from neurolocus.io.request import Request
from neurolocus.io.sidecars import with_sidecars
from neurolocus.io.tables.filtering import rows_where
from neurolocus.io.tables.keys import read_keyed, require_subjects


def read_folder(folder: Path, request: Request) -> Scans:
    found = find_files(folder)
    table, request.conditions, log = choose_files(found, request.conditions, request.options)
    request.log = request.log.plus(dropped=log.dropped, notes=log.notes)
    if participants := file_beside(folder, "participants"):
        own_ids = request.options.get("id_column") if request.extra is None else None
        table = request.joined(table, read_keyed(participants, own_ids), participants.name)
        request.used(participants)
    regions = file_beside(folder, "regions")
    if regions and request.regions is None and not is_image(Path(table["path"][0])):
        request.use_regions(regions)
    return read_files(table, request)


def read_listed(table: pd.DataFrame, name: str, request: Request) -> Scans:
    """The scans of a table with a column ``path``."""
    if (blank := table["path"].isna()).any():
        raise InputError(
            f"{name} has no path in row {listing(table.index[blank] + 1)}, counted below the "
            "header. Fill it in, or delete the row."
        )
    if "subject" not in table:
        named = pd.DataFrame([entities_of(Path(path)) or {} for path in table["path"]], dtype="str")
        table = table.assign(
            **{key: named[key] for key in KEYS if key in named and key not in table}
        )
    require_subjects(table, name)
    require_within("scans", len(table), MOST_SCANS, name)
    files = table[[column for column in ("path", "variable") if column in table]]
    twice = [path for path in files["path"][files.duplicated()] if not is_image(Path(path))]
    if twice:
        raise InputError(f"{name} lists {listing(twice, 3)} more than once. Keep one row for each.")
    return read_files(table, request)


def read_files(table: pd.DataFrame, request: Request) -> Scans:
    table = request.joined(table, request.extra, request.extra_name)
    # Sidecars take time to read, so scans are left out first where the columns at hand allow.
    at_hand = {canonical(column) for column in table}
    early = {name: values for name, values in request.conditions.items() if name in at_hand}
    table = with_sidecars(table[rows_where(table, early)].reset_index(drop=True))
    table = table[rows_where(table, request.conditions)].reset_index(drop=True)
    paths = [Path(path) for path in table["path"]]
    if absent := [path for path in paths if not (path.exists() or path.is_symlink())]:
        raise InputError(
            f"These files do not exist: {listing(absent, 3)}. In a table, each path counts from "
            "the table's own folder."
        )
    images = [path for path in paths if is_image(path)]
    if len(images) == len(paths):
        return _read_images(table, request)
    if images:
        other = next(path for path in paths if not is_image(path))
        raise InputError(f"{images[0]} is an image and {other} is regional. Give one sort only.")
    variables = table.get("variable", pd.Series(None, table.index, "str"))
    files = [
        open_scan(path, own if isinstance(own, str) else request.options.get("variable"))
        for path, own in zip(paths, variables, strict=True)
    ]
    return assemble(table, files, request.regions, request.options)


def open_scan(path: Path, variable: str | None) -> Stored:
    stored = open_array(path, variable)
    return stored if stored.holds else replace(stored, holds=holds_of(path))


def _read_images(table: pd.DataFrame, request: Request) -> Scans:
    from neurolocus.io.images import read_images

    options = request.options
    return read_images(
        table,
        regions=request.regions,
        radius=options.get("sphere_radius"),
        mask=options.get("mask"),
        mesh=options.get("surfaces"),
    )


def is_image(path: Path) -> bool:
    """Whether a file holds voxels or vertices. Regional studies never load the image readers."""
    if format_of(path) in REGIONAL:
        return False
    from neurolocus.io import images

    return images.is_image(path)

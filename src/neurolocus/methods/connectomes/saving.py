"""The cleaned series, as scans that are read only when they are saved."""

import functools
from dataclasses import replace
from typing import cast

import pandas as pd

from neurolocus.data import Regions, Scans, TimeSeries
from neurolocus.errors import InputError
from neurolocus.io.reading import Source
from neurolocus.methods.connectomes.planning import Plan
from neurolocus.methods.connectomes.streaming import Study, clean_again
from neurolocus.methods.inputs import Options, begin

_ABOUT_REGIONS = ("regions", "sphere_radius", "surfaces", "labels")


def unparcellated(data: Source, scans: TimeSeries, options: Options) -> TimeSeries:
    """The same scans as vertices or voxels."""
    dense: Scans = scans
    if isinstance(scans.space, Regions):
        others = {name: value for name, value in options.items() if name not in _ABOUT_REGIONS}
        dense, _ = begin(data, cast(Options, others))
    if isinstance(dense.space, Regions) or not isinstance(dense, TimeSeries):
        raise InputError(
            "--save-series vertices needs images, but the input holds regional series. "
            "Use --save-series regions."
        )
    if dense is scans or "path" not in scans.table:
        return dense
    rows = pd.Index(dense.table["path"]).get_indexer(scans.table["path"])
    if (rows < 0).any():
        raise InputError(
            f"{scans.names[rows.argmin()]} does not share the other scans' vertices or voxels. "
            "Leave it out with --where, or use --save-series regions."
        )
    return dense.take(rows)


def cleaned_series(
    scans: TimeSeries, dense: TimeSeries | None, plans: list[Plan], study: Study
) -> TimeSeries:
    """The finished scans, over the locations of ``dense`` if given, marked as denoised."""
    loaders = [
        each.load_cleaned
        or functools.partial(
            clean_again,
            replace(plans[each.scan], load=(dense or scans).loaders[each.scan]),
            each.global_signal,
        )
        for each in study.done
    ]
    runs = study.runs
    table = scans.table.iloc[[each.scan for each in study.done]].reset_index(drop=True)
    denoised = runs["denoised_before"].mask(runs["denoising"].notna(), "neurolocus")
    table = table.assign(volumes=runs["volumes_left"], denoised=denoised)
    return TimeSeries(table=table, space=(dense or scans).space, loaders=tuple(loaders))

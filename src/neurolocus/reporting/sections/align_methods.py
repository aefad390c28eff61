"""The sentences on preparation and alignment that the reports of ``align`` and ``idm`` share."""

from typing import Any

import pandas as pd

from neurolocus.data import Regions
from neurolocus.data.spaces import Volume
from neurolocus.reporting.blocks import Table

HAXBY = (
    "Haxby JV, Guntupalli JS, Connolly AC, Halchenko YO, Conroy BR, Gobbini MI, Hanke M, Ramadge "
    "PJ (2011). A common, high-dimensional model of the representational space in human ventral "
    "temporal cortex. Neuron 72, 404-416. doi:10.1016/j.neuron.2011.08.026"
)
GUNTUPALLI = (
    "Guntupalli JS, Hanke M, Halchenko YO, Connolly AC, Ramadge PJ, Haxby JV (2016). A model of "
    "representational spaces in human cortex. Cerebral Cortex 26, 2919-2934. "
    "doi:10.1093/cercor/bhw068"
)


def areas(settings: dict[str, Any], radius: float, space: object) -> str:
    """``searchlights of 20 mm radius``, or the parcels that replaced them."""
    if settings["parcels"] is not None:
        return "the whole region" if settings["parcels"] == "whole" else "each parcel"
    shape = "spherical" if isinstance(space, Regions | Volume) else "geodesic"
    return f"{shape} searchlights of {radius:g} mm radius"


def preparation(settings: dict[str, Any], parts: pd.DataFrame) -> str:
    text = "Each location's series was z-scored within each run."
    if settings["overlap"]:
        text += f" The {settings['overlap']} volumes that repeated between runs were discarded."
    if parts["run"].duplicated().any():
        text += (
            f" Where a run was split, {settings['gap']} volumes were left out between the parts, "
            "and each part was z-scored by itself."
        )
    return text


def procrustes(settings: dict[str, Any], radius: float, space: object) -> str:
    text = (
        "Transforms were orthogonal Procrustes solutions, with reflection and without scaling "
        f"(Haxby et al., 2011), in {areas(settings, radius, space)}"
    )
    if settings["parcels"] is None:
        text += f" with centres {settings['spacing']:g} mm apart" if settings["spacing"] else ""
        text += (
            " (Guntupalli et al., 2016), averaged with weights that fell linearly with distance "
            "from the centre"
        )
    return f"{text}. Aligned series were z-scored again."


def parts_block(parts: pd.DataFrame) -> Table:
    shown = parts.drop(columns="run_volumes")
    return Table(shown, "The volumes in each part, counted from 1 after any --overlap is cut.")

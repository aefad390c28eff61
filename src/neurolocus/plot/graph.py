"""Edges among regions, as a chord diagram beside a glass brain."""

import re
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path

from neurolocus.data import Regions
from neurolocus.plot.glass import GlassBrain
from neurolocus.plot.style import (
    DIVERGING,
    INK,
    MUTED,
    TWO_COLUMNS,
    Drawing,
    category_colours,
    shorten,
    styled,
)

_MOST_NAMES = 48
_VIEWS = "xyz"


@dataclass(frozen=True, eq=False)
class Graph:
    """Edges between regions ``a`` and ``b``. All are positions in a table of regions."""

    core: int
    a: np.ndarray
    b: np.ndarray
    values: np.ndarray


class Nodes:
    """How regions look in every graph: their labels, colours and order around the circle."""

    def __init__(self, regions: Regions) -> None:
        names = regions.names
        # A start that all names share, such as '7Networks_', tells nothing.
        start = names[0][: names[0].find("_") + 1]
        shared = len(start) if all(name.startswith(start) for name in names) else 0
        self.networks = regions.networks
        self.legend = category_colours(self.networks or [])
        groups = self.networks or [""] * len(regions)
        # The colour gives the network, so 'LH_Default_PFC_1' can be 'LH_PFC_1'.
        self.labels = [
            shorten(re.sub(f"_{re.escape(group)}(?=_[A-Za-z])", "", name[shared:]), 20)
            for name, group in zip(names, groups, strict=True)
        ]
        self.colours = np.array([self.legend.get(group, MUTED) for group in groups])
        first = {group: i for i, group in enumerate(dict.fromkeys(groups))}
        self.rank = np.argsort([first[group] for group in groups], kind="stable").argsort()
        self.xyz = regions.coordinates


def _widths(graph: Graph, limit: float) -> np.ndarray:
    return 0.3 + 1.5 * np.minimum(np.abs(graph.values) / limit, 1) ** 2


def _draw_chord(axes: Axes, nodes: Nodes, graph: Graph, lines: dict[str, Any]) -> None:
    members = np.union1d(graph.a, graph.b)
    members = members[np.argsort(nodes.rank[members])]
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(members)) + 0.5) / len(members)
    points = np.zeros((len(nodes.rank), 2))
    points[members] = np.c_[np.cos(angles), np.sin(angles)]
    codes = [Path.MOVETO, Path.CURVE3, Path.CURVE3]
    curves = [
        Path([start, 0.2 * (start + end), end], codes)
        for start, end in zip(points[graph.a], points[graph.b], strict=True)
    ]
    axes.add_collection(PathCollection(curves, facecolors="none", **lines))
    _draw_nodes(axes, nodes, graph, members, points[members], max(9, min(36, 1500 / len(members))))
    for member, angle in zip(members, angles, strict=True):
        if len(members) <= _MOST_NAMES or member == graph.core:
            left = np.cos(angle) < 0
            axes.text(
                *1.1 * points[member],
                nodes.labels[member],
                rotation=np.degrees(angle) + 180 * left,
                rotation_mode="anchor",
                ha="right" if left else "left",
                va="center",
                fontsize=5.5,
                fontweight="bold" if member == graph.core else "normal",
            )
    longest = max(len(nodes.labels[member]) for member in members)
    reach = 1.15 / (1 - 0.031 * longest)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()


def _draw_nodes(
    axes: Axes, nodes: Nodes, graph: Graph, members: np.ndarray, points: np.ndarray, area: float
) -> None:
    placed = np.flatnonzero(np.isfinite(points).all(axis=1))
    placed = placed[np.argsort(members[placed] == graph.core, kind="stable")]  # The core on top.
    members, points = members[placed], points[placed]
    core = members == graph.core
    axes.scatter(
        *points.T,
        s=np.where(core, max(1.6 * area, 24), area),
        c=nodes.colours[members],
        edgecolors=np.where(core, INK, "white"),
        linewidths=np.where(core, 1.0, 0.3 * (len(members) <= _MOST_NAMES)),
        zorder=3,
    )


def _draw_brain(axes: Axes, nodes: Nodes, graph: Graph, lines: dict[str, Any]) -> None:
    assert nodes.xyz is not None
    brain = GlassBrain(_VIEWS)
    brain.draw(axes)
    members = np.union1d(graph.a, graph.b)
    thinner = lines | {"linewidths": 0.6 * lines["linewidths"]}
    for points in brain.project(nodes.xyz):
        segments = np.stack([points[graph.a], points[graph.b]], axis=1)
        axes.add_collection(LineCollection(list(segments), **thinner), autolim=False)
        _draw_nodes(axes, nodes, graph, members, points[members], min(14, 800 / len(members)))


@styled
def graph_figure(nodes: Nodes, graph: Graph, *, limit: float, label: str) -> Drawing:
    """Edges coloured from ``-limit`` to ``limit``, the strongest on top and the core ringed."""
    order = np.argsort(np.abs(graph.values))
    graph = Graph(graph.core, graph.a[order], graph.b[order], graph.values[order])
    scale = ScalarMappable(Normalize(-limit, limit), DIVERGING)
    lines = {"edgecolors": scale.to_rgba(graph.values), "linewidths": _widths(graph, limit)}
    height = 3.2
    width = TWO_COLUMNS if nodes.xyz is not None else height + 2.4
    figure = Figure(figsize=(width, height), layout="none")
    split = height / width
    _draw_chord(figure.add_axes((0, 0, split, 1)), nodes, graph, lines)
    middle, floor = (1 + split) / 2, 0.5
    if nodes.xyz is not None:
        _draw_brain(figure.add_axes((split, 0.42, 1 - split, 0.52)), nodes, graph, lines)
        floor = 0.26
    bar = figure.add_axes((middle - 0.8 / width, floor + 0.12, 1.6 / width, 0.025))
    figure.colorbar(scale, cax=bar, orientation="horizontal", label=label)
    if nodes.networks:
        shown = {nodes.networks[member] for member in np.union1d(graph.a, graph.b)}
        handles = [
            Line2D([], [], marker="o", markersize=4, linestyle="", color=c, label=shorten(n, 16))
            for n, c in nodes.legend.items()
            if n in shown
        ]
        figure.legend(
            handles=handles[:20],
            loc="upper center",
            bbox_to_anchor=(middle, floor - 0.02),
            ncols=4 if nodes.xyz is not None else 2,
            fontsize=6,
            handletextpad=0.1,
            columnspacing=0.8,
        )
    return figure


def scenery(nodes: Nodes) -> dict[str, Any]:
    """What a browser needs to draw any graph over these regions. Its y axis points down."""
    scene: dict[str, Any] = {
        "labels": nodes.labels,
        "colours": nodes.colours.tolist(),
        "networks": nodes.networks,
        "rank": nodes.rank.tolist(),
        "mostNames": _MOST_NAMES,
        "scale": [to_hex(c) for c in mpl.colormaps[DIVERGING](np.linspace(0, 1, 101))],
        "brain": None,
    }
    if nodes.xyz is not None:
        brain = GlassBrain(_VIEWS)
        points = (brain.project(nodes.xyz) * [1, -1]).round(1).astype(object)
        points[points != points] = None
        scene["brain"] = {
            "width": brain.width,
            "strokes": [(_svg_path(s.path), s.colour, s.width) for s in brain.strokes],
            "sides": [(x, -y, side) for x, y, side in brain.sides],
            "points": points.tolist(),
        }
    return scene


def _svg_path(path: Path) -> str:
    letters = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
    return "".join(
        letters[code] + " ".join(f"{x:.1f},{-y:.1f}" for x, y in vertices.reshape(-1, 2))
        for vertices, code in path.iter_segments(simplify=False)
    )

"""The report on reliability."""

import numpy as np
import pandas as pd

from neurolocus.data.edges import edge_index, to_matrix
from neurolocus.methods.reliability import ReliabilityResult
from neurolocus.plot.charts import matrices, scores_by_region
from neurolocus.plot.glass import scores_on_brain
from neurolocus.plot.spreads import banded_curves, histograms
from neurolocus.reporting import citations
from neurolocus.reporting.blocks import Block, Figure, Heading, Page, Table, Text
from neurolocus.reporting.sections.connsearch_methods import describe_components
from neurolocus.stats.icc import FORMS

_SHROUT = (
    "Shrout PE, Fleiss JL (1979). Intraclass correlations: uses in assessing rater reliability. "
    "Psychological Bulletin 86(2), 420-428."
)
_FORMATS = dict.fromkeys(["icc", "low", "high", "edge_icc", "gain", "gain_low", "gain_high"], ".2f")


def page(result: ReliabilityResult) -> Page:
    repeat, goal = result.settings["repeat"], result.settings["goal"]
    summary = (
        f"The mean ICC of one {repeat}, with 95% limits. 'sessions' is how many {repeat}s it takes "
        f"to reach {goal:g} (a dash: no number would). 'gain' is by how much the components' ICC "
        "is higher than that row's."
    )
    components = (
        "The ICC of each component's mean connectivity, with 95% limits, and the mean ICC of its "
        "single edges. tables/edges.tsv has each edge's."
    )
    ranked = result.components.sort_values("icc", ascending=False).drop(columns="members")
    return Page(
        title="Test-retest reliability",
        blocks=[
            Text(" ".join(result.details())),
            Heading("On average"),
            Table(result.summary, summary, _FORMATS),
            *_overall(result),
            Heading("Where"),
            *_components(result),
            *_edges(result),
            Heading("Each component"),
            Table(
                ranked.dropna(axis=1, how="all"), components, _FORMATS | dict.fromkeys("xyz", ".0f")
            ),
        ],
        methods=_methods(result),
        references=[
            citations.BOGDAN,
            _SHROUT,
            *[citations.WU] * (result.settings["components"] == "region"),
        ],
    )


def _overall(result: ReliabilityResult) -> list[Block]:
    repeat, projection = result.settings["repeat"], result.projection
    curves = {
        str(name).capitalize(): rows[["icc", "low", "high"]].to_numpy()
        for name, rows in projection.groupby("measure", sort=False)
    }
    projected = banded_curves(
        projection["sessions"].unique(),
        curves,
        labels=(f"Number of {repeat}s averaged", "ICC"),
        goal=result.settings["goal"],
    )
    samples = {"Components": result.components["icc"], "Edges": result.edges["icc"]}
    spread = histograms(
        {name: icc.to_numpy() for name, icc in samples.items()}, label=f"ICC of one {repeat}"
    )
    return [
        Figure(
            "projection",
            projected,
            f"The mean ICC that more {repeat}s would give (Spearman-Brown), with 95% bands. It "
            f"assumes that further {repeat}s are like those measured, and as far apart.",
        ),
        Figure("spread", spread, "Single components and edges. Part of this spread is noise."),
    ]


def _components(result: ReliabilityResult) -> list[Block]:
    cores = result.regions.take(
        pd.Index(result.regions.numbers).get_indexer(result.components["core"])
    )
    icc = result.components["icc"].to_numpy()
    lines = {"Goal": result.settings["goal"]}
    chart = scores_by_region(cores.numbers, icc, label="ICC", networks=cores.networks, lines=lines)
    blocks: list[Block] = [Figure("components", chart, "The ICC of each component, by its core.")]
    if cores.coordinates is not None:
        brain = scores_on_brain(cores.coordinates, icc, label="ICC")
        blocks.insert(0, Figure("brain", brain, "The ICC of each component, at its core region."))
    return blocks


def _edges(result: ReliabilityResult) -> list[Block]:
    n, position = len(result.regions), pd.Index(result.regions.numbers).get_indexer
    edges = edge_index(*(position(result.edges[f"region_{end}"]) for end in "ab"))
    icc = np.full(n * (n - 1) // 2, np.nan, dtype=np.float32)
    icc[edges] = result.edges["icc"]
    figure = matrices({"": to_matrix(icc, np.nan)}, label="ICC", networks=result.regions.networks)
    which = " in a significant component" * result.settings["significant"]
    return [Figure("edges", figure, f"The ICC of each edge{which}.")]


def _methods(result: ReliabilityResult) -> str:
    settings, study = result.settings, result.study
    repeat, related = settings["repeat"], study["families"] < study["subjects"]
    scale = {"z": " (Fisher z)", "r": " (correlations)", "unknown": ""}[study["scale"]]
    sentences = [
        f"With neurolocus {result.provenance.versions['neurolocus']}, we measured the reliability "
        f"between {repeat}s of {len(result.sample)} connectomes{scale} from {study['subjects']} "
        f"participants as {FORMS[settings['form']]} (Shrout and Fleiss, 1979), for single edges "
        "and for network components (Bogdan et al., 2023).",
        describe_components(settings["components"], len(result.components), settings["size"]),
        f"We kept the {len(result.components)} components that ConnSearch had found significant."
        * settings["significant"],
        "A component's value was the unweighted mean of its edges.",
        f"Each {repeat} gave one observation, the mean over its levels of {settings['target']} "
        f"({', '.join(settings['classes'])}), whose effects were fixed terms of the model."
        if settings["target"]
        else f"The scans of a {repeat} were averaged." * (study["scans"] > 1),
        "Intervals of single ICCs came from the F distribution"
        + ", with degrees of freedom for families rather than participants" * related
        + ", and those of mean ICCs from a jackknife over blocks of "
        + ("families." if related else "participants."),
        f"The Spearman-Brown formula gave the number of {repeat}s needed for an ICC of "
        f"{settings['goal']:g}.",
    ]
    return " ".join(filter(None, sentences))

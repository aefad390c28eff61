"""The list of commands. It imports nothing, so that ``--help`` is quick.

For a command ``a-b``, the module named here has the function ``a_b`` and the result class whose
``kind`` is ``a-b``; ``cli/a_b.py`` parses its options, and ``reporting/sections/a_b.py`` lays out
its report.
"""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "demo": Command("api.demo", "Run an analysis on simulated data."),
    "inspect": Command("methods.inspection", "Say what an input holds, and what is odd."),
    "connectomes": Command("methods.connectomes", "Turn preprocessed scans into connectomes."),
    "connsearch": Command(
        "methods.connsearch.group", "Find the network components that predict a target."
    ),
    "connsearch-subject": Command(
        "methods.connsearch.subject", "Find components with an effect of each person's own."
    ),
    "compare": Command("methods.comparison", "Set edge-wise methods beside ConnSearch."),
    "replicate": Command("methods.replication", "Measure how far independent groups agree."),
    "icc": Command("methods.reliability", "Measure the reliability of components and edges."),
    "subgroups": Command("methods.subgroups", "Ask whether people's maps fall into subgroups."),
    "align": Command("methods.alignment", "Hyperalign people's responses in searchlights."),
    "idm": Command("methods.differences", "Map how reliably people differ."),
    "salience": Command("methods.salience", "Find task-general and task-specific connections."),
    "sdi": Command("methods.decoupling", "Measure how far function departs from structure."),
    "decode": Command("methods.decoding", "Decode the task from each scan's features."),
    "fingerprint": Command("methods.fingerprinting", "Identify people from their scans."),
    "plsc": Command("methods.plsc", "Link brain features to behaviour."),
    "simulate": Command("simulation", "Make data with a planted effect."),
    "report": Command("api.results", "Draw the report of a saved result again."),
}


def python_name(command: str) -> str:
    return command.replace("-", "_")

"""Rest and several tasks, with edges that all tasks share and edges of each task's own."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurolocus.data import Log, Provenance, TimeSeries
from neurolocus.errors import InputError, require_at_least
from neurolocus.simulation.atlas import make_atlas
from neurolocus.simulation.result import SIMULATED, Simulation

_NETWORK_LOADING, _GLOBAL_LOADING, _SUBJECT_SPREAD = 0.7, 0.3, 0.12


def simulate_tasks(
    *,
    subjects: int = 40,
    tasks: int = 2,
    runs: int = 2,
    regions: int = 60,
    volumes: int | Sequence[int] = 150,
    general: float = 1.0,
    specific: float = 1.0,
    planted: int = 4,
    seed: int = 0,
) -> Simulation:
    """Simulate the ``task`` values rest, task1, task2... in everyone.

    Each region mixes a global signal, its network's signal and noise, with weights that differ a
    little between people. In a task, some regions share part of their noise. Their variance
    stays the same, so only the edges among them change.

    Parameters
    ----------
    volumes
        The length of every scan; or of rest and of each task, in that order.
    general, specific
        From 0 (null data) to 1, the strength of the edges that all tasks share, in the first
        network, and of those of each task, in a network of its own.
    planted
        The number of regions in each effect.
    """
    lengths = [int(count) for count in np.atleast_1d(volumes)]
    for option, value, least in [
        ("subjects", subjects, 2),
        ("tasks", tasks, 1),
        ("runs", runs, 1),
        ("volumes", min(lengths), 10),
        ("planted", planted, 2),
        ("regions", regions, planted * (tasks + 2)),
        ("seed", seed, 0),
    ]:
        require_at_least(option, value, least)
    if not (0 <= general <= 1 and 0 <= specific <= 1):
        raise InputError(
            f"--general and --specific must lie from 0 to 1; they are {general} and {specific}."
        )
    if len(lengths) not in (1, tasks + 1):
        raise InputError(f"--volumes needs 1 or {tasks + 1} values; it has {len(lengths)}.")

    atlas, rng = make_atlas(regions, tasks + 2), np.random.default_rng(seed)
    network = pd.factorize(atlas.table["network"])[0]
    states = ["rest", *(f"task{number}" for number in range(1, tasks + 1))]
    sites = [
        np.sort(rng.choice(np.flatnonzero(network == n), planted, replace=False))
        for n in range(tasks + 1)
    ]
    base = np.c_[_NETWORK_LOADING * np.eye(tasks + 2)[network], np.full(regions, _GLOBAL_LOADING)]
    rows, loaders = [], []
    for subject in range(subjects):
        loadings = base + _SUBJECT_SPREAD * rng.standard_normal(base.shape)
        for state, run in itertools.product(range(tasks + 1), range(1, runs + 1)):
            name = str(subject + 1).zfill(max(2, len(str(subjects))))
            rows.append({"subject": name, "task": states[state], "run": str(run)})
            effects = [(sites[0], general), (sites[state], specific)] if state else []
            count, stream = lengths[state % len(lengths)], int(rng.integers(2**63))
            loaders.append(functools.partial(_scan, loadings, effects, count, stream))

    sizes = {"general": general} | dict.fromkeys(states[1:], specific)
    truth = [
        (effect, size, a + 1, b + 1)
        for (effect, size), members in zip(sizes.items(), sites, strict=True)
        for a, b in itertools.combinations(members, 2)
        if size
    ]
    types = {"effect": "str", "size": float, "region_a": int, "region_b": int}
    return Simulation(
        settings={
            "kind": "tasks",
            "subjects": subjects,
            "tasks": tasks,
            "runs": runs,
            "regions": regions,
            "volumes": lengths,
            "general": general,
            "specific": specific,
            "planted": planted,
            "seed": seed,
        },
        provenance=Provenance(notes=(SIMULATED,)),
        planted=pd.DataFrame(truth, columns=list(types)).astype(types),
        scans=TimeSeries(
            table=pd.DataFrame(rows),
            space=atlas,
            loaders=tuple(loaders),
            log=Log(notes=(SIMULATED,)),
        ),
        description=(
            f"{len(rows)} simulated scans of {subjects} subjects and {regions} regions, with "
            + (f"effects of 'task' planted in {len(truth)} edges." if truth else "no effect.")
        ),
    )


def _scan(
    loadings: np.ndarray, effects: list[tuple[np.ndarray, float]], volumes: int, stream: int
) -> np.ndarray:
    rng = np.random.default_rng(stream)
    white = rng.standard_normal((volumes + 1, len(loadings)), dtype=np.float32)
    for members, size in effects:
        share, common = size / 2, rng.standard_normal((volumes + 1, 1))
        white[:, members] = np.sqrt(1 - share) * white[:, members] + np.sqrt(share) * common
    white += rng.standard_normal((volumes + 1, loadings.shape[1])) @ loadings.T
    # Neighbouring volumes are correlated, as in BOLD.
    return white[1:] + 0.6 * white[:-1]

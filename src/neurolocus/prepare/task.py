"""Regressors for the responses to a task, and the weight of each volume in a condition.

Events are a table of ``onset``, ``duration`` and ``condition``, with onsets in seconds from the
time of the first volume.
"""

import numpy as np
import pandas as pd

from neurolocus.prepare.nuisance import Groups
from neurolocus.prepare.recipes import TaskModel

_HRF_SECONDS = 32.0
_ON_TIME = 0.05


def _step_response(time: np.ndarray) -> np.ndarray:
    """The integral of SPM's canonical HRF, a gamma density of shape 6 less a sixth of shape 16."""
    from scipy.special import gammainc

    time = np.clip(time, 0, _HRF_SECONDS)
    return 1.2 * (gammainc(6, time) - gammainc(16, time) / 6)


def responses(events: pd.DataFrame, volumes: int, tr: float) -> np.ndarray:
    """(volume, event): each event's boxcar convolved with the HRF, exactly.

    An event without a duration is an impulse, with the area of one that lasts a second.
    """
    onset, duration = events["onset"].to_numpy(), events["duration"].to_numpy()
    since = tr * np.arange(volumes)[:, None] - onset
    width = np.where(duration > 0, duration, 1e-3)
    response = _step_response(since) - _step_response(since - width)
    return np.where(duration > 0, response, response / width)


def task_regressors(events: pd.DataFrame, model: TaskModel, volumes: int, tr: float) -> Groups:
    if model.task_regression == "none":
        return {}
    if model.task_regression == "trials":
        return {"one HRF-convolved regressor per trial or block": responses(events, volumes, tr)}
    lag = round(model.fir_lag / tr)
    columns = [_fir(own, lag, volumes, tr) for _, own in events.groupby("condition")]
    text = f"FIR regressors for each condition, over its events and {model.fir_lag:g} s after them"
    return {text: np.hstack(columns)}


def _fir(events: pd.DataFrame, lag: int, volumes: int, tr: float) -> np.ndarray:
    """One condition's indicators: a column per volume since onset."""
    onset = events["onset"].to_numpy() / tr
    # Rounding about the events' own phase keeps those that fall halfway from going both ways.
    phase = np.angle(np.exp(2j * np.pi * onset).sum()) / (2 * np.pi)
    start = np.rint(onset - phase).astype(int)
    exact = events["duration"].to_numpy() / tr
    unequal = np.ptp(exact) >= 1 - _ON_TIME
    length = np.rint(exact if unequal else np.full(len(exact), np.median(exact)))
    length = np.maximum(length, 1).astype(int)
    columns = [_indicators(start, length + lag, volumes)]
    if unequal:
        # The fall after a block is locked to its end, not to its onset.
        columns.append(_indicators(start + length, np.full(len(start), lag), volumes))
    if max(np.ptp(onset - start), np.ptp(exact - length)) > _ON_TIME:
        # Indicators cannot follow timing finer than a volume; this takes up most of what is left.
        columns.append(responses(events, volumes, tr).sum(axis=1, keepdims=True))
    return np.hstack(columns)


def _indicators(start: np.ndarray, length: np.ndarray, volumes: int) -> np.ndarray:
    """Column j counts the events that began j volumes ago and last longer than that."""
    since = np.arange(volumes)[:, None] - start
    volume, event = np.nonzero((since >= 0) & (since < length))
    lags, column = np.unique(since[volume, event], return_inverse=True)
    design = np.zeros((volumes, len(lags)))
    np.add.at(design, (volume, column), 1)
    return design


def condition_weights(
    events: pd.DataFrame, model: TaskModel, volumes: int, tr: float
) -> np.ndarray:
    """The weight of each volume in the connectome of these events."""
    if model.weighting == "hrf":
        return np.maximum(responses(events, volumes, tr).sum(axis=1), 0)
    onset = events["onset"].to_numpy() + model.block_delay
    since = tr * np.arange(volumes)[:, None] - onset + 1e-6
    # An event shorter than a volume has the one that follows it.
    inside = (since >= 0) & (since < np.maximum(events["duration"].to_numpy(), tr))
    return inside.any(axis=1).astype(float)

"""Small studies on disk, laid out as fMRIPrep and HCP lay them out."""

import json

import numpy as np
import pandas as pd
from scipy.stats import gamma

MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]


def write_tsv(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(table).to_csv(path, sep="\t", index=False, na_rep="n/a")
    return path


def write_series(series, path):
    return write_tsv(pd.DataFrame(series).rename(columns=lambda i: f"roi{i + 1}"), path)


def make_confounds(rng, volumes, spikes=()):
    """A table with fMRIPrep's names. Displacement passes 0.5 mm only at ``spikes``."""
    motion = rng.standard_normal((volumes, 6)).cumsum(axis=0) * np.repeat([0.01, 0.0002], 3)
    for spike in spikes:
        motion[spike:, 0] += 0.8
    table = pd.DataFrame(motion, columns=MOTION)
    table["framewise_displacement"] = table.diff().abs() @ np.repeat([1, 50], 3)
    for name in ("global_signal", "white_matter", "csf"):
        table[name] = 900 + rng.uniform(-1, 1, volumes)
    table = table.join(table[[*MOTION, "white_matter", "csf"]].diff().add_suffix("_derivative1"))
    names = [f"{mask}_comp_cor_{i:02}" for mask in "acw" for i in range(7)]
    return table.join(pd.DataFrame(rng.standard_normal((volumes, 21)) / 10, columns=names))


def fmriprep_study(folder, subjects=2, volumes=160, regions=6, tr=2.0, spikes=(50, 90), seed=0):
    """Regional series beside fMRIPrep's confounds. Regions 1 and 2 share only nuisance."""
    rng, scans = np.random.default_rng(seed), []
    for subject in range(1, subjects + 1):
        stem = folder / f"sub-{subject:02}" / "func" / f"sub-{subject:02}_task-rest"
        confounds = make_confounds(rng, volumes, spikes)
        series = 500 + rng.standard_normal((volumes, regions))
        series[:, :2] += (
            40 * confounds[["w_comp_cor_01"]] + 9000 * confounds[["rot_x"]].values
        ).values
        write_tsv(confounds, stem.with_name(f"{stem.name}_desc-confounds_timeseries.tsv"))
        write_series(series, stem.with_name(f"{stem.name}_timeseries.tsv"))
        scans.append((series, confounds))
    (folder / "task-rest_bold.json").write_text(json.dumps({"RepetitionTime": tr}))
    return scans


def bold_response(onsets, durations, times, peak=6.0):
    """Boxcars convolved numerically with a double gamma; ``peak`` 6 is SPM's."""
    step = 0.01
    grid, lags = np.arange(-100, times.max() + 1, step), np.arange(0, 32, step)
    box = sum(
        (grid >= onset - step / 2) & (grid < onset + duration - step / 2)
        for onset, duration in zip(onsets, np.broadcast_to(durations, len(onsets)), strict=True)
    )
    hrf = gamma.pdf(lags, peak) - gamma.pdf(lags, peak + 10) / 6
    return np.interp(times, grid, np.convolve(box, hrf)[: len(grid)] * step * 1.2)


def block_events(blocks=8, duration=20.0, period=40.0, first=0.0):
    onsets = first + period * np.arange(blocks)
    return pd.DataFrame(
        {"onset": onsets, "duration": duration, "trial_type": ["a", "b"] * (blocks // 2)}
    )


def task_study(folder, events, subjects=3, volumes=320, tr=1.0, start=0.0, seed=0):
    """Regions 1 and 2 share only a response to the task; 3 and 4 are coupled only in 'a'."""
    rng, times, scans = np.random.default_rng(seed), start + tr * np.arange(volumes), []
    own = events[events["trial_type"] == "a"]
    evoked = bold_response(events["onset"], events["duration"], times, peak=5.0)
    during = np.clip(bold_response(own["onset"], own["duration"], times), 0, 1)
    for subject in range(1, subjects + 1):
        series = rng.standard_normal((volumes, 5))
        series[:, :2] += 6 * evoked[:, None]
        series[:, 2:4] += (2 * during * rng.standard_normal(volumes))[:, None]
        stem = f"sub-{subject:02}/func/sub-{subject:02}_task-game"
        write_series(series, folder / f"{stem}_timeseries.tsv")
        scans.append(series)
    write_tsv(events, folder / "task-game_events.tsv")
    metadata = {"RepetitionTime": tr, "StartTime": start}
    (folder / "task-game_bold.json").write_text(json.dumps(metadata))
    return scans

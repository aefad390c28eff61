"""Reading 1,000 text files of 200 regions, beside pandas parsing them. One core each.

Our time is the whole of ``neurolocus.read`` (finding the files, their headers, matching the
regions) and then every scan's values. That of pandas is ``read_csv`` on a list of the paths.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import compare, describe_machine, in_fresh_process, seconds

import neurolocus
from neurolocus.data import TimeSeries

FILES, VOLUMES, REGIONS = 1000, 300, 200
NAMES = [f"parcel{number}_cortex" for number in range(REGIONS)]


def write(folder, kind, digits, files):
    series = pd.DataFrame(np.random.default_rng(0).normal(size=(VOLUMES, REGIONS)), columns=NAMES)
    paths = [folder / f"sub-{n // 4}_task-rest_run-{n % 4}_{kind}.tsv" for n in range(files)]
    table = series if kind == "timeseries" else series.corr()
    table.to_csv(paths[0], sep="\t", index=kind == "relmat", float_format=digits)
    for path in paths[1:]:
        shutil.copy(paths[0], path)
    return paths


def ours(folder):
    scans = neurolocus.read(folder)
    if isinstance(scans, TimeSeries):
        for scan in range(len(scans)):
            scans[scan]


def theirs(paths, kind):
    for path in paths:
        pd.read_csv(path, sep="\t", index_col=0 if kind == "relmat" else None).to_numpy()


def main(files=FILES):
    describe_machine()
    for kind, digits, what in [
        ("timeseries", None, f"series of {VOLUMES} volumes, all digits"),
        ("timeseries", "%.6f", f"series of {VOLUMES} volumes, 6 decimals"),
        ("relmat", None, "matrices, all digits"),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            paths = write(Path(folder), kind, digits, files)
            times = seconds(ours, folder, repeat=2), seconds(theirs, paths, kind, repeat=2)
            compare(f"{files} {what}", times[0], "pandas", times[1], target=0.5)
            print(f"  peak memory {in_fresh_process(ours, folder)[1]:.2f} GB")


if __name__ == "__main__":
    main()

"""Series and tables with what people add to them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from neurolocus import read
from neurolocus.errors import InputError

SERIES = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd"))
CLOCK = 3.6 + 0.72 * np.arange(30)


@pytest.mark.parametrize(
    ("name", "place"),
    [("Time (s)", 0), ("Zeit", 0), (None, 0), ("time", 4), ("Time [s]", 4), ("Volume_number", 2)],
)
def test_a_column_of_times_is_not_a_region(tmp_path, name, place):
    frame = SERIES.copy()
    frame.insert(place, name, CLOCK)
    frame.to_csv(tmp_path / "sub-1_timeseries.csv", index=False, header=name is not None)
    assert_allclose(read(tmp_path)[0], SERIES, rtol=1e-6)


def test_a_region_that_starts_by_rising_evenly_is_kept(tmp_path):
    frame = (1000 + 5 * SERIES).round()
    frame.loc[:4, "a"] = [1000, 1002, 1004, 1006, 1008]
    frame.to_csv(tmp_path / "sub-1_timeseries.csv", index=False)
    assert_allclose(read(tmp_path)[0], frame)


def test_series_and_matrices_in_workbooks(tmp_path):
    SERIES.to_excel(tmp_path / "sub-1_timeseries.xlsx", index=False)
    SERIES.corr().to_excel(tmp_path / "sub-1_relmat.xlsx")
    assert_allclose(read(tmp_path, holds="series")[0], SERIES, rtol=1e-6)
    matrices = read(tmp_path / "sub-1_relmat.xlsx")
    assert matrices.regions.names == list("abcd")
    assert_allclose(matrices.matrix(0) + np.eye(4), SERIES.corr(), rtol=1e-6)


def test_a_row_of_units_leaves_the_numbers_numbers(tmp_path):
    for subject in "12":
        np.save(tmp_path / f"sub-{subject}_timeseries.npy", SERIES)
    (tmp_path / "participants.csv").write_text("ID;age\n;years\n1;20,5\n2;31\n")
    assert read(tmp_path).table["age"].tolist() == [20.5, 31]


def test_the_variable_column_picks_each_scans_array(tmp_path):
    np.savez(tmp_path / "both.npz", rest=SERIES, game=-SERIES)
    table = pd.DataFrame({"subject": 1, "task": ["game", "rest"], "path": tmp_path / "both.npz"})
    scans = read(table.assign(variable=table["task"]))
    assert_allclose([scans[0], scans[1]], [-SERIES, SERIES], rtol=1e-6)
    with pytest.raises(InputError, match="nap"):
        read(table.assign(variable=["game", "nap"]))


def test_one_parcel_is_refused_without_asking_for_the_option_given():
    with pytest.raises(InputError, match="at least 2 parcels") as caught:
        read(pd.DataFrame({"subject": [1, 2], "insula": [0.1, 0.2]}), holds="maps")
    assert "--holds" not in str(caught.value)

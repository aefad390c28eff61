import numpy as np
import pytest
from studies import connectomes, scans_table

from neurolocus import InputError, Regions, TimeSeries
from neurolocus.compute import Compute
from neurolocus.data.edges import to_edges, to_matrix
from neurolocus.prepare.connectivity import as_connectomes


@pytest.fixture
def series():
    return np.random.default_rng(0).normal(1000, 5, (6, 40, 20))


def correlate(series, missing=None):
    loaders = tuple(scan.copy for scan in series)
    table, space = scans_table(["ab"] * 3), Regions.numbered(20)
    scans = TimeSeries(table=table, space=space, loaders=loaders, missing=missing)
    return as_connectomes(scans, Compute(jobs=1))


def pearson_z(scan):
    return np.arctanh(to_edges(np.corrcoef(scan.T)))


def test_a_region_that_is_constant_or_nan_in_any_scan_goes_everywhere(series):
    series[0, :, 2] = 1000.1
    series[4, 7, 10] = np.nan
    result = correlate(series)
    kept = np.delete(np.arange(20), [2, 10])
    assert result.regions.numbers.tolist() == (kept + 1).tolist()
    np.testing.assert_allclose(result.values[3], pearson_z(series[3][:, kept]), atol=1e-6)
    assert [(entry.what, entry.name) for entry in result.log.dropped] == [
        ("region", "3"),
        ("region", "11"),
    ]


def test_losing_over_a_tenth_of_the_regions_needs_a_choice(series):
    series[1, :, :3] = 0
    series[:, :, 19] = np.nan
    with pytest.raises(InputError, match=r"all 6 scans and 16 regions.*5 scans and 19 regions"):
        correlate(series)
    by_regions, by_scans = correlate(series, "drop-regions"), correlate(series, "drop-scans")
    assert (len(by_regions), len(by_regions.regions)) == (6, 16)
    assert (len(by_scans), len(by_scans.regions)) == (5, 19)
    assert [entry.what for entry in by_scans.log.dropped] == ["scan", "region"]


def test_two_regions_with_one_signal_are_named(series):
    series[2, :, 8] = 3 - 2 * series[2, :, 4]
    result = correlate(series)
    (dropped,) = result.log.dropped
    assert dropped.name == "9"
    assert "the same signal as region 5" in dropped.reason
    assert np.isfinite(result.values).all()


def test_blanked_volumes_and_empty_scans_cost_no_region(series):
    series[0, 5:8] = np.nan
    series[5] = np.nan
    result = correlate(series)
    assert (result.table["volumes"].tolist(), len(result.regions)) == ([37, 40, 40, 40, 40], 20)
    expected = pearson_z(np.delete(series[0], [5, 6, 7], axis=0))
    np.testing.assert_allclose(result.values[0], expected, atol=1e-6)


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_a_blank_row_in_a_given_matrix_is_a_missing_region(series, filler):
    matrices = to_matrix(np.array([pearson_z(scan) for scan in series]))
    matrices[1, 6] = matrices[1, :, 6] = filler
    given = connectomes(scans_table(["ab"] * 3), to_edges(matrices))
    as_connectomes(given, Compute())
    np.testing.assert_array_equal(given.values, to_edges(matrices).astype(np.float32))
    assert as_connectomes(given, Compute()).regions.numbers.tolist() == [
        *range(1, 7),
        *range(8, 21),
    ]

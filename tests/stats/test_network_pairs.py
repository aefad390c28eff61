import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from neurolocus.data.edges import to_matrix
from neurolocus.stats.network_pairs import NetworkPairs, degrees, pair_matrix


@given(st.lists(st.sampled_from(["Vis", "DMN", "none", "SM"]), min_size=2, max_size=12))
def test_sums_are_those_of_the_matrix_blocks(networks):
    n, of_region = len(networks), np.array(networks)
    values = np.random.default_rng(n).random(n * (n - 1) // 2)
    pairs = NetworkPairs(networks)
    sums = pair_matrix(pairs.table.assign(total=pairs.sums(values)), "total")
    assert list(sums.index) == list(dict.fromkeys(networks))
    assert pairs.table["edges"].sum() == len(values)
    for a in sums.index:
        for b in sums.columns:
            block = to_matrix(values)[of_region == a][:, of_region == b]
            assert np.isclose(np.nan_to_num(sums.loc[a, b]), block.sum() / (1 + (a == b)))
    assert (degrees(values > 0.5, n) == to_matrix(values > 0.5).sum(axis=1)).all()

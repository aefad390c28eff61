import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from neurolocus.data.edges import edges_among, region_count, to_edges, to_matrix


def test_edges_run_along_the_rows_of_the_lower_triangle():
    assert to_edges(np.arange(16).reshape(4, 4)).tolist() == [4, 8, 9, 12, 13, 14]
    assert [region_count(n) for n in (6, 7, 34716)] == [4, None, 264]


@given(st.permutations(range(9)), st.integers(2, 9))
def test_the_edges_among_some_regions_are_those_of_their_submatrix(order, size):
    members, edges = np.array(order[:size]), np.arange(36.0)
    expected = to_edges(to_matrix(edges)[np.ix_(members, members)])
    assert edges[edges_among(members)].tolist() == expected.tolist()

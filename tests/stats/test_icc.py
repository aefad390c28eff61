import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurolocus.stats.icc import FORMS, Intraclass, repeats_needed, spearman_brown

# Shrout and Fleiss (1979), Table 2: six targets rated by four judges.
RATINGS = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
)


@pytest.mark.parametrize(
    ("form", "single", "mean", "limits"),
    [
        ("one-way", 0.17, 0.44, [-0.13, 0.72]),
        ("agreement", 0.29, 0.62, [0.02, 0.76]),
        ("consistency", 0.71, 0.91, [0.34, 0.95]),
    ],
)
def test_the_six_forms_of_shrout_and_fleiss(form, single, mean, limits):
    model = Intraclass(*np.indices(RATINGS.shape).reshape(2, -1), form=form)
    squares = model.mean_squares(RATINGS.reshape(-1, 1))
    assert model.icc(squares).round(2) == single
    assert spearman_brown(model.icc(squares), 4).round(2) == mean
    assert model.interval(squares).ravel().round(2).tolist() == limits


@pytest.mark.parametrize("form", FORMS)
def test_right_on_average_and_covered_with_gaps_and_a_covariate(form):
    rng = np.random.default_rng(0)
    subject, repeat = np.indices((40, 4)).reshape(2, -1)[:, rng.random(160) < 0.8]
    covariate = np.c_[subject % 2, rng.random(len(subject))]
    shift = 0 if form == "one-way" else 0.4
    values = (
        rng.standard_normal((40, 3000))[subject]
        + shift * rng.standard_normal((4, 3000))[repeat]
        + rng.standard_normal((len(subject), 3000))
        + 5 * covariate.sum(axis=1, keepdims=True)
    )
    truth = 1 / (2 + shift**2 * (form == "agreement"))
    model = Intraclass(subject, repeat, covariate, form)
    squares = model.mean_squares(values)
    low, high = model.interval(squares)
    assert model.icc(squares).mean() == pytest.approx(truth, abs=0.012)
    assert 0.93 < np.mean((low < truth) & (truth < high)) < 0.97


@pytest.mark.parametrize("form", FORMS)
def test_a_constant_has_no_icc_and_a_perfect_measure_has_one(form):
    subject, repeat = np.indices((5, 2)).reshape(2, -1)
    model = Intraclass(subject, repeat, form=form)
    squares = model.mean_squares(np.c_[np.full(10, 0.3), subject / 7])
    np.testing.assert_allclose(model.icc(squares), [np.nan, 1])
    np.testing.assert_allclose(model.interval(squares), [[np.nan, 1]] * 2)


@given(st.floats(0.01, 0.99), st.floats(0.05, 0.95))
def test_the_repeats_needed_are_the_fewest_that_reach_the_goal(icc, goal):
    needed = repeats_needed(np.array(icc), goal)
    assert spearman_brown(icc, needed) >= goal - 1e-8
    assert spearman_brown(icc, needed - 1) < goal


def test_no_number_of_repeats_mends_an_icc_of_zero():
    needed = repeats_needed(np.array([-0.1, 0, 0.2, 1]), 0.6)
    np.testing.assert_array_equal(needed, [np.nan, np.nan, 6, 1])

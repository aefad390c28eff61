import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurolocus.errors import InputError
from neurolocus.prepare.timeline import Piece, chosen, halve, train_and_test, volumes_in

EIGHT = {f"task-film_run-{n}": 330 + n for n in range(1, 9)}


def numbers(part):
    return [int(piece.run[-1]) for piece in part]


def test_eight_runs_split_as_in_the_paper():
    train, test = train_and_test(EIGHT, None, None, 8)
    assert [numbers(part) for part in (train, *halve(test, 8))] == [[1, 2, 3, 4], [5, 6], [7, 8]]
    assert volumes_in(train + test) == sum(EIGHT.values())


@given(st.lists(st.integers(10, 400), min_size=1, max_size=6), st.integers(0, 25))
def test_parts_keep_their_gap_and_are_about_even(lengths, gap):
    runs = {f"run-{n}": length for n, length in enumerate([200, *lengths][:: 1 - gap % 2 * 2])}
    train, test = train_and_test(runs, None, None, gap)
    assert min(map(volumes_in, (train, test))) >= sum(runs.values()) / 3 - gap - 10
    for a in train:
        assert all(a.run != b.run or b.start - a.stop >= gap for b in test)
    assert all(0 <= start < stop <= runs[run] for run, start, stop in train + test)


@pytest.mark.parametrize("choice", ["2-4", [2, 3, 4], ["04", "run-02", "3"], "2,3 3-4"])
def test_ways_to_name_runs(choice):
    assert numbers(chosen(EIGHT, choice, "train")) == [2, 3, 4]


def test_the_rest_of_a_single_run_keeps_its_distance():
    train, test = train_and_test({"run-1": 300}, "101-200", None, 15)
    assert train == (Piece("run-1", 100, 200),)
    assert test == (Piece("run-1", 0, 85), Piece("run-1", 215, 300))


@pytest.mark.parametrize(
    ("runs", "train", "test", "message"),
    [
        (EIGHT, "1-4", "4-8", "overlap: both hold volumes 1-334 of task-film_run-4"),
        ({"run-1": 300}, "1-160", "150-300", "overlap: both hold volumes 150-160"),
        (EIGHT, "9", None, "names '9', but the runs are"),
        (EIGHT, None, "film", "leaves nothing to fit"),
        ({"run-1": 300}, "1-400", None, "volumes 1-300"),
        ({"run-1": 25}, None, None, "too few to split"),
    ],
)
def test_refusals(runs, train, test, message):
    with pytest.raises(InputError, match=message):
        train_and_test(runs, train, test, 10)

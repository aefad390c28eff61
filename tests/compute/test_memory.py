import pytest

from neurolocus import InputError
from neurolocus.compute import Compute
from neurolocus.compute.memory import parse_size, spare_bytes


def test_sizes_as_people_write_them():
    sizes = ["8GB", "8 g", 8, "500MB", "2GiB", ".5T"]
    assert list(map(parse_size, sizes)) == [8e9, 8e9, 8e9, 5e8, 2**31, 5e11]


def test_workers_and_blocks_are_cut_to_fit():
    in_use = 100 - spare_bytes(100, 0) / 1e9
    compute = Compute(jobs=8, memory=round(in_use + 45)).fitted(held=10e9, per_block=10e9)
    assert compute.workers == 3
    assert compute.block_size(1e9, most=100) == 11
    assert compute.block_size(1, most=100) == 100


def test_what_cannot_fit_is_refused_with_the_number():
    with pytest.raises(
        InputError, match=r"needs about 9000\d\.\d\d GB of memory, but this machine"
    ):
        Compute().fitted(held=9e13)


def test_an_absent_gpu_is_an_error():
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is a GPU")
    with pytest.raises(InputError, match="finds no CUDA GPU"):
        Compute(device="cuda").check()

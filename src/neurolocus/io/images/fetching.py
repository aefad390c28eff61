"""What to say when nilearn can neither find nor download a data set."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from neurolocus.errors import InputError


@contextmanager
def fetching(what: str, folder: str, otherwise: str) -> Iterator[None]:
    """``folder`` is the data set's place in nilearn's cache."""
    try:
        yield
    except Exception as error:
        from nilearn.datasets import get_data_dirs

        raise InputError(
            f"{what} is not readable in {Path(get_data_dirs()[0], folder)}, and could not be "
            f"downloaded ({type(error).__name__}). Run this once on a computer with internet "
            f"access and copy its nilearn_data/{folder} there (NILEARN_DATA names another place "
            f"for nilearn_data), or {otherwise}."
        ) from error

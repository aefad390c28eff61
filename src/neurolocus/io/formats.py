"""The formats of files, by extension. In each list the better of two twin files comes first."""

from pathlib import Path

CONTAINERS = ("npy", "npz", "mat", "h5", "hdf5", "hdf")
TEXT = ("tsv", "csv", "1d", "netts", "netcc", "txt", "dat", "tab", "xlsx")
PARCELLATED = ("ptseries.nii", "pconn.nii", "pscalar.nii")
PICKLES = ("pkl", "pickle", "joblib", "pt")
REGIONAL = (*CONTAINERS, *TEXT, *PARCELLATED, *PICKLES)
DENSE = (
    "dtseries.nii",
    "dscalar.nii",
    "func.gii",
    "shape.gii",
    "gii",
    "mgz",
    "mgh",
    "nii.gz",
    "nii",
    "img",
)
_OTHER = ("dlabel.nii", "dconn.nii", "surf.gii", "label.gii")
_LONGEST_FIRST = sorted((*REGIONAL, *DENSE, *_OTHER), key=len, reverse=True)


def format_of(path: Path) -> str:
    """The whole extension, in lower case: ``tsv``, ``ptseries.nii``."""
    name = path.name.lower()
    known = (form for form in _LONGEST_FIRST if name.endswith(f".{form}"))
    return next(known, path.suffix.lower().lstrip("."))


def stem_of(path: Path) -> str:
    return path.name[: -len(format_of(path)) - 1] if path.suffix else path.name

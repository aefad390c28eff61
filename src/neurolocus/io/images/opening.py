"""Opening any image by its header."""

from pathlib import Path

from neurolocus.io.images.cifti import cifti_header, open_cifti
from neurolocus.io.images.image import Image, reading
from neurolocus.io.images.surfaces import open_annot, open_gifti
from neurolocus.io.images.volumes import open_volume
from neurolocus.io.limits import MOST_VOLUMES, require_file, require_within

MOST_STREAMED_VALUES = 2**37
_SUFFIXES = (".nii", ".img", ".hdr", ".gii", ".mgz", ".mgh", ".annot")
_NOT_DENSE_CIFTI = (
    "ptseries pconn pscalar plabel pconnseries pconnscalar dconn dpconn pdconn dlabel"
)
_NOT_SCANS = (
    *(f".{kind}.nii" for kind in _NOT_DENSE_CIFTI.split()),
    *(f".{kind}.gii" for kind in ("surf", "coord", "topo", "label")),
    ".annot",
)


def plain_name(path: Path) -> str:
    """A file's name in lower case, without ``.gz``."""
    return path.name.lower().removesuffix(".gz")


def has_image_suffix(path: Path) -> bool:
    return plain_name(path).endswith(_SUFFIXES)


def is_image(path: str | Path) -> bool:
    """Whether, by its name, a file holds series or maps at voxels or vertices."""
    return has_image_suffix(Path(path)) and not plain_name(Path(path)).endswith(_NOT_SCANS)


def open_image(path: Path, hemi: object = None) -> Image:
    """Read the header. ``hemi`` is the hemisphere of a surface file, if a table gives it."""
    require_file(path)
    with reading(path):
        if plain_name(path).endswith(".gii"):
            image = open_gifti(path, hemi)
        elif plain_name(path).endswith(".annot"):
            image = open_annot(path, hemi)
        elif (header := cifti_header(path)) is not None:
            image = open_cifti(path, header)
        else:
            image = open_volume(path, hemi)
    require_within("volumes", image.frames, MOST_VOLUMES, path)
    require_within("values", image.frames * image.size, MOST_STREAMED_VALUES, path)
    return image

"""``--regions``: a table, a label image or the name of an atlas."""

from neurolocus.io.atlases.labelling import label_regions
from neurolocus.io.atlases.names import with_known_labels
from neurolocus.io.atlases.reading import read_regions
from neurolocus.io.atlases.table import require_plain_order

__all__ = ["label_regions", "read_regions", "require_plain_order", "with_known_labels"]

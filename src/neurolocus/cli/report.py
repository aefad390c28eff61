from pathlib import Path

import neurolocus
from neurolocus.cli.options import Numbers


def report(folder: Path, /, *, cores: Numbers = None) -> None:
    """Draw the figures and the report of a saved result again.

    Parameters
    ----------
    folder
        A folder that a command wrote with --out.
    cores
        For ConnSearch: the core regions of the components that get figure files.
    """
    print(f"Open {neurolocus.report(folder, cores=cores)}")

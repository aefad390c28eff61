"""An analysis of simulated data, to try the software without scans."""

from dataclasses import replace
from typing import Any

from neurolocus.data import Result
from neurolocus.errors import require_choice
from neurolocus.simulation import simulate


def demo(method: str = "connsearch", *, seed: int = 0, **options: Any) -> Result:
    """Simulate a study with a planted effect, analyse it, and note how much was found."""
    require_choice("method", method, _DEMOS)
    result, note = _DEMOS[method](seed, options)
    notes = (*result.provenance.notes, note)
    return replace(result, provenance=replace(result.provenance, notes=notes))


def _connsearch(seed: int, options: dict[str, Any]) -> tuple[Result, str]:
    from neurolocus.methods.connsearch.group import connsearch

    study = simulate("timeseries", subjects=24, regions=96, seed=seed)
    result = connsearch(study.scans, target="task", size=8, repeats=2, seed=seed, **options)
    planted = set(study.planted["region"])
    found = [planted & set(map(int, row.split())) for row in result.significant["members"]]
    return result, (
        f"The effect was planted among regions {', '.join(map(str, sorted(planted)))}. "
        f"{sum(len(held) > 1 for held in found)} of the {len(found)} significant components hold "
        f"planted edges, and together they cover {len(set().union(*found))} of those "
        f"{len(planted)} regions."
    )


_DEMOS = {"connsearch": _connsearch}

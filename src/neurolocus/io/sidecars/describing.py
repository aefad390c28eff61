"""What a confounds, events or JSON file holds, in a sentence."""

from pathlib import Path

from neurolocus.data.confounds import FD, GLOBAL, MOTION
from neurolocus.errors import listing
from neurolocus.io.sidecars.confounds import mean_displacement, read_confounds
from neurolocus.io.sidecars.events import read_events
from neurolocus.io.sidecars.finding import HCP_EVENTS, HCP_MOTION, sidecar_kind
from neurolocus.io.sidecars.metadata import read_json


def describe_sidecar(path: str | Path) -> str | None:
    """None if the name is not a sidecar's. A sidecar that is broken raises ``InputError``."""
    path = Path(path)
    kind = sidecar_kind(path.name)
    if kind == "json":
        return _json(path)
    if kind == "events" or (path.name == HCP_EVENTS and path.is_dir()):
        return _events(path)
    if kind in ("fmriprep", "xcpd", "fd") or path.name == HCP_MOTION:
        return _confounds(path)
    return None


def _json(path: Path) -> str:
    content = read_json(path)
    times = [f"{key} {content[key]} s" for key in ("RepetitionTime", "StartTime") if key in content]
    return f"A JSON sidecar with {len(content)} entries: {', '.join(times) or listing(content, 4)}."


def _events(path: Path) -> str:
    events = read_events(path)
    timed = events.dropna(subset="onset")
    text = f"{len(events)} task events"
    if len(timed):
        end = (timed["onset"] + timed["duration"]).max()
        text += f" from {timed['onset'].min():g} to {end:g} s"
        text += f", of the conditions {listing(timed['condition'].dropna().unique())}"
    untimed = len(events) - len(timed)
    return f"{text}; {untimed} have no onset." if untimed else f"{text}."


def _confounds(path: Path) -> str:
    confounds = read_confounds(path)
    signals = {
        "motion parameters": confounds.has(*MOTION),
        "tissue signals": confounds.has("white_matter", "csf"),
        "the global signal": confounds.has(GLOBAL),
        f"aCompCor ({', '.join(confounds.compcor)})": bool(confounds.compcor),
    }
    held = [name for name, present in signals.items() if present]
    if confounds.has(FD):
        held.append(f"a mean framewise displacement of {mean_displacement(path):.2f} mm")
    rows, columns = confounds.table.shape
    return f"Confounds for {rows} volumes: {', '.join(held) or f'{columns} columns'}."

"""What all benchmarks share: timing, peak memory, and a description of the machine."""

import multiprocessing
import platform
import re
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import joblib
import scipy.linalg  # noqa: F401 (loads SciPy's BLAS, so that it is described too)
from threadpoolctl import threadpool_info

CORES = joblib.cpu_count()


def describe_machine():
    """Print the processor, the cores in use and the BLAS kernel."""
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    kernels = {lib.get("architecture") or lib["internal_api"] for lib in threadpool_info()}
    kernel = ", ".join(sorted(kernels - {"openmp"}))
    print(f"{found[1] if found else platform.processor()}, {CORES} cores, BLAS kernel {kernel}")


def seconds(function, *args, repeat=1, **kwargs):
    """The shortest wall time of ``repeat`` calls."""
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        function(*args, **kwargs)
        times.append(time.perf_counter() - start)
    return min(times)


def _with_peak(function, args):
    answer = function(*args)
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss would include the parent's peak.
        return answer, int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024 / 1e9
    unit = 1 if sys.platform == "darwin" else 1024
    return answer, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def in_fresh_process(function, *args):
    """``function(*args)`` in a new process: its answer, and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, args).result()


def compare(what, ours, peer, theirs, *, target=None, extrapolated=False):
    """Print our seconds beside a peer's, with the ratio and whether it meets the target."""
    ratio = theirs / ours
    verdict = (
        "" if target is None else f" (target {target}x: {'met' if ratio >= target else 'MISSED'})"
    )
    note = ", extrapolated from a slice" if extrapolated else ""
    print(f"{what}: {ours:.3g} s; {peer} {theirs:.4g} s{note}; {ratio:.1f}x{verdict}", flush=True)

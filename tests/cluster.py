"""A real Dask scheduler and workers, as processes on the loopback address."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def dask_cluster(folder, workers=2):
    """Gives the scheduler's address and the workers' processes."""
    from distributed import Client

    file, processes = Path(folder) / "scheduler.json", []

    def start(*arguments):
        common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", str(file)]
        command = [sys.executable, "-m", "dask", *arguments, *common]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=folder))

    try:
        start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0")
        while not (file.exists() and file.read_text().endswith("}")):
            assert processes[0].poll() is None, "the scheduler did not start"
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()

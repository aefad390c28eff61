"""The compute settings, and the one way in which work is spread over cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from neurolocus.compute.device import require_device
from neurolocus.compute.progress import track
from neurolocus.errors import require_at_least

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Compute:
    """How many cores to use (None: all that this process may), and whether to show progress."""

    jobs: int | None = None
    quiet: bool = False
    device: str = "cpu"

    def __post_init__(self) -> None:
        require_device(self.device)
        if self.jobs is not None:
            require_at_least("jobs", self.jobs, 1)

    @property
    def workers(self) -> int:
        if self.jobs is not None:
            return self.jobs
        from joblib import cpu_count  # Knows CPU affinity and container quotas.

        return cpu_count()

    def map(
        self,
        work: Callable[[Item], Answer],
        items: Sequence[Item],
        *,
        label: str | None = None,
        processes: bool = False,
    ) -> Iterator[Answer]:
        """Yield ``work(item)`` for each item, in order, with progress if there is a label.

        Each item runs on one BLAS thread, so the answers do not depend on ``jobs``. Workers are
        threads; ask for ``processes`` when the work holds the GIL. Keep an item to a second or
        two: Ctrl-C waits for those that have begun.
        """
        workers = min(self.workers, len(items))
        if workers <= 1:
            answers = (work(item) for item in items)
        else:
            answers = (_in_processes if processes else _in_threads)(work, items, workers)
        with threadpool_limits(1), closing(answers):
            if label is None or self.quiet:
                yield from answers
            else:
                yield from track(answers, total=len(items), label=label)


def _in_threads(work: Callable[[Item], Any], items: Sequence[Item], workers: int) -> Any:
    # Only a few items run ahead of the consumer, so finished answers cannot fill the memory.
    pending: deque[Future[Any]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 3 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _in_processes(work: Callable[[Item], Any], items: Sequence[Item], workers: int) -> Any:
    from joblib import Parallel, delayed, parallel_config

    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(workers, return_as="generator")(delayed(work)(item) for item in items)

"""Spreading work over threads without letting it pile up."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future


def default_workers() -> int:
    """The cores that a cluster job's affinity and a container's quota allow, up to 16."""
    from joblib import cpu_count  # Slow to import.

    return min(cpu_count(), 16)


def in_order[T](jobs: Iterable[Future[T]], ahead: int) -> Iterator[T]:
    """Results in order, with few jobs started ahead so that memory stays flat.

    If a job fails or the caller stops early, the jobs that still wait are cancelled.
    """
    started: deque[Future[T]] = deque()
    try:
        for job in jobs:
            started.append(job)
            if len(started) > ahead:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        for job in started:
            job.cancel()


def blocks_of(indices: range, size: int) -> list[range]:
    """Consecutive ranges of `size` indices, or of one if `size` is smaller."""
    size = max(1, size)
    return [indices[at : at + size] for at in range(0, len(indices), size)]

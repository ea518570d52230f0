"""Dividing work among threads."""


def default_workers() -> int:
    """The cores that a cluster job's affinity and a container's quota allow, up to 16."""
    from joblib import cpu_count  # Slow to import.

    return min(cpu_count(), 16)


def blocks_of(indices: range, size: int) -> list[range]:
    """Consecutive ranges of `size` indices, or of one if `size` is smaller."""
    size = max(1, size)
    return [indices[at : at + size] for at in range(0, len(indices), size)]

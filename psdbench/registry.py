"""Datasets and methods by name. Ours register through entry points, as anyone's would."""

from importlib.metadata import entry_points
from typing import Any, Literal

from .errors import unknown

Kind = Literal["dataset", "method"]


def names(kind: Kind) -> list[str]:
    return sorted(entry_points(group=f"psdbench.{kind}s").names)


def find(kind: Kind, name: str) -> Any:
    points = entry_points(group=f"psdbench.{kind}s")
    if name not in points.names:
        raise unknown(kind, name, points.names)
    return points[name].load()

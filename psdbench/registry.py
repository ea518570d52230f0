"""Datasets and methods by name. Ours register through entry points, as anyone's would."""

import pkgutil
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

from .errors import PsdbenchError, unknown

Kind = Literal["dataset", "method", "reader"]


def names(kind: Kind) -> list[str]:
    return sorted(entry_points(group=f"psdbench.{kind}s").names)


def find(kind: Kind, name: str) -> Any:
    points = entry_points(group=f"psdbench.{kind}s")
    if name not in points.names:
        raise unknown(kind, name, points.names)
    return points[name].load()


def find_in_module(name: str) -> Any:
    """What "module:name" stands for. The module may lie in the current folder."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # Last, so that a user's file shadows no library.
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise PsdbenchError(f"cannot load {name}: {error}") from error

"""Datasets and methods by name. Ours register through entry points, as anyone's would."""

import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

from .errors import PsdbenchError, unknown

type Kind = Literal["dataset", "method", "reader"]


def names(kind: Kind) -> list[str]:
    return sorted(entry_points(group=f"psdbench.{kind}s").names)


def find(kind: Kind, name: str) -> Any:
    points = entry_points(group=f"psdbench.{kind}s")
    if name not in points.names:
        raise unknown(kind, name, points.names)
    return points[name].load()


@contextmanager
def current_folder_importable() -> Iterator[None]:
    if (here := str(Path.cwd())) in sys.path:
        yield
        return
    sys.path.append(here)  # Last, so that a user's file shadows no library.
    try:
        yield
    finally:
        sys.path.remove(here)


@current_folder_importable()
def find_in_module(name: str) -> Any:
    """What "module:name" stands for. The module may lie in the current folder."""
    invalidate_caches()  # The file may be newer than Python's listing of the folder.
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        module = re.split("[.:]", name)[0]
        origin = Path(getattr(sys.modules.get(module), "__file__", None) or "built in")
        for own in (Path(f"{module}.py"), Path(module)):
            if module in sys.modules and own.exists() and not origin.is_relative_to(own.absolute()):
                raise PsdbenchError(
                    f"cannot load {name}: Python already has a module {module!r} ({origin}), "
                    f"which hides your {own}; rename yours"
                ) from error
        raise PsdbenchError(f"cannot load {name}: {error}") from error

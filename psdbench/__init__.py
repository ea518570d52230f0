"""Datasets, methods and scores for discovering object parts, their hierarchy and their motion."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import PsdbenchError

if TYPE_CHECKING:
    from .dataset import load
    from .generation import generate
    from .runs import run
    from .scoring import score

__all__ = ["PsdbenchError", "generate", "load", "run", "score"]

# Imported on first use: `--help` must be instant, and only `run` needs PyTorch.
_MODULES = {"generate": "generation", "load": "dataset", "run": "runs", "score": "scoring"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'psdbench' has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)

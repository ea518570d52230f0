"""Datasets, methods and scores for discovering object parts, their hierarchy and their motion."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import PsdbenchError as PsdbenchError

if TYPE_CHECKING:
    from .dataset import load as load
    from .dynamics import DynamicMethod as DynamicMethod
    from .exporting import export as export
    from .generation import generate as generate
    from .generation import import_footage as import_footage
    from .method import Method as Method
    from .runs import run as run
    from .scoring import score as score
    from .settings import Settings as Settings
    from .settings import setting as setting
    from .trained import load_run as load_run
    from .verification import verify as verify

# Imported on first use: `--help` must be instant, and only methods need PyTorch.
_MODULES = {
    "DynamicMethod": "dynamics",
    "Method": "method",
    "PsdbenchError": "errors",
    "Settings": "settings",
    "export": "exporting",
    "generate": "generation",
    "import_footage": "generation",
    "load": "dataset",
    "load_run": "trained",
    "run": "runs",
    "score": "scoring",
    "setting": "settings",
    "verify": "verification",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'psdbench' has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)

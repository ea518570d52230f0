"""Datasets, methods and scores for discovering object parts, their hierarchy and their motion."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import PsdbenchError as PsdbenchError
from .errors import naming_extras

if TYPE_CHECKING:
    from .data.dataset import load as load
    from .data.exporting import export as export
    from .data.generation import generate as generate
    from .data.generation import generate_suite as generate_suite
    from .data.options import Options as Options
    from .data.verification import verify as verify
    from .data.writer import Source as Source
    from .generators.footage.importing import import_footage as import_footage
    from .methods.dynamics import DynamicMethod as DynamicMethod
    from .methods.frozen import Frozen as Frozen
    from .methods.method import Method as Method
    from .methods.method import Prediction as Prediction
    from .report.discovery import discover as discover
    from .runs.loaded_run import load_run as load_run
    from .runs.running import run as run
    from .scoring.scorer import score as score
    from .settings import Settings as Settings
    from .settings import setting as setting

# Imported on first use: `--help` must be instant, and only methods need PyTorch.
_MODULES = {
    "DynamicMethod": "methods.dynamics",
    "Frozen": "methods.frozen",
    "Method": "methods.method",
    "Prediction": "methods.method",
    "Options": "data.options",
    "PsdbenchError": "errors",
    "Settings": "settings",
    "Source": "data.writer",
    "discover": "report.discovery",
    "export": "data.exporting",
    "generate": "data.generation",
    "generate_suite": "data.generation",
    "import_footage": "generators.footage.importing",
    "load": "data.dataset",
    "load_run": "runs.loaded_run",
    "run": "runs.running",
    "score": "scoring.scorer",
    "setting": "settings",
    "verify": "data.verification",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'psdbench' has no attribute {name!r}")
    with naming_extras():
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)

"""Synthetic scenes: one sampler and one renderer for every description."""

from functools import partial
from pathlib import Path

from .source import SceneSource

_SCENES = Path(__file__).parent / "scenes"

shapes = partial(SceneSource, _SCENES / "shapes.toml")
digits = partial(SceneSource, _SCENES / "digits.toml")
nine_shapes = partial(SceneSource, _SCENES / "nine-shapes.toml")
squares = partial(SceneSource, _SCENES / "squares.toml")

"""A description, joined to the sampler and the renderer."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from psdbench.arrays import Array
from psdbench.dataset import SPLITS
from psdbench.errors import PsdbenchError
from psdbench.generation import Options

from .description import read_description
from .mnist import load_digits
from .rendering import Artwork, render
from .sampling import Scenes, sample_scenes


class SceneSource:
    """The `Source` of the scenes that a TOML file describes."""

    def __init__(self, path: Path, options: Options) -> None:
        self.description, self.options = read_description(path), options
        self.part_names, self.parents = self.description.names, self.description.parents
        self.spec: dict[str, Any] = {
            "frames": options.frames,
            "size": options.size,
            "description": asdict(self.description, dict_factory=_without_unset),
        }
        parts = self.description.parts
        if any(part.digit is not None for part in parts):
            digits = load_digits(options.mnist)
            self.spec["mnist"] = digits.provenance
        elif options.mnist is not None:
            raise PsdbenchError(f"--mnist does not apply to {path.stem}, which has no digits")
        self.artwork = {
            split: Artwork.of(
                [part.outline for part in parts],
                [[] if part.digit is None else digits.of(part.digit, split) for part in parts],
            )
            for split in SPLITS
        }

    def scenes(self, split: str, indices: range) -> Scenes:
        seed, frames, size = self.options.seed, self.options.frames, self.options.size
        return sample_scenes(self.description, seed, split, indices, frames, size)

    def stream(self, split: str, indices: range) -> Iterator[dict[str, Array]]:
        scenes = self.scenes(split, indices)
        yield {name: getattr(scenes, name) for name in ("present", "position", "local_motion")}
        yield from render(scenes, self.artwork[split], self.options.size, self.options.size)


def _without_unset(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value not in (None, [], {})}

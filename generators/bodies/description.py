"""What a dataset of 3D bodies is made of. docs/bodies.md describes every key.

Lengths are in pixels of a 128-pixel canvas, and angles in degrees.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from psdbench.errors import PsdbenchError

from ..flat.description import MAX_PARTS, Angle, Colour, Copies, Name, Share
from ..toml_files import check_keys, convert, errors_of, read_toml, scene_to_extend

BUILT_IN = Path(__file__).parent / "scenes"

type Count = Annotated[int, Meta(ge=0, le=16)]
type Links = Annotated[int, Meta(ge=2, le=MAX_PARTS)]
type Speed = Annotated[float, Meta(ge=0, le=32)]
type Fill = Annotated[float, Meta(ge=0.05, le=1)]
type Grain = Annotated[float, Meta(ge=1, le=128)]


@dataclass(frozen=True)
class Camera:
    azimuth: tuple[Angle, Angle] | None = None
    elevation: tuple[Angle, Angle] | None = None
    roll: tuple[Angle, Angle] = (0.0, 0.0)
    fill: tuple[Fill, Fill] = (0.85, 0.98)
    field_of_view: Annotated[float, Meta(ge=5, le=60)] = 30.0
    orbit: Annotated[float, Meta(ge=0, le=10)] = 0.0
    pan: Speed = 0.0


@dataclass(frozen=True)
class Motion:
    speed: tuple[Speed, Speed] = (1.5, 3.0)
    rest: Share = 0.2
    swing: Share = 1.0
    tilt: Annotated[float, Meta(ge=0, le=180)] = 15.0


@dataclass(frozen=True)
class Appearance:
    colour: Colour | None = None
    texture: Share = 0.4
    grain: tuple[Grain, Grain] = (4.0, 7.0)
    background: Colour | None = None
    background_texture: Share = 0.3
    noise: Annotated[float, Meta(ge=0, le=32)] = 1.0


@dataclass(frozen=True)
class Description:
    model: str | None = None
    links: tuple[Links, Links] | None = None
    copies: tuple[Copies, Copies] = (1, 1)
    spacing: Annotated[float, Meta(ge=0, le=4)] = 1.6
    clutter: tuple[Count, Count] = (0, 0)
    interchangeable: list[list[Name]] = field(default_factory=list)
    estimate_flow: bool = False
    camera: Camera = Camera()
    motion: Motion = Motion()
    appearance: Appearance = Appearance()


_TABLES = {"camera": Camera, "motion": Motion, "appearance": Appearance}


def describes_bodies(content: dict[str, Any]) -> bool:
    built_in = [path.stem for path in BUILT_IN.glob("*.toml")]
    return "model" in content or "links" in content or content.get("extends") in built_in


def read_description(path: Path) -> Description:
    with errors_of(path):
        description = convert(_read(path), Description)
        if (description.model is None) == (description.links is None):
            raise PsdbenchError("give either model or links")
        if description.links and (description.copies[1] > 1 or description.interchangeable):
            raise PsdbenchError("copies and interchangeable apply to a model, not to links")
        for table in (description, *(getattr(description, name) for name in _TABLES)):
            for key, value in vars(table).items():
                if isinstance(value, tuple) and len(value) == 2 and value[0] > value[1]:
                    raise PsdbenchError(f"{key} must be [least, most], not {list(value)}")
    return description


def _read(path: Path) -> dict[str, Any]:
    """The file's keys, over those of the built-in scene that it `extends`."""
    content = read_toml(path)
    check_keys(content, Description, "key", ["extends"])
    for name, kind in _TABLES.items():
        check_keys(content.setdefault(name, {}), kind, f"[{name}] key")
    if "extends" not in content:
        return content
    base = _read(scene_to_extend(content.pop("extends"), BUILT_IN))
    if "model" in content or "links" in content:
        base = {key: base[key] for key in base.keys() - {"model", "links", "interchangeable"}}
    elif "model" in base:
        base["model"] = str(BUILT_IN / base["model"])
    return base | content | {name: base[name] | content[name] for name in _TABLES}

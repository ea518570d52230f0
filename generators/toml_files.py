"""Reading a description from TOML, and naming precisely what is wrong with one."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import msgspec

from psdbench.errors import PsdbenchError, unknown

_MAX_BYTES = 2**20


@contextmanager
def errors_of(culprit: object) -> Iterator[None]:
    """Start the message of any `PsdbenchError` with the file or the table at fault."""
    try:
        yield
    except PsdbenchError as error:
        raise PsdbenchError(f"{culprit}: {error}") from error


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_BYTES:
        raise PsdbenchError("a description may be at most 1 MB")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise PsdbenchError("TOML must be saved as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PsdbenchError(str(error)) from error


def scene_to_extend(name: object, folder: Path) -> Path:
    scenes = {path.stem: path for path in folder.glob("*.toml")}
    if str(name) not in scenes:
        raise unknown("scene to extend", str(name), scenes)
    return scenes[str(name)]


def check_keys(table: Any, kind: type, what: str, others: Iterable[str] = ()) -> None:
    """Refuse a key that is neither a field of the dataclass `kind` nor among `others`."""
    if not isinstance(table, dict):
        raise PsdbenchError(f"found {table!r} in place of a table of {what}s")
    known = {*(entry.name for entry in fields(kind)), *others}
    if misspelt := [key for key in table if key not in known]:
        raise unknown(what, misspelt[0], known)


def convert[T](content: dict[str, Any], kind: type[T], titles: Sequence[str] = ()) -> T:
    """`content` as a `kind`. An error calls each of its `parts` by its title."""
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`", "").partition(" - at ")
        place = re.sub(r"\$\.parts\[(\d+)]\.?", lambda at: f"{titles[int(at[1])]}, ", place)
        raise PsdbenchError(f"{place.strip('$., ')}: {problem.lower()}") from error

"""Where things live under the working folder."""

import os
import re
from pathlib import Path

import xxhash

from psdbench.errors import PsdbenchError

from .files import StrPath

_PLAIN_NAME = re.compile(r"\w[\w.+=, -]{0,199}")
_LONGEST_VARIANT = 100
_LONGEST_FILE_NAME = 255  # In bytes.


def root(workdir: StrPath | None = None) -> Path:
    return Path(workdir or os.environ.get("PSDBENCH_WORKDIR") or ".")


def data_folder(workdir: StrPath | None = None) -> Path:
    return root(workdir) / "data"


def features_folder(workdir: StrPath | None = None) -> Path:
    return root(workdir) / "features"


def plain_name(name: str) -> str:
    """Refuse a name that could not safely be one folder or file under the working folder."""
    if not _PLAIN_NAME.fullmatch(name):
        raise PsdbenchError(
            f"{name!r} cannot be a name: start with a letter or digit, "
            "and use only those, spaces and _.+=,-"
        )
    return name


def is_path(name_or_path: StrPath) -> bool:
    """Names are looked up in the working folder; anything with a folder or suffix is a path."""
    if not isinstance(name_or_path, str):
        return True
    path = Path(name_or_path)
    return path.name != name_or_path or path.suffix in (".h5", ".hdf5") or path.is_file()


def dataset_path(name_or_path: StrPath, workdir: StrPath | None = None) -> Path:
    if is_path(name_or_path):
        return Path(name_or_path)
    return data_folder(workdir) / f"{plain_name(str(name_or_path))}.h5"


def dataset_paths(workdir: StrPath | None = None) -> list[Path]:
    return sorted(data_folder(workdir).glob("*.h5"))


def run_path(
    dataset: str, method: str, budget: str, changes: list[str], seed: int, workdir: StrPath | None
) -> Path:
    variant = "+".join([budget, *changes])
    if len(variant) > _LONGEST_VARIANT or not _PLAIN_NAME.fullmatch(variant):
        variant = f"{budget}+{xxhash.xxh3_64_hexdigest(variant.encode())}"
    folder = root(workdir) / "runs" / plain_name(dataset) / _folder_of(method)
    return folder / f"{variant}-seed{seed}"


def _folder_of(method: str) -> str:
    """A recorded method can have any name."""
    name = method.replace(":", ".")
    if _PLAIN_NAME.fullmatch(name) and len(name.encode()) <= _LONGEST_FILE_NAME:
        return name
    words = "-".join(re.findall(r"\w+", name))[:40] or "method"
    return f"{words}+{xxhash.xxh3_64_hexdigest(method.encode())}"


def run_paths(workdir: StrPath | None = None) -> list[Path]:
    return sorted(
        path for path in (root(workdir) / "runs").glob("*/*/[!.]*-seed*") if path.is_dir()
    )


def find_run(run: Path, workdir: StrPath | None = None) -> Path:
    """A run's folder, named from here, from the working folder or from its runs/."""
    places = (run, root(workdir) / run, root(workdir) / "runs" / run)
    return next((place for place in places if place.is_dir()), run)

"""Reading dataset files. docs/formats.md describes them."""

import json
import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from psdbench import registry
from psdbench.errors import PsdbenchError, unknown
from psdbench.support import workdir as folders
from psdbench.support.arrays import Array
from psdbench.support.files import StrPath

from . import hdf5

FORMAT_VERSION = 1
SPLITS = ("train", "val", "test")
IGNORED = 255
"""The label of pixels that no score counts."""
MAX_PARTS = 255
_MAX_SAMPLES, _MAX_SAMPLE_BYTES = 10**8, 2**28


@dataclass(frozen=True)
class DatasetInfo:
    """What a dataset file says about itself."""

    path: Path
    name: str
    part_names: tuple[str, ...]
    parents: tuple[int, ...]
    spec: dict[str, Any]
    seed: int
    fingerprint: str
    checksum: str | None
    counts: dict[str, int]
    frames: int
    height: int
    width: int

    @property
    def has_tree(self) -> bool:
        """False for footage whose hierarchy nobody has given."""
        return bool(self.spec.get("tree_known", True))

    @property
    def is_footage(self) -> bool:
        return {"clips", "crop"} <= self.spec.keys()

    @property
    def interchangeable(self) -> tuple[tuple[int, ...], ...]:
        """Groups of parts that nothing in a scene tells apart."""
        groups = self.spec.get("interchangeable", ())
        return tuple(tuple(map(self.part_names.index, group)) for group in groups)

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        """Those of the array `keypoints`."""
        return tuple(self.spec.get("keypoints", ()))


def stretches(length: int) -> dict[str, range]:
    """Consecutive things, divided among the splits: 80%, 10% and 10%.

    >>> stretches(25)
    {'train': range(0, 21), 'val': range(21, 23), 'test': range(23, 25)}
    """
    bounds = (0, length - 2 * (length // 10), length - length // 10, length)
    return {split: range(*bounds[k : k + 2]) for k, split in enumerate(SPLITS)}


def read_info(path: Path) -> DatasetInfo:
    with hdf5.open_to_read(path) as file:
        attributes = file.attrs
        try:
            if (version := int(attributes["format_version"])) > FORMAT_VERSION:
                raise PsdbenchError(f"{path} has format version {version}; upgrade psdbench")
            _, frames, height, width, _ = file["train/frames"].shape
            _check_sizes(path, file)
            return DatasetInfo(
                path=path,
                name=str(attributes["name"]),
                part_names=tuple(attributes["part_names"]),
                parents=tuple(int(parent) for parent in attributes["parents"]),
                spec=json.loads(attributes["spec"]),
                seed=int(attributes["seed"]),
                fingerprint=str(attributes["fingerprint"]),
                checksum=str(attributes["checksum"]) if "checksum" in attributes else None,
                counts={split: len(file[split]["frames"]) for split in SPLITS},
                frames=frames,
                height=height,
                width=width,
            )
        except (KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise PsdbenchError(f"{path} is not a psdbench dataset: {error.args[0]}") from error


def _check_sizes(path: Path, file: h5py.File) -> None:
    """A damaged header could otherwise ask for any amount of memory."""
    if (
        len(file.attrs["parents"]) != len(file.attrs["part_names"])
        or len(file.attrs["parents"]) > MAX_PARTS
    ):
        raise PsdbenchError(f"{path} must name up to {MAX_PARTS} parts, and a parent for each")
    for split in SPLITS:
        count = len(file[split]["frames"])
        for array in file[split].values():
            if not isinstance(array, h5py.Dataset) or not array.ndim:
                continue
            if (
                not 0 < len(array) == count <= _MAX_SAMPLES
                or array.nbytes > count * _MAX_SAMPLE_BYTES
            ):
                raise PsdbenchError(
                    f"{array.name} in {path} has the impossible shape {array.shape}"
                )


def find(name_or_path: StrPath, workdir: StrPath | None = None) -> DatasetInfo:
    """Describe a dataset file, given its path or its name in the working folder."""
    path = folders.dataset_path(name_or_path, workdir)
    if path.exists() or folders.is_path(name_or_path):
        return read_info(path)
    name, registered = str(name_or_path), registry.names("dataset")
    if name in registered:
        raise PsdbenchError(f"{path} does not exist; make it with: psdbench generate {name}")
    raise unknown("dataset", name, {*registered, *(p.stem for p in folders.dataset_paths(workdir))})


class Split:
    """The samples of one split. `split[i]` is a dict of arrays; a slice gives a batch of them.

    It works as it is in a PyTorch `DataLoader`, however its workers start.
    """

    def __init__(self, info: DatasetInfo, split: str, arrays: Sequence[str] | None = None) -> None:
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
        self.info, self.split = info, split
        self._path = info.path.absolute()  # A worker may open it from another folder.
        self._process: int | None = None
        self._readers: dict[str, hdf5.SampleReader] = {}
        self.arrays = tuple(self._open() if arrays is None else arrays)
        for name in self.arrays:
            if name not in self._open():
                raise PsdbenchError(f"{info.path} has no {name!r} in its {split} split")

    def __len__(self) -> int:
        return self.info.counts[self.split]

    def __getitem__(self, index: int | slice) -> dict[str, Array]:
        if isinstance(index, slice):
            return {name: self.read(name, range(len(self))[index]) for name in self.arrays}
        sample = range(len(self))[operator.index(index)]
        return {name: self.read(name, [sample])[0] for name in self.arrays}

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Array]]:
        """What a `DataLoader` calls for each batch."""
        return [self[index] for index in indices]

    def __iter__(self) -> Iterator[dict[str, Array]]:
        return (self[index] for index in range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_process": None, "_readers": {}}

    def read(self, name: str, indices: Sequence[int], frames: int | None = None) -> Array:
        """One array of the given samples, cut to their first `frames` frames."""
        return self._open()[name].read(indices, frames)

    def _open(self) -> dict[str, hdf5.SampleReader]:
        # HDF5 handles do not survive a fork, so each process opens its own.
        if self._process != os.getpid():
            file = hdf5.open_to_read(self._path)
            if str(file.attrs["fingerprint"]) != self.info.fingerprint:
                raise PsdbenchError(f"{self.info.path} was replaced while it was in use")
            self._readers = {
                name: hdf5.SampleReader(array)
                for name, array in file[self.split].items()
                if isinstance(array, h5py.Dataset) and array.ndim
            }
            self._process = os.getpid()
        return self._readers


def load(
    name_or_path: StrPath,
    split: str = "train",
    arrays: Sequence[str] | None = None,
    *,
    workdir: StrPath | None = None,
) -> Split:
    """Open one split of a dataset. Name the `arrays` that you need to skip reading the rest."""
    return Split(find(name_or_path, workdir), split, arrays)

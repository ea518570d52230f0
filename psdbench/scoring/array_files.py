"""Named arrays from a .npz or HDF5 file, read a block at a time and never unpickled."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.lib import format as npy
from zlib_ng import zlib_ng

from psdbench.data import hdf5
from psdbench.errors import PsdbenchError
from psdbench.support.arrays import Array
from psdbench.support.files import naming_files
from psdbench.support.threads import blocks_of

_MAX_ITEM_BYTES = 4096
_OTHER_FORMATS = {".npy": "holds one array, with no key to say what it is"} | dict.fromkeys(
    (".pt", ".pth", ".pkl", ".pickle"), "is a pickle, which could run code and is never opened"
)
_BROKEN: Any = (zipfile.BadZipFile, zlib.error, zlib_ng.error, EOFError)


@dataclass(frozen=True)
class LazyArray:
    """An array whose shape can be checked before any of it is read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Callable[[int], Iterator[Array]]
    """Yields the array in order, the given number of rows at a time."""
    whole: Callable[[], Array]
    first_unwritten: Callable[[], int | None] = lambda: None
    """The first row that the file holds no values for. HDF5 would read it as zeros."""

    @classmethod
    def of(cls, name: str, values: Any) -> LazyArray:
        try:
            array = np.asarray(_without_tensors(values))
        except ValueError as error:
            raise PsdbenchError(f"the rows of {name} differ in length; pad them") from error
        if array.dtype.kind == "V" and "float" in array.dtype.name:  # JAX's bfloat16, for one.
            array = array.astype(np.float32)
        return cls(array.shape, array.dtype, partial(_slices, array), lambda: array)


def _without_tensors(values: Any) -> Any:
    """NumPy takes no tensor that needs gradients, is on a GPU, or is of a type that it lacks."""
    if isinstance(values, list | tuple):
        return [_without_tensors(each) for each in values]
    if not hasattr(values, "detach"):
        return values
    narrow = values.is_floating_point() and values.element_size() < 4
    return (values.float() if narrow else values).numpy(force=True)


@contextmanager
def open_arrays(path: Path) -> Iterator[Mapping[str, LazyArray]]:
    if (suffix := path.suffix.lower()) in _OTHER_FORMATS:
        raise PsdbenchError(
            f"{path} {_OTHER_FORMATS[suffix]}; save it with np.savez_compressed(path, labels=...)"
        )
    if suffix in (".h5", ".hdf5"):
        with hdf5.open_to_read(path) as file:
            arrays = {k: _from_hdf5(v) for k, v in file.items() if isinstance(v, h5py.Dataset)}
            yield {name: LazyArray.of(name, value) for name, value in file.attrs.items()} | arrays
        return
    try:
        # Opened here, because an archive leaves its file open while a member is half read.
        with naming_files(), path.open("rb") as source, zipfile.ZipFile(source) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            yield {name.removesuffix(".npy"): _from_npz(archive, name) for name in members}
    except _BROKEN as error:
        raise PsdbenchError(f"{path} is not a whole .npz or .h5 file: {error}") from error


def _slices(array: Array, rows: int) -> Iterator[Array]:
    return (array[start : start + rows] for start in range(0, len(array), rows))


def _from_hdf5(array: h5py.Dataset) -> LazyArray:
    def blocks(rows: int) -> Iterator[Array]:
        return map(hdf5.SampleReader(array).read, blocks_of(range(len(array)), rows))

    def first_unwritten() -> int | None:
        if array.chunks is None:
            return None if array.is_virtual or array.id.get_storage_size() else 0
        grid = [-(-size // step) for size, step in zip(array.shape, array.chunks, strict=True)]
        if array.id.get_num_chunks() == math.prod(grid):
            return None
        # A row that has any of its chunks was written, if only where there was something to say.
        starts = set[int]()
        array.id.chunk_iter(lambda chunk: starts.add(chunk.chunk_offset[0]))
        return min(set(range(0, len(array), array.chunks[0])) - starts, default=None)

    shape = array.shape or ()
    return LazyArray(shape, array.dtype, blocks, lambda: np.asarray(array[()]), first_unwritten)


def _from_npz(archive: zipfile.ZipFile, member: str) -> LazyArray:
    with archive.open(member) as stream:
        try:
            short = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
            shape, column_major, dtype = read_header(stream)
        except ValueError as error:
            raise zipfile.BadZipFile(f"{member}: {error}") from error
        start = stream.tell()

    def read(stream: IO[bytes], shape: tuple[int, ...]) -> Array:
        if dtype.hasobject or dtype.itemsize > _MAX_ITEM_BYTES:
            raise PsdbenchError(f"{member} in {archive.filename} must hold numbers or short text")
        size = math.prod(shape) * dtype.itemsize
        if len(content := stream.read(size)) < size:
            raise EOFError(f"{member} ends early")
        return np.frombuffer(content, dtype).reshape(shape, order="F" if column_major else "C")

    def open_values() -> IO[bytes]:
        stream = archive.open(member)
        if archive.getinfo(member).compress_type == zipfile.ZIP_DEFLATED:
            # zipfile has no public way to choose its inflater, and zlib's is many times as slow.
            stream._decompressor = zlib_ng.decompressobj(-15)  # type: ignore[attr-defined]
        stream.read(start)
        return stream

    def whole() -> Array:
        with open_values() as stream:
            return read(stream, shape)

    def blocks(rows: int) -> Iterator[Array]:
        if column_major:
            yield from _slices(whole(), rows)
            return
        with open_values() as stream:
            for block in blocks_of(range(shape[0]), rows):
                yield read(stream, (len(block), *shape[1:]))

    return LazyArray(shape, dtype, blocks, whole)

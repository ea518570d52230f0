"""Streaming a source of samples into a dataset file."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import h5py
import numpy as np
import xxhash

from . import hdf5
from .arrays import Array
from .dataset import FORMAT_VERSION
from .memory import reuse_freed_memory
from .progress import progress_bar

_IMAGES = ("frames", "flow", "labels", "amodal")  # The other arrays are too small to compress.
_BLOCK_BYTES = 2**23
_BYTES_BEING_MADE = 2**28  # Bounds memory on machines with many cores.

T = TypeVar("T")


class Source(Protocol):
    """Makes the samples of one dataset."""

    part_names: tuple[str, ...]
    parents: tuple[int, ...]
    spec: dict[str, Any]
    """Everything but the seed that decides the content, as JSON."""

    def samples(self, split: str, indices: range) -> dict[str, Array]:
        """The arrays of the dataset format for these samples. Called from several threads."""


class _Piece(NamedTuple):
    """One array of a block of samples, ready to be written."""

    content: list[bytes] | Array
    digest: bytes


def write_dataset(
    path: Path, name: str, source: Source, seed: int, counts: dict[str, int], workers: int
) -> None:
    reuse_freed_memory()
    fingerprint = xxhash.xxh3_64(json.dumps([source.part_names, source.parents]).encode())
    with hdf5.create(path) as file, progress_bar(name, sum(counts.values()), "samples") as bar:
        for split, count in counts.items():
            examples = {key: array[0] for key, array in source.samples(split, range(1)).items()}
            writer = _SplitWriter(file.create_group(split), count, examples)
            sample_bytes = sum(example.nbytes for example in examples.values())
            for block in _blocks(source, split, count, sample_bytes, workers):
                writer.append(block)
                bar.update(len(block["frames"].content))
            fingerprint.update(writer.digest())
        # Written last, so that the scratch file of a killed process does not open as a dataset.
        file.flush()
        file.attrs.update(
            name=name,
            part_names=np.array(source.part_names, h5py.string_dtype()),
            parents=np.array(source.parents, np.int32),
            spec=json.dumps(source.spec),
            seed=seed,
            fingerprint=fingerprint.hexdigest(),
            format_version=FORMAT_VERSION,
        )


def _blocks(
    source: Source, split: str, count: int, sample_bytes: int, workers: int
) -> Iterator[dict[str, _Piece]]:
    def make(indices: range) -> dict[str, _Piece]:
        return {name: _piece(name, array) for name, array in source.samples(split, indices).items()}

    size = max(1, _BLOCK_BYTES // sample_bytes)
    workers = min(workers, max(1, _BYTES_BEING_MADE // (size * sample_bytes)))
    with ThreadPoolExecutor(workers) as pool:
        jobs = (pool.submit(make, range(count)[at : at + size]) for at in range(0, count, size))
        yield from _in_order(jobs, ahead=4 * workers)


def _piece(name: str, samples: Array) -> _Piece:
    samples = np.ascontiguousarray(samples)
    if name not in _IMAGES:
        return _Piece(samples, samples.tobytes())
    # Hashing sample by sample makes the fingerprint independent of the size of the blocks.
    return _Piece(hdf5.pack(samples), b"".join(xxhash.xxh3_64_digest(s.data) for s in samples))


def _in_order(jobs: Iterable[Future[T]], ahead: int) -> Iterator[T]:
    """Results in order, with few jobs started ahead so that memory stays flat."""
    started: deque[Future[T]] = deque()
    for job in jobs:
        started.append(job)
        if len(started) > ahead:
            yield started.popleft().result()
    while started:
        yield started.popleft().result()


class _SplitWriter:
    def __init__(self, group: h5py.Group, count: int, examples: dict[str, Array]) -> None:
        self._written = 0
        self._images, self._tables, self._hashes = {}, {}, {}
        for name, example in sorted(examples.items()):
            self._hashes[name] = xxhash.xxh3_64(f"{name} {example.dtype} {example.shape}".encode())
            if name in _IMAGES:
                self._images[name] = hdf5.SampleWriter(group, name, count, example)
            else:
                shape = (count, *example.shape)
                self._tables[name] = group.create_dataset(name, shape, example.dtype)

    def append(self, block: dict[str, _Piece]) -> None:
        for name, (content, digest) in block.items():
            self._hashes[name].update(digest)
            if isinstance(content, list):
                self._images[name].append(content)
            else:
                self._tables[name][self._written : self._written + len(content)] = content
        self._written += len(block["frames"].content)

    def digest(self) -> bytes:
        return b"".join(running.digest() for running in self._hashes.values())

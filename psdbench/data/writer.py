"""Streaming a source of samples into a dataset file, provided that they fit its format."""

import json
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np

from psdbench.errors import PsdbenchError
from psdbench.support.arrays import Array
from psdbench.support.progress import progress_bar
from psdbench.support.threads import blocks_of
from psdbench.trees import ROOT, ancestors

from . import hdf5
from .dataset import FORMAT_VERSION, MAX_PARTS
from .fingerprints import IMAGES, Hashes, summarise

_BLOCK_BYTES = 2**26  # Before compression.

_Written = tuple[int, dict[str, list[bytes]]]
"""A block's number of samples, and what stands for each of its arrays in the hashes."""


class Source(Protocol):
    """Makes the samples of one dataset. It may also have `default_n`, its default for `--n`."""

    part_names: tuple[str, ...]
    parents: tuple[int, ...]
    spec: dict[str, Any]
    """Everything but the seed that decides the content, as JSON."""

    def stream(self, split: str, indices: range) -> Iterable[dict[str, Array]]:
        """The arrays of the dataset format for these samples. Called from several threads.

        An array may come in several consecutive runs of samples. Short runs are compressed while
        they are still in the processor's cache, and their buffers may then be used again.
        """


def gather(source: Source, split: str, indices: range) -> dict[str, Array]:
    """A source's samples as whole arrays."""
    runs = defaultdict(list)
    for arrays in source.stream(split, indices):
        for name, samples in arrays.items():
            runs[name].append(samples.copy())
    return {name: np.concatenate(samples) for name, samples in runs.items()}


def write_dataset(
    path: Path,
    name: str,
    source: Source,
    seed: int,
    counts: dict[str, int],
    workers: int,
    *,
    fingerprint: str | None = None,
) -> None:
    """Write a source's samples. The file goes by `fingerprint`, or else by its content's hash."""
    _check_parts(source.part_names, source.parents, source.spec)
    hashes = Hashes(source.part_names, source.parents, source.spec)
    with (
        hdf5.create(path, seal={"format_version": FORMAT_VERSION}) as file,
        progress_bar(name, sum(counts.values()), "samples") as bar,
    ):
        for split, count in counts.items():
            writer = _SplitWriter(file, source, split, count)
            hashes.start_split(split, writer.examples)
            with closing(writer.write(workers)) as blocks:
                for written, summaries in blocks:
                    for array, pieces in summaries.items():
                        hashes.add(split, array, b"".join(pieces))
                    bar.update(written)
        fingerprint = fingerprint or hashes.fingerprint()
        file.attrs.update(
            name=name,
            part_names=np.array(source.part_names, h5py.string_dtype()),
            parents=np.array(source.parents, np.int32),
            spec=json.dumps(source.spec),
            seed=seed,
            fingerprint=fingerprint,
            checksum=hashes.checksum(fingerprint),
        )


class _SplitWriter:
    """Each thread writes what it made. One that only wrote would fight the rest for the GIL."""

    def __init__(self, file: h5py.File, source: Source, split: str, count: int) -> None:
        first = gather(source, split, range(1))
        _check_arrays(first, len(source.part_names))
        self.examples = {name: array[0] for name, array in first.items()}
        self._source, self._split, self._count = source, split, count
        self._abandoned = threading.Event()
        self._images, self._tables, group = {}, {}, file.create_group(split)
        for name, example in sorted(self.examples.items()):
            if name in IMAGES:
                self._images[name] = hdf5.SampleWriter(group, name, count, example)
            else:
                shape = (count, *example.shape)
                self._tables[name] = group.create_dataset(name, shape, example.dtype)

    def write(self, workers: int) -> Generator[_Written]:
        """Write every block, and tell of them in order. Closing this stops the threads."""
        size = sum(example.nbytes for example in self.examples.values())
        pool, jobs = ThreadPoolExecutor(workers), deque[Future[_Written]]()
        try:
            for indices in blocks_of(range(self._count), _BLOCK_BYTES // size):
                jobs.append(pool.submit(self._write_block, indices, jobs[-1] if jobs else None))
                if len(jobs) > 2 * workers:
                    yield jobs.popleft().result()
            yield from (job.result() for job in jobs)
        finally:
            self._abandoned.set()
            pool.shutdown(cancel_futures=True)

    def _write_block(self, indices: range, previous: Future[_Written] | None) -> _Written:
        summaries, chunks = defaultdict(list), defaultdict[str, list[bytes]](list)
        tables, runs = defaultdict(list), self._source.stream(self._split, indices)
        for name, samples in _checked(runs, self.examples, len(indices)):
            if self._abandoned.is_set():
                raise CancelledError
            summaries[name].append(summarise(name, samples))
            if name in IMAGES:
                chunks[name] += hdf5.pack(samples, *chunks[name][-1:])
            else:
                tables[name].append(samples.copy())
        if previous:
            previous.result()  # Writing in turn gives the same bytes with any number of threads.
        for name, writer in self._images.items():
            writer.append(chunks[name])
        for name, table in self._tables.items():
            table[indices.start : indices.stop] = np.concatenate(tables[name])
        return len(indices), summaries


def _check_parts(names: Sequence[str], parents: Sequence[int], spec: Mapping[str, Any]) -> None:
    if not len(set(names)) == len(names) == len(parents) <= MAX_PARTS:
        raise PsdbenchError(
            f"a source must name up to {MAX_PARTS} distinct parts, and a parent for each"
        )
    if any(not ROOT <= parent < len(names) for parent in parents) or ancestors(parents).trace():
        raise PsdbenchError(f"the source's parents are not a tree: {list(parents)}")
    grouped = [name for group in spec.get("interchangeable", ()) for name in group]
    if len({*grouped} & {*names}) < len(grouped):
        raise PsdbenchError(
            '"interchangeable" must be lists of part names, with no name twice, '
            f"not {spec['interchangeable']}"
        )


def _check_arrays(first: Mapping[str, Array], parts: int) -> None:
    """Check the shapes and types of a split's first sample. Further arrays may have any."""
    for name in ("frames", "flow"):
        if name not in first:
            raise PsdbenchError(f"the source made no {name!r}")
    if first["frames"].ndim != 5:
        raise PsdbenchError(f"the source's 'frames' must be N,T,H,W,3, not {first['frames'].shape}")
    _, frames, height, width, _ = first["frames"].shape
    labelled = 1 if "labels" in first and first["labels"].shape[1:2] == (1,) else frames
    layout: dict[str, tuple[tuple[int, ...], type[np.generic]]] = {
        "frames": ((frames, height, width, 3), np.uint8),
        "flow": ((frames - 1, height, width, 2), np.float32),
        "true_flow": ((frames - 1, height, width, 2), np.float32),
        "labels": ((labelled, height, width), np.uint8),
        "amodal": ((frames, height, width), np.unsignedinteger),
        "present": ((parts,), np.bool_),
        "parents": ((parts,), np.signedinteger),
        "position": ((frames, parts, 2), np.float32),
        "local_motion": ((frames - 1, parts, 2), np.float32),
    }
    for name, (shape, kind) in layout.items():
        array = first.get(name)
        if array is not None and (
            array.shape != (1, *shape) or not np.issubdtype(array.dtype, kind)
        ):
            raise PsdbenchError(
                f"for one sample, the source's {name!r} must be {kind.__name__} of shape "
                f"{(1, *shape)}, not {array.dtype} of shape {array.shape}"
            )


def _checked(
    runs: Iterable[Mapping[str, Array]], examples: Mapping[str, Array], count: int
) -> Iterator[tuple[str, Array]]:
    """Each run of each array, provided that they add up to `count` samples like the examples."""
    made = Counter[str]()
    for arrays in runs:
        for name, samples in arrays.items():
            like = examples.get(name)
            if like is None or (samples.shape[1:], samples.dtype) != (like.shape, like.dtype):
                raise PsdbenchError(
                    f"the source's {name!r} differs in shape or type between samples"
                )
            made[name] += len(samples)
            yield name, samples
    for name in examples:
        if made[name] != count:
            raise PsdbenchError(f"the source made {made[name]} samples of {name!r}, not {count}")

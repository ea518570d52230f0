"""Handing a method the inputs that it declared, and nothing else."""

import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import pairwise, starmap
from typing import Literal, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from psdbench.data.dataset import DatasetInfo, Split
from psdbench.errors import PsdbenchError, unknown
from psdbench.support.arrays import Array, Ints
from psdbench.support.threads import blocks_of

# No `type` statement, which `get_args` cannot see through.
Input = Literal[
    "frame",
    "next_frame",
    "sequence",
    "flow",
    "features",
    "part_count",
    "present",
    "position",
    "labels",
    "parents",
    "kinds",
]
type Batch = Mapping[Input, Tensor]


class _Origin(NamedTuple):
    array: str
    frame: int | None  # None for all of them


_ORIGINS: dict[Input, _Origin] = {
    "frame": _Origin("frames", 0),  # B,H,W,3 uint8
    "next_frame": _Origin("frames", 1),  # B,H,W,3 uint8
    "sequence": _Origin("frames", None),  # B,T,H,W,3 uint8
    "flow": _Origin("flow", 0),  # B,H,W,2 float32
    "present": _Origin("present", None),  # B,K bool; ground truth
    "position": _Origin("position", None),  # B,T,K,2 float32; ground truth
    "labels": _Origin("labels", 0),  # B,H,W uint8; ground truth
}


class Loader:
    """Batches of one split. While one is in use, a thread reads the next.

    They hold only `samples`, if that is given, and `features` has a row for each of those.
    `seconds` adds up the time spent waiting for them.
    """

    def __init__(
        self,
        info: DatasetInfo,
        split: str,
        inputs: Sequence[Input],
        device: torch.device,
        true_flow: bool = False,
        features: Array | None = None,
        samples: range | None = None,
    ) -> None:
        for name in inputs:
            if name not in get_args(Input):
                raise unknown("input", name, get_args(Input))
        self._origins = _ORIGINS | ({"flow": _Origin("true_flow", 0)} if true_flow else {})
        arrays = [origin.array for name, origin in self._origins.items() if name in inputs]
        self._split, self._features = Split(info, split, arrays), features
        self._samples = samples or range(len(self._split))
        self._has_trees = "parents" in inputs and "parents" in Split(info, split).arrays
        self.inputs, self.device = inputs, device
        self.seconds = 0.0
        self._reader = ThreadPoolExecutor(1)
        self._last_asked: Collection[Input] = ()
        self._ahead: dict[tuple[int, ...], Future[dict[Input, Tensor]]] = {}

    def shuffled(self, size: int, seed: int, step: int) -> Batch:
        """The batch of a step. It depends on nothing earlier, so a run can resume anywhere."""
        return self._batch(*(self._drawn(size, seed, each) for each in (step, step + 1)))

    def in_order(self, size: int, limit: int | None = None) -> Iterator[Batch]:
        blocks = blocks_of(self._samples[:limit], size)
        return starmap(self._batch, pairwise([*blocks, range(0)]))

    def read(self, names: Collection[Input], indices: Sequence[int]) -> dict[Input, Tensor]:
        """Inputs in the host's memory. Those from one array are unpacked together."""
        values: dict[Input, Array] = {}
        origins = {name: self._origins[name] for name in names if name in self._origins}
        for array in {origin.array for origin in origins.values()}:
            frames = {name: frame for name, (source, frame) in origins.items() if source == array}
            ends = [frame + 1 for frame in frames.values() if frame is not None]
            samples = self._split.read(
                array, indices, max(ends) if len(ends) == len(frames) else None
            )
            for name, frame in frames.items():
                values[name] = samples if frame is None else np.ascontiguousarray(samples[:, frame])
        if "features" in names and self._features is not None:
            values["features"] = self._features[list(map(self._samples.index, indices))]
        if "part_count" in names:
            values["part_count"] = np.array(self._count_parts())
        if "parents" in names:
            values["parents"] = self._parents(indices)
        if "kinds" in names:
            values["kinds"] = np.arange(len(self._split.info.part_names))
            for group in self._split.info.interchangeable:
                values["kinds"][list(group)] = min(group)
        tensors = {name: torch.from_numpy(array) for name, array in values.items()}
        if self.device.type == "cuda":  # So that copying them there makes nothing wait.
            return {name: tensor.pin_memory() for name, tensor in tensors.items()}
        return tensors

    def _drawn(self, size: int, seed: int, step: int) -> list[int]:
        count = len(self._samples)
        epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), count)
        drawn = (_order(count, seed, int(e))[at] for e, at in zip(epochs, places, strict=True))
        return [self._samples[at] for at in drawn]

    def _batch(self, indices: Sequence[int], following: Sequence[int]) -> Batch:
        # Few stages of training need every input, so read ahead those that were last asked for.
        batch = _LazyBatch(self, indices, self._ahead.get(tuple(indices)))
        wanted, self._last_asked, self._ahead = list(self._last_asked), batch.asked, {}
        if wanted and len(following):
            self._ahead[tuple(following)] = self._reader.submit(self.read, wanted, following)
        return batch

    def _parents(self, indices: Sequence[int]) -> Ints:
        if self._has_trees:
            return self._split.read("parents", indices).astype(int)
        return np.tile(self._split.info.parents, (len(indices), 1))

    def _count_parts(self) -> int:
        if not (info := self._split.info).part_names:
            raise PsdbenchError(
                f"the method needs the number of parts, which {info.path} does not know; "
                "import it with --part, or use --set slots=N if the method has that"
            )
        return len(info.part_names)


def spread(count: int, most: int | None) -> range:
    """At most `most` of `count` samples, in even steps: the first few of a video are all alike.

    >>> list(spread(10, 4)), list(spread(3, 4))
    ([0, 3, 6, 9], [0, 1, 2])
    """
    return range(0, count, math.ceil(count / most) if most and count else 1)


def back_and_forth(frames: int, length: int) -> Tensor:
    """`length` frame numbers that turn round at either end of a clip.

    >>> back_and_forth(3, 7).tolist()
    [0, 1, 2, 1, 0, 1, 2]
    """
    last = frames - 1
    return last - (torch.arange(length) % max(2 * last, 1) - last).abs()


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> Ints:
    return np.random.default_rng([seed, epoch]).permutation(count)


class _LazyBatch(Mapping[Input, Tensor]):
    """Takes an input when it is first asked for, from what was read ahead if it is there."""

    def __init__(
        self, loader: Loader, indices: Sequence[int], ahead: Future[dict[Input, Tensor]] | None
    ) -> None:
        self._loader, self._indices, self._ahead = loader, indices, ahead
        self.asked: dict[Input, Tensor] = {}

    def __getitem__(self, name: Input) -> Tensor:
        if name not in self.asked:
            loader, started = self._loader, time.perf_counter()
            if name not in loader.inputs:
                raise PsdbenchError(f"the method asked for {name!r}, which it does not declare")
            ready = self._ahead.result() if self._ahead else {}
            tensor = (ready if name in ready else loader.read([name], self._indices))[name]
            self.asked[name] = tensor.to(loader.device, non_blocking=loader.device.type == "cuda")
            loader.seconds += time.perf_counter() - started
        return self.asked[name]

    def __contains__(self, name: object) -> bool:
        return name in self._loader.inputs

    def __iter__(self) -> Iterator[Input]:
        return iter(self._loader.inputs)

    def __len__(self) -> int:
        return len(self._loader.inputs)

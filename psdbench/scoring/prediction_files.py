"""Checking and writing prediction files. docs/formats.md describes them."""

import difflib
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from psdbench.data import hdf5
from psdbench.data.dataset import DatasetInfo
from psdbench.errors import PsdbenchError, unknown
from psdbench.support.arrays import Array, Ints
from psdbench.support.threads import blocks_of
from psdbench.trees import ROOT, on_cycles

from .array_files import LazyArray

MAX_SLOTS = 64
DYNAMIC_SAMPLES, FUTURES = 500, 4  # Dynamics are scored on this many scenes, and futures of each.
DYNAMIC_KEYS = ("flow", "next_frame", "sampled_flow", "sampled_frames")
_ANSWERS = ("labels", "masks", "parents", *DYNAMIC_KEYS)
KEYS = (*_ANSWERS, "active_dimensions", "matching", "fingerprint", "split")
_MISSPELT = 0.79  # The likeness of a word of five letters to it with two of them swapped.
_BLOCK_IMAGES, _BLOCK_PIXELS, _BLOCK_BYTES = 256, 2**21, 2**24

type Matching = Literal["dataset", "image"]


class Predictions:
    """A method's answer for one split of a dataset, checked against it."""

    def __init__(self, arrays: Mapping[str, LazyArray], info: DatasetInfo, split: str) -> None:
        _check_keys(arrays)
        self._arrays, self._info, self._split = arrays, info, split
        self._count = info.counts[split]
        self._check_origin()
        self.matching = self._read_matching()
        self.form: Literal["labels", "masks"] | None = (
            "labels" if "labels" in arrays else "masks" if "masks" in arrays else None
        )
        self._slots = MAX_SLOTS if self.form else len(info.part_names)
        self._shape = self._check_images(self.form) if self.form else ()
        self.parents = self._read_parents() if "parents" in arrays else None
        self.dynamic_keys = [key for key in DYNAMIC_KEYS if key in arrays]
        for key in self.dynamic_keys:
            self._check_dynamic(key)
        self.active_dimensions = self._read_count("active_dimensions")

    @classmethod
    def in_memory(cls, values: Mapping[str, Any], info: DatasetInfo, split: str) -> Predictions:
        """From arrays, tensors or lists. What other keys hold is not looked at."""
        arrays = {str(k): LazyArray.of(k, v if k in KEYS else 0) for k, v in values.items()}
        return cls(arrays, info, split)

    def states(self, key: str) -> bool:
        return key in self._arrays

    def dynamic_blocks(self, key: str, rows: int) -> Iterator[Array]:
        """The scored rows and futures, as float32 flow or as frames of bytes."""
        left = min(self._count, DYNAMIC_SAMPLES)
        for block in self._arrays[key].blocks(rows):
            block = block[:left, :FUTURES] if key.startswith("sampled") else block[:left]
            yield _clean_flow(key, block) if key.endswith("flow") else _clean_frames(key, block)
            if not (left := left - len(block)):
                return

    @property
    def slots(self) -> int | None:
        """How many there are, unless only the labels' values can tell."""
        return None if self.form == "labels" and self.parents is None else self._slots

    def blocks(self) -> Iterator[tuple[range, Array]]:
        """Samples, with their N,T,H,W labels as uint8 or their N,S,H,W masks as booleans."""
        assert self.form is not None
        clean = self._clean_labels if self.form == "labels" else _clean_masks
        images, (depth, height, width) = self._arrays[self.form], self._shape
        pixels = min(_BLOCK_PIXELS, _BLOCK_BYTES // (depth * images.dtype.itemsize))
        rows = min(_BLOCK_IMAGES, max(1, pixels // (height * width)))
        blocks = images.blocks(rows)
        for samples, block in zip(blocks_of(range(self._count), rows), blocks, strict=True):
            yield samples, clean(block.reshape(-1, *self._shape))

    def save(self, path: Path) -> None:
        """Write what is scored, compressed and in the plainest types."""

        def rows() -> Iterator[dict[str, Array]]:
            for _, images in self.blocks() if self.form else ():
                is_plain = self.form == "labels" and images.shape[1] == 1
                yield {str(self.form): images[:, 0] if is_plain else images}
            scenes = max(1, _BLOCK_PIXELS // (FUTURES * self._info.height * self._info.width))
            for key in self.dynamic_keys:
                yield from ({key: block} for block in self.dynamic_blocks(key, scenes))

        constants = {
            key: getattr(self, key) for key in ("parents", "matching", "active_dimensions")
        }
        write_predictions(path, rows(), constants, self._info, self._split)

    def _text(self, key: str) -> str | None:
        if key not in self._arrays:
            return None
        array = self._arrays[key]
        value = array.whole().item() if math.prod(array.shape) == 1 else None
        if not isinstance(value, str | bytes):
            raise PsdbenchError(f"{key} must be one string")
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _check_origin(self) -> None:
        if (fingerprint := self._text("fingerprint")) not in (None, self._info.fingerprint):
            raise PsdbenchError(
                f"the predictions are for the data with fingerprint {fingerprint!r}, "
                f"but {self._info.path} has {self._info.fingerprint!r}"
            )
        if (split := self._text("split")) not in (None, self._split):
            raise PsdbenchError(f"the predictions are for {split!r}, not {self._split!r}")

    def _read_matching(self) -> Matching:
        match self._text("matching"):
            case None | "dataset":
                return "dataset"
            case "image":
                return "image"
            case other:
                raise unknown("matching", str(other), ["dataset", "image"])

    def _check_images(self, key: str) -> tuple[int, ...]:
        """One sample's shape: T,H,W for labels, and S,H,W for masks."""
        images, size = self._arrays[key], (self._info.height, self._info.width)
        _check_numeric(key, images)
        shape = images.shape[:-1] if images.shape[-1:] == (1,) else images.shape
        if key == "masks":
            depth, wanted = shape[1:2], f"({self._count}, S, {size[0]}, {size[1]})"
        else:
            depth = (self._info.frames,) if shape[1:2] != (1,) and len(shape) > 3 else (1,)
            shape = shape if len(shape) > 3 else (*shape[:1], 1, *shape[1:])
            wanted = f"{(self._count, *size)}, or {(self._count, self._info.frames, *size)}"
        if shape != (self._count, *depth, *size):
            raise PsdbenchError(
                f"{key} has shape {images.shape}, "
                f"but the {self._split} split of {self._info.name} needs {wanted}"
            )
        _check_written(key, images, self._count)
        if key == "masks":
            self._slots = _check_slot_count(key, depth[0])
        return shape[1:]

    def _check_dynamic(self, key: str) -> None:
        array, rows = self._arrays[key], min(self._count, DYNAMIC_SAMPLES)
        _check_numeric(key, array)
        futures = (FUTURES,) if key.startswith("sampled") else ()
        rest = (*futures, self._info.height, self._info.width, 2 if key.endswith("flow") else 3)
        if array.shape not in ((rows, *rest), (self._count, *rest)):
            raise PsdbenchError(f"{key} has shape {array.shape}, but must be {(rows, *rest)}")
        _check_written(key, array, rows)

    def _read_count(self, key: str) -> int | None:
        if (array := self._arrays.get(key)) is None:
            return None
        _check_numeric(key, array)
        if math.prod(array.shape) != 1:
            raise PsdbenchError(f"{key} must be one number")
        return int(_whole_numbers(key, array.whole(), 0, 2**31).item())

    def _read_parents(self) -> Ints:
        array = self._arrays["parents"]
        _check_numeric("parents", array)
        if not array.shape or array.shape[:-1] not in ((), (self._count,)):
            raise PsdbenchError(
                f"parents has shape {array.shape}, but must be (S,) or ({self._count}, S)"
            )
        slots = _check_slot_count("parents", array.shape[-1])
        if self.form != "labels" and slots != self._slots:
            kind = "masks" if self.form else "true parts, and no labels or masks"
            hint = "; the background has no entry" * (slots == self._slots + 1)
            raise PsdbenchError(
                f"parents has {slots} entries, but there are {self._slots} {kind}{hint}"
            )
        _check_written("parents", array, array.shape[0])
        self._slots = slots
        parents = _whole_numbers("parents", array.whole(), ROOT, slots - 1).astype(int)
        if (looped := on_cycles(parents)).size:
            raise PsdbenchError(f"parents has a cycle through slot {looped[0]}")
        return parents

    def _clean_labels(self, block: Array) -> Array:
        why = "one more than the last slot of parents" if "parents" in self._arrays else "the limit"
        return _whole_numbers("labels", block, 0, self._slots, why).astype(np.uint8, copy=False)


def _check_keys(arrays: Mapping[str, LazyArray]) -> None:
    if "labels" in arrays and "masks" in arrays:
        raise PsdbenchError("give labels or masks, not both")
    # Other keys are the user's business, but a near miss would silently change the score.
    absent = [key for key in KEYS if key not in arrays]
    for key in sorted(set(arrays) - set(KEYS)):
        for known in difflib.get_close_matches(key.lower().strip(), absent, 1, _MISSPELT):
            if abs(len(key.strip()) - len(known)) <= 1:  # "parents_raw" is meant as it is.
                raise PsdbenchError(f"unknown key {key!r}; did you mean {known!r}?")
    if not set(_ANSWERS) & set(arrays):
        found = ", ".join(map(repr, arrays)) or "nothing"
        raise PsdbenchError(f"predictions need labels, masks, parents or motion; found {found}")


def _check_numeric(key: str, array: LazyArray) -> None:
    if array.dtype.kind not in "biuf":
        raise PsdbenchError(f"{key} must hold numbers, not {array.dtype}")


def _check_written(key: str, array: LazyArray, rows: int) -> None:
    if (row := array.first_unwritten()) is not None and row < rows:
        raise PsdbenchError(f"row {row} of {key} was never written; did its program stop early?")


def _check_slot_count(key: str, slots: int) -> int:
    if not 1 <= slots <= MAX_SLOTS:
        raise PsdbenchError(f"{key} has {slots} slots; there may be 1 to {MAX_SLOTS}")
    return slots


def _whole_numbers(key: str, values: Array, low: int, high: int, why: str = "") -> Array:
    for extreme in (values.min(), values.max()):
        if not low <= extreme <= high:  # NaN fails this too.
            bound = f"{high} ({why})" if why else high
            raise PsdbenchError(f"{key} holds {extreme}; values must be from {low} to {bound}")
    if values.dtype.kind == "f" and (fractions := values[values != np.floor(values)]).size:
        raise PsdbenchError(f"{key} holds {fractions[0]}; values must be whole numbers")
    return values


def _clean_masks(block: Array) -> Array:
    if block.dtype == bool:
        return block
    low, high = block.min(), block.max()
    if not (low >= 0 and high <= 1) and ((block != 0) & (block != 255)).any():
        raise PsdbenchError(
            f"masks holds values from {low} to {high}; they must lie in [0, 1], or be 0 and 255"
        )
    return block > 0.5


def _clean_flow(key: str, block: Array) -> Array:
    if not np.isfinite(flow := np.ascontiguousarray(block, np.float32)).all():
        raise PsdbenchError(f"{key} holds NaN or an infinite value")
    return flow


def _clean_frames(key: str, block: Array) -> Array:
    if block.dtype.kind != "f":
        return np.ascontiguousarray(_whole_numbers(key, block, 0, 255), np.uint8)
    if not (block.min() >= 0 and block.max() <= 1):
        raise PsdbenchError(
            f"{key} holds values from {block.min()} to {block.max()}; "
            "give integers from 0 to 255, or floats from 0 to 1"
        )
    return np.ascontiguousarray(np.rint(block * 255.0), np.uint8)


def write_predictions(
    path: Path,
    blocks: Iterable[Mapping[str, Array]],
    constants: Mapping[str, Array | int | str | None],
    info: DatasetInfo,
    split: str,
) -> None:
    """Stream blocks of arrays with a row per sample into a prediction file."""
    with hdf5.create(path) as file:
        writers: dict[str, hdf5.SampleWriter] = {}
        for block in blocks:
            for name, rows in block.items():
                if name not in writers:
                    count = info.counts[split]
                    count = min(count, DYNAMIC_SAMPLES) if name in DYNAMIC_KEYS else count
                    writers[name] = hdf5.SampleWriter(file, name, count, rows[0])
                writers[name].append(hdf5.pack(rows))
        file.update({key: value for key, value in constants.items() if value is not None})
        file["fingerprint"], file["split"] = info.fingerprint, split

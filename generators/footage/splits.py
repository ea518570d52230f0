"""Dividing the pairs of imported footage among the splits, so that no frame is in two."""

from collections import Counter
from typing import NamedTuple

from psdbench.data.dataset import SPLITS, stretches
from psdbench.errors import PsdbenchError
from psdbench.support.progress import note

_CLIPS_TO_SPLIT_BY = 10
_LEAST_LEFT = 0.25  # The share of the training pairs that labelled frames must leave.
_ENOUGH_FOR_VAL = 50  # Labelled frames. A fifth of fewer is too few to score keypoints on.
_FEWEST_TO_LEARN_FROM = 16
STILL = "without motion"

type Rows = dict[str, list[int]]


class Pair(NamedTuple):
    clip: int
    """Separate stills are clips of one frame, which come after the sources."""
    first: int
    second: int
    labelled: bool
    moves: bool

    @property
    def is_kept(self) -> bool:
        return self.moves or self.labelled


class Extent(NamedTuple):
    """Of a source, in frames."""

    length: int
    near: int
    """Frames up to this far apart show much the same."""


def divide(
    pairs: list[Pair], sources: list[Extent], val: int | None, left_out: Counter[str]
) -> Rows:
    """Each split's pairs. `val` is how many of the labelled ones are for tuning."""
    _check_motion(pairs, left_out, len(SPLITS))
    rows = _by_stretch(pairs, [source.length for source in sources])
    if labelled := any(pair.labelled for pair in pairs):
        rows = _around_labels(pairs, sources, rows, val)
    for split in SPLITS:
        if not rows[split]:
            raise PsdbenchError(
                f"none of the {sum(pair.moves for pair in pairs)} pairs that move falls in the "
                f"{split} split{' away from the labelled frames' * labelled}"
                f"{tell_left_out(left_out)}; add footage or lower --gap"
            )
    return rows


def divide_for_training(
    pairs: list[Pair], sources: list[Extent], val: int | None, left_out: Counter[str]
) -> Rows:
    """A split without labels has nothing to score, so it gets only the one pair that it must."""
    _check_motion(pairs, left_out, _FEWEST_TO_LEARN_FROM)
    rows: Rows = {"train": [], "val": [], "test": []}
    if any(pair.labelled for pair in pairs):
        usual = _by_stretch(pairs, [source.length for source in sources])
        for split, held in _around_labels(pairs, sources, usual, val).items():
            rows[split] = [row for row in held if pairs[row].labelled and split != "train"]
    train = _apart(pairs, sources, list(range(len(pairs))), rows["val"], rows["test"])["train"]
    train = [row for row in train if pairs[row].moves]
    for split in ("test", "val"):
        if train and not rows[split]:
            rows[split], taken = train[-1:], set(_frames(pairs[train[-1]]))
            train = [row for row in train if taken.isdisjoint(_frames(pairs[row]))]
    if not train:
        raise PsdbenchError("no pair that moves lies away from the labelled frames; add footage")
    return rows | {"train": train}


def _check_motion(pairs: list[Pair], left_out: Counter[str], fewest: int) -> None:
    moving = sum(pair.moves for pair in pairs)
    if not moving and left_out[STILL]:
        raise PsdbenchError(f"nothing moves in the footage{tell_left_out(left_out)}")
    if moving < fewest:
        raise PsdbenchError(
            f"the footage is too short: it has {moving} pairs of frames that move"
            f"{tell_left_out(left_out)}, and needs at least {fewest}"
        )


def tell_left_out(left_out: Counter[str]) -> str:
    reasons = ", ".join(f"{count} {reason}" for reason, count in left_out.items())
    return f" (left out: {reasons})" if reasons else ""


def _around_labels(pairs: list[Pair], sources: list[Extent], usual: Rows, val: int | None) -> Rows:
    """Hold out all labelled frames or, if they are too many, those of the last two stretches."""

    def labelled(rows: list[int] | range) -> list[int]:
        return [row for row in rows if pairs[row].labelled]

    held = labelled(range(len(pairs)))
    stills = [row for row in held if pairs[row].clip >= len(sources)]
    if val is None:
        frames = len(held) - len(stills)
        val = frames // 5 if frames >= _ENOUGH_FOR_VAL else 0
    if not 0 <= val < len(held):
        raise PsdbenchError(
            f"--val must be from 0 to {len(held) - 1}: {len(held)} frames are labelled"
        )
    train = usual["train"] + usual["test"] + (usual["val"] if val else [])
    rows = _apart(pairs, sources, sorted(train), held[:val] or usual["val"], held[val:])
    last = labelled(usual["test"])
    if last and (not rows["val"] or len(rows["train"]) < _LEAST_LEFT * len(usual["train"])):
        note(f"so many frames are labelled that only the last {len(last)} are kept for test")
        tuning = labelled(usual["val"]) or usual["val"]
        return _apart(pairs, sources, usual["train"], tuning, last + stills)
    return rows


def _apart(
    pairs: list[Pair], sources: list[Extent], train: list[int], val: list[int], test: list[int]
) -> Rows:
    """Without the pairs that show much the same as those of a later split."""
    tested = {frame for row in test for frame in _frames(pairs[row])}
    near = set[tuple[int, int]]()
    for clip, first, second, labelled, _ in (pairs[row] for row in val + test):
        if labelled:
            reach = sources[clip].near if clip < len(sources) else 0
            near.update((clip, n) for n in range(first - reach, max(second, first + reach) + 1))
    return {
        "train": [row for row in train if near.isdisjoint(_frames(pairs[row]))],
        "val": [row for row in val if tested.isdisjoint(_frames(pairs[row]))],
        "test": test,
    }


def _frames(pair: Pair) -> tuple[tuple[int, int], tuple[int, int]]:
    return (pair.clip, pair.first), (pair.clip, pair.second)


def _by_stretch(pairs: list[Pair], lengths: list[int]) -> Rows:
    def split_of(clip: int, frame: int) -> str:
        by_clip = len(lengths) >= _CLIPS_TO_SPLIT_BY
        place, length = (clip, len(lengths)) if by_clip else (frame, lengths[clip])
        return next(name for name, stretch in stretches(length).items() if place in stretch)

    rows: Rows = {split: [] for split in SPLITS}
    for row, pair in enumerate(pairs):
        if pair.clip < len(lengths):
            split, other = (split_of(*frame) for frame in _frames(pair))
            if split == other and (pair.moves or (pair.labelled and split != "train")):
                rows[split].append(row)
    return rows

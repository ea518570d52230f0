"""Choosing the gap by how fast a clip's subject moves."""

from itertools import islice

import numpy as np

from psdbench.support.arrays import Array

from .framing import Framing

_GAPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_PROBES = 10
_FAR_ENOUGH = 3.5  # Pixels of the dataset: well above the flow's error, and within its reach.
_NEARLY = 0.8  # What only sways never gets that far, and may stop at this share of its most.
_GAPS_A_CLIP = 8


def suitable_gap(framing: Framing, labelled: int) -> int:
    """The least over which the subject moves far enough, in a clip with so many labelled frames."""
    length = framing.clip.length
    gaps = [gap for gap in _GAPS if gap <= max(1, length // _GAPS_A_CLIP)]
    # Each labelled frame keeps three gaps out of training. Leave half of the clip, if any gap does.
    gaps = [gap for gap in gaps if labelled * (3 * gap + 1) <= length / 2] or gaps
    starts = {(length - gaps[-1]) * (2 * k + 1) // (2 * _PROBES) for k in range(_PROBES)}
    wanted = {start + gap for start in starts for gap in (0, *gaps)}
    frames = {
        frame.number: framing.crop(frame).detailed
        for frame in islice(framing.clip.frames(), max(wanted) + 1)
        if frame.number in wanted
    }
    reaches = {}
    for gap in gaps:
        pairs = [(frames[start], frames[start + gap]) for start in starts if start + gap in frames]
        reaches[gap] = _reach(np.array([framing.estimated_flow(*pair) for pair in pairs]))
        if reaches[gap] >= _FAR_ENOUGH:
            return gap
    return next(gap for gap in gaps if reaches[gap] >= _NEARLY * max(reaches.values()))


def _reach(flows: Array) -> float:
    """The distance that half of all motion exceeds. A large part that creeps hardly counts."""
    distances = np.linalg.norm(flows.reshape(-1, 2), axis=1)
    if not (distances := distances[distances > 0]).size:
        return 0
    return float(np.quantile(distances, 0.5, weights=distances, method="inverted_cdf"))

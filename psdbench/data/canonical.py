"""The datasets on which results can be compared. `canonical.json` lists them.

Estimated flow and ray casting differ slightly between processors and library releases, and with
them the content's hash. A source therefore gets a canonical fingerprint if it has that dataset's
recipe, and if its signature, a number for each array of some samples, is close to that dataset's.

    python -m psdbench.data.canonical data/cheetah.h5 ...

adds datasets to the list.
"""

import json
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from psdbench.errors import PsdbenchError
from psdbench.support.arrays import Array
from psdbench.support.files import StrPath, atomic, read_json

from .dataset import Split, find
from .writer import Source, gather

_LIST = Path(__file__).with_suffix(".json")
_ENTRIES: dict[str, dict[str, Any]] = read_json(_LIST)
_PROBES = 24  # Samples of each split.
_TOLERANCE, _LEAST_AGREEING = 0.05, 0.85
# An estimate magnifies rounding. Between OpenCV 4.11 and 5.1, over 70% of each dataset's samples
# agree; between two presets of the estimator, under 40%.
_LEAST_AGREEING_FLOW = 0.5

CANONICAL = {entry["fingerprint"]: name for name, entry in _ENTRIES.items()}
"""The fingerprints of the built-in datasets at their defaults."""

type Signature = dict[str, list[float]]


def recognise(source: Source, seed: int, counts: Mapping[str, int]) -> str | None:
    """The fingerprint of the canonical dataset that the source makes, but for rounding."""
    recipe = _recipe(source.spec, seed, counts)
    for entry in _ENTRIES.values():
        if entry.get("recipe") == recipe:
            found = _signature(lambda split, rows: gather(source, split, rows), counts)
            if _agree(found, entry["signature"]):
                return entry["fingerprint"]
    return None


def freeze(path: StrPath) -> None:
    """Add a dataset file to the list, under the name that it was generated with."""
    info = find(path)
    listed = _ENTRIES.get(info.name, {}).get("fingerprint", info.fingerprint)
    if listed != info.fingerprint:
        raise PsdbenchError(f"{info.name} is already listed in {_LIST}, with other content")
    _ENTRIES[info.name] = {
        "fingerprint": info.fingerprint,
        "recipe": _recipe(info.spec, info.seed, info.counts),
        "signature": _signature(
            lambda s, rows: Split(info, s)[rows.start : rows.stop], info.counts
        ),
    }
    a_line_per_array = re.sub(r"\s+(?=[-\d\]])", "", json.dumps(_ENTRIES, indent=2))
    with atomic(_LIST) as scratch:
        scratch.write_text(a_line_per_array + "\n")


def _recipe(spec: Mapping[str, Any], seed: int, counts: Mapping[str, int]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps([spec, seed, counts], sort_keys=True).encode())


def _signature(
    read: Callable[[str, range], Mapping[str, Array]], counts: Mapping[str, int]
) -> Signature:
    signature: Signature = {}
    for split, count in counts.items():
        for probe in range(_PROBES):
            index = probe * (count - 1) // (_PROBES - 1)
            for name, sample in read(split, range(index, index + 1)).items():
                signature.setdefault(name, []).append(_project(sample, probe))
    return signature


def _project(sample: Array, seed: int) -> float:
    """A sum with random signs. It changes by about as much as the sample's Euclidean distance."""
    values = sample.astype(float).ravel()
    signs = np.where(np.random.PCG64(seed).random_raw(len(values)) & 1, 1, -1)
    # A bright background's level would otherwise drown what is drawn on it.
    return float(f"{((values - values.mean()) * signs).sum() + values.mean():.3g}")


def _agree(found: Signature, canonical: Signature) -> bool:
    for name, wanted in canonical.items():
        if len(found.get(name, ())) != len(wanted):
            return False
        tolerance = _TOLERANCE * np.sqrt(np.mean(np.square(wanted)))
        agreeing = np.isclose(found[name], wanted, rtol=0, atol=tolerance).mean()
        if agreeing < (_LEAST_AGREEING_FLOW if name == "flow" else _LEAST_AGREEING):
            return False
    return True


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        freeze(argument)

"""Checking a dataset's content against its fingerprint."""

from concurrent.futures import ThreadPoolExecutor

from .dataset import SPLITS, Split, find
from .errors import PsdbenchError
from .files import StrPath
from .fingerprints import IMAGES, Fingerprint, summarise
from .progress import progress_bar
from .reference import CANONICAL
from .threads import blocks_of, default_workers, in_order

_BLOCK_BYTES, _CACHED_BYTES = 2**26, 2**20


def verify(name_or_path: StrPath, *, workdir: StrPath | None = None) -> str | None:
    """Read every sample. Returns the name of the canonical dataset that this is, if it is one."""
    info, workers = find(name_or_path, workdir), default_workers()
    fingerprint = Fingerprint(info.part_names, info.parents)
    bar = progress_bar(f"verifying {info.path.stem}", sum(info.counts.values()), "samples")
    with ThreadPoolExecutor(workers) as pool, bar:
        for name in SPLITS:
            split = Split(info, name)
            fingerprint.start_split(name, examples := split[0])
            size = sum(example.nbytes for example in examples.values())
            blocks = blocks_of(range(len(split)), _BLOCK_BYTES // size)
            jobs = (pool.submit(_summaries, split, b, _CACHED_BYTES // size) for b in blocks)
            for block, summaries in zip(blocks, in_order(jobs, 2 * workers), strict=True):
                for array, summary in summaries.items():
                    fingerprint.add(name, array, summary)
                bar.update(len(block))
    if str(fingerprint) != info.fingerprint:
        raise PsdbenchError(
            f"{info.path} has changed: its content has the fingerprint {fingerprint}, "
            f"not {info.fingerprint!r}"
        )
    return CANONICAL.get(info.fingerprint)


def _summaries(split: Split, indices: range, images_at_once: int) -> dict[str, bytes]:
    return {
        name: b"".join(
            summarise(name, split.read(name, block))
            for block in blocks_of(indices, images_at_once if name in IMAGES else len(indices))
        )
        for name in split.arrays
    }

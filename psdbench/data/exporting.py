"""Writing a dataset in the PSD authors' layout, for code that expects it."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from psdbench.errors import PsdbenchError
from psdbench.support.files import StrPath, atomic, locked
from psdbench.support.progress import progress_bar
from psdbench.support.threads import default_workers

from .dataset import SPLITS, Split, find


def export(
    name_or_path: StrPath, out: StrPath, n: int | None = None, *, workdir: StrPath | None = None
) -> Path:
    """Write the first pair of up to `n` samples of each split into a new folder."""
    info, out, workers = find(name_or_path, workdir), Path(out).resolve(), default_workers()
    counts = {split: min(count, n or count) for split, count in info.counts.items()}
    with locked(out):
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise PsdbenchError(f"{out} already exists; name a new folder")
        bar, first = progress_bar("exporting", sum(counts.values()), "pairs"), 0
        with atomic(out) as scratch, ThreadPoolExecutor(workers) as pool, bar:
            scratch.mkdir()
            for name in SPLITS:
                split, rows = Split(info, name, ["frames", "flow"]), range(counts[name])
                write = partial(_write, split, scratch, first)
                for _ in pool.map(write, rows, buffersize=4 * workers):
                    bar.update()
                (scratch / f"{name}.txt").write_text("".join(f"{first + i}\n" for i in rows))
                first += len(rows)
    return out


def _write(split: Split, folder: Path, first: int, index: int) -> None:
    sample, number = split[index], first + index
    for count, frame in enumerate(sample["frames"][:2], 1):
        Image.fromarray(frame).save(folder / f"{number}_im{count}.png", compress_level=1)
    flow = np.ascontiguousarray(np.moveaxis(sample["flow"][0], 2, 0))
    np.save(folder / f"{number}_f.npy", flow / np.float32(split.info.width))

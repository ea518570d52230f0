"""The files that `psdbench predict` writes for a user's images and clips."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from psdbench.errors import PsdbenchError
from psdbench.runs.loaded_run import Futures, Run
from psdbench.support.files import atomic, json_bytes, refuse_to_overwrite, write_json
from psdbench.support.flow_files import write_flo
from psdbench.support.images import is_still, read_image
from psdbench.support.progress import progress_bar

from .pictures import animation, colour_flow, mosaic, overlay, save_picture

_FUTURE_FILES = (".png", ".flo", ".flow.png")
CLIP_FILES = ("overlay.mp4", "labels.h5", "points.csv")
TREE = "tree.json"
_COLUMNS = 4


def predict(
    run: Run,
    sources: Sequence[Path],
    out: Path,
    futures: int = 0,
    move: tuple[int, float, float] | None = None,
    seed: int = 0,
    force: bool = False,
) -> list[Path]:
    """Write what is asked for each source, and the run's tree, into `out`. Returns the paths."""
    stills = {path: is_still(path) for path in sources}
    images = [path for path in stills if stills[path]]
    footage = [path for path in stills if not stills[path]]
    if footage and (futures or move):
        raise PsdbenchError(f"--futures and --move take single images, and {footage[0]} is none")
    segments = run.model.segments or not futures
    clips = {"futures": [f"future{number + 1}" for number in range(futures)]} if futures else {}
    if segments:
        run.check_segments()
    if futures:
        run.dynamics()
    if move:
        run.check_move(*move)
        clips["moved"] = ["moved"]
    endings = ["labels.png", "overlay.png"] if segments else []
    for clip, names in clips.items():
        endings += [*(name + suffix for name in names for suffix in _FUTURE_FILES), f"{clip}.gif"]
    written = output_paths({path: endings if stills[path] else CLIP_FILES for path in stills}, out)
    for path in chain(*written.values()):
        refuse_to_overwrite(path, force)
    tree, tree_path = {"parents": run.parents}, out / TREE
    # More images may join a folder, as long as its tree stays the one that their labels follow.
    if tree_path.exists() and tree_path.read_bytes() != json_bytes(tree):
        refuse_to_overwrite(tree_path, force)
    for path in images:
        read_image(path)  # Name a bad file before anything is written.
    if footage:
        from .own_clips import predict_clips  # Only now, because it needs the `video` extra.

        predict_clips(run, {path: written[path] for path in footage})
    with progress_bar("predicting", len(images), "images") as bar:
        for path in images:
            image, stem = read_image(path), f"{out / path.stem}."
            if segments:
                labels = run.segment(image)
                tinted = overlay(np.asarray(image), labels)
                save_picture(Image.fromarray(labels), Path(f"{stem}labels.png"))
                save_picture(Image.fromarray(tinted), Path(f"{stem}overlay.png"))
            for clip, names in clips.items():
                moved = move and clip == "moved" and run.move(image, *move)
                drawn = moved or run.futures(image, futures, seed)
                _write_futures(drawn, [stem + name for name in names])
                _write_animation(run, image, drawn, Path(f"{stem}{clip}.gif"))
            bar.update()
    write_json(tree_path, tree)
    return [*chain(*written.values()), tree_path]


def _write_futures(futures: Futures, stems: list[str]) -> None:
    for stem, flow, frame, colours in zip(stems, *futures, colour_flow(futures.flow), strict=True):
        save_picture(Image.fromarray(frame), Path(f"{stem}.png"))
        write_flo(Path(f"{stem}.flo"), flow)
        save_picture(Image.fromarray(colours), Path(f"{stem}.flow.png"))


def _write_animation(run: Run, image: Image.Image, futures: Futures, path: Path) -> None:
    steps = [*(run.partway(image, futures.flow, share / 3) for share in range(3)), futures.frames]
    sheets = [mosaic(frames, _COLUMNS) for frames in steps]
    with atomic(path) as scratch:
        scratch.write_bytes(animation(sheets, "GIF"))


def output_paths(endings: Mapping[Path, Sequence[str]], out: Path) -> dict[Path, list[Path]]:
    """Each source's files."""
    seen, outputs = dict[str, Path](), {}
    for source, own in endings.items():
        stem = source.resolve().name if source.is_dir() else source.stem
        outputs[source] = [out / f"{stem}.{ending}" for ending in own]
        for path in outputs[source]:
            # Some file systems ignore case.
            if (other := seen.setdefault(path.name.casefold(), source)) != source:
                raise PsdbenchError(f"{other} and {source} would both write {path.name}")
    return outputs

"""From footage to parts, joints, overlays and a report, in stages that are each done once."""

import inspect
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

import psdbench
from psdbench.data.dataset import DatasetInfo, Split, read_info
from psdbench.data.options import check_limits
from psdbench.errors import PsdbenchError
from psdbench.methods import devices
from psdbench.runs.loaded_run import load_run
from psdbench.runs.running import choose_settings, run
from psdbench.settings import Value
from psdbench.support import workdir as folders
from psdbench.support.files import (
    StrPath,
    as_paths,
    locked,
    read_json,
    refuse_to_overwrite,
    write_json,
)
from psdbench.support.progress import note

from .own_images import CLIP_FILES, TREE, output_paths, predict
from .page import write_report

_METHOD, _DATASET, _WORK = "linkage", "discovered", "work"
_REPORT, _SCORES, _REQUEST = "report.html", "scores.json", "request.json"
_FILE_OPTIONS = ("flow", "labels", "keypoints")


def discover(
    sources: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    parts: int | None = None,
    part_names: Sequence[str] = (),
    budget: str = "standard",
    settings: Mapping[str, Value] | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    **importing: Any,
) -> list[Path]:
    """Find the parts and joints of what moves in some clips. Returns the files, which are in `out`.

    Further options are those of `import_footage`, whose `parts` is `part_names` here. The same
    call again does whatever is left to do.
    """
    clips = list({path.resolve(): path for path in as_paths(sources)}.values())
    out, settings = Path(out), {**(settings or {}), **({} if parts is None else {"parts": parts})}
    _, changes = choose_settings(_METHOD, budget, settings, footage=True)
    check_limits(seed=seed)
    devices.candidates(device)
    importing["parts"] = part_names
    training: dict[str, Any] = {"budget": budget, "settings": changes, "seed": seed}
    per_clip = output_paths(dict.fromkeys(clips, CLIP_FILES), out)
    files = [path for paths in per_clip.values() for path in paths] + [out / TREE, out / _REPORT]
    with locked(work := out / _WORK):
        request = _describe(clips, importing, training, out)
        if force or not (info := _imported_for(request, work)):
            if not force and (work / _REQUEST).exists():
                raise PsdbenchError(
                    f"{out} was made from other footage or with other options; "
                    "choose another --out, or add --force to replace it"
                )
            for path in (replaced := [*files, out / _SCORES]):
                refuse_to_overwrite(path, force)
            info = _start(clips, importing, work, replaced)
            write_json(work / _REQUEST, request | {"fingerprint": info.fingerprint})
        result = run(_METHOD, _DATASET, device=device, workdir=work, **training)
        assert result.folder
        shutil.rmtree(folders.features_folder(work), ignore_errors=True)
        left = [clip for clip, paths in per_clip.items() if not all(map(Path.exists, paths))]
        predict(load_run(result.folder, device), left, out, force=True)
        write_report(out / _REPORT, _DATASET, workdir=work)
        if {"labels", "keypoints"} & set(Split(info, "test").arrays):
            write_json(out / _SCORES, result.scores)
            files.append(out / _SCORES)
    note(f"The run, for `psdbench predict` on other clips, is {result.folder}")
    return files


def _start(
    clips: list[Path], importing: dict[str, Any], work: Path, replaced: list[Path]
) -> DatasetInfo:
    """Import the footage and, only once that has worked, discard any earlier results."""
    data = psdbench.import_footage(
        clips, _DATASET, auto=True, force=True, workdir=work, **importing
    )
    for path in [work / _REQUEST, *replaced]:
        path.unlink(missing_ok=True)
    for folder in folders.run_paths(work):
        if folder.parts[-3:-1] == (_DATASET, _METHOD):
            shutil.rmtree(folder)
    return read_info(data)


def _imported_for(request: dict[str, Any], work: Path) -> DatasetInfo | None:
    with suppress(PsdbenchError, OSError):
        info = read_info(folders.dataset_path(_DATASET, work))
        if read_json(work / _REQUEST) == request | {"fingerprint": info.fingerprint}:
            return info
    return None


def _describe(
    clips: list[Path], importing: dict[str, Any], training: dict[str, Any], out: Path
) -> dict[str, Any]:
    """All that decides the results, as JSON. A file counts by its name, size and time."""

    def stamps(paths: list[Path]) -> Iterator[tuple[str, int, int]]:
        for path in map(Path.resolve, paths):
            for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
                is_ours = file != path and file.is_relative_to(out.resolve())
                if file.is_file() and not is_ours:
                    yield file.name, (status := file.stat()).st_size, status.st_mtime_ns

    call = inspect.signature(psdbench.import_footage).bind(clips, _DATASET, **importing)
    call.apply_defaults()
    given = dict(call.kwargs)
    read = [path for name in _FILE_OPTIONS for path in as_paths(given.pop(name) or ())]
    files = xxhash.xxh3_64_hexdigest(json.dumps(list(stamps(clips + read))).encode())
    return json.loads(json.dumps({"files": files, **given, **training}, default=str))

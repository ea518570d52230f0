"""What `psdbench list` prints."""

from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from tabulate import tabulate

from psdbench import registry
from psdbench.data.canonical import CANONICAL
from psdbench.data.dataset import read_info
from psdbench.errors import PsdbenchError
from psdbench.runs.records import RECORD, Record
from psdbench.settings import BUDGETS
from psdbench.support import workdir as folders
from psdbench.support.files import StrPath
from psdbench.support.text import printable


def list_everything(workdir: StrPath | None) -> str:
    datasets = dict.fromkeys(registry.names("dataset"), "not generated")
    datasets |= {path.stem: _describe_dataset(path) for path in folders.dataset_paths(workdir)}
    runs = {str(path): _describe_run(path, workdir) for path in folders.run_paths(workdir)}
    sections = {
        "Datasets": datasets,
        "Methods": dict.fromkeys(registry.names("method"), ""),
        "Runs": runs or {"none yet": ""},
    }
    lines = []
    for title, entries in sections.items():
        width = max(map(len, entries), default=0)
        rows = [printable(f"  {name:{width}}  {state}").rstrip() for name, state in entries.items()]
        lines.append("\n".join([title, *rows]))
    return "\n\n".join(lines)


def list_settings(method: str) -> str:
    from psdbench.methods.method import find_method  # Only now, because PyTorch is slow to import.

    kind = find_method(method)
    rows = [
        [
            entry.name,
            *(kind.budgets.get(budget, {}).get(entry.name, entry.default) for budget in BUDGETS),
            entry.metadata.get("help", "")
            + f"; on footage {kind.on_footage.get(entry.name)}" * (entry.name in kind.on_footage),
        ]
        for entry in fields(kind.settings_type)
    ]
    return tabulate(rows, ["setting", *BUDGETS, "meaning"], disable_numparse=True)


def _describe_dataset(path: Path) -> str:
    try:
        info = read_info(path)
    except PsdbenchError as error:
        return str(error)
    canonical = "canonical" if info.fingerprint in CANONICAL else "not canonical"
    size = f"{info.frames} frames of {info.width}×{info.height}"
    return f"{info.counts['train']:,} training samples, {size}, seed {info.seed}, {canonical}"


def _describe_run(folder: Path, workdir: StrPath | None) -> str:
    state = "finished" if any(folder.glob("scores-*.json")) else "unfinished"
    with suppress(PsdbenchError, OSError):
        if Record.read(folder / RECORD).data_was_replaced(workdir):
            return f"{state}, made on other data"
    return state

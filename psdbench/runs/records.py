"""What a run or a recorded file leaves behind, and our own published results."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, cast

from psdbench.data.canonical import CANONICAL
from psdbench.data.dataset import DatasetInfo, read_info
from psdbench.data.options import DEFAULT_FRAMES, check_limits
from psdbench.errors import PsdbenchError
from psdbench.scoring.schema import Scores, no_scores
from psdbench.settings import Value
from psdbench.support import workdir as folders
from psdbench.support.files import StrPath, locked, read_json, write_json

FORMAT_VERSION = 1
RECORD, LOG = "run.json", "log.csv"
PUBLISHED = Path(__file__).parent / "published"
RECORDED = "recorded"
"""The budget of a user's prediction file."""
INPUTS = {
    "frame": "frame",
    "next_frame": "next frame",
    "sequence": "sequence",
    "flow": "flow",
    "features": "features",
    "part_count": "number of parts",
    "present": "presence",
    "position": "true positions",
    "labels": "true masks",
    "parents": "true tree",
    "kinds": "kinds of part",
}
"""What a method can be given, and how tables say it."""


@dataclass(frozen=True)
class Record:
    """How a result came about. It is written before training, so that no seed goes unreported."""

    dataset: str
    fingerprint: str
    part_names: list[str]
    size: list[int]
    method: str
    seed: int
    budget: str
    settings: dict[str, Value] = field(default_factory=dict)
    """Those that the user changed."""
    all_settings: dict[str, Value] = field(default_factory=dict)
    remark: str = ""
    train_inputs: list[str] | None = None
    test_inputs: list[str] | None = None
    steps: int | None = None
    seconds: float | None = None
    """Spent on training and preparing the read-out."""
    device: str | None = None
    hardware: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    revision: str = "1"
    """Of a built-in method, or the hash of a user's source."""
    pretrained: list[str] = field(default_factory=list)
    true_flow: bool = False
    """Whether the method was handed the true flow in place of the dataset's estimate."""
    data_path: str = ""
    """Of a dataset that is not in the working folder."""
    spec: dict[str, Any] = field(default_factory=dict)
    """How footage was imported, so that new frames can be prepared alike."""
    data_name: str = ""
    """That which the data was generated under, whatever its file is called."""
    frames: int | None = None
    """In each sample of the data."""
    format_version: int = FORMAT_VERSION

    @classmethod
    def on(cls, info: DatasetInfo, workdir: StrPath | None, **details: Any) -> Record:
        check_limits(seed=details["seed"])
        path, usual = info.path, folders.data_folder(workdir) / f"{info.path.stem}.h5"
        return cls(
            path.stem,
            info.fingerprint,
            list(info.part_names),
            [info.height, info.width],
            data_path="" if path.resolve() == usual.resolve() else str(path.resolve()),
            spec=info.spec if info.is_footage else {},
            data_name=info.name,
            frames=info.frames,
            **details,
        )

    @classmethod
    def read(cls, path: Path) -> Record:
        content = read_json(path)
        try:
            if (version := content["format_version"]) > FORMAT_VERSION:
                raise PsdbenchError(f"{path} has format version {version}; upgrade psdbench")
            content = _upgraded(content)
            return cls(
                **{key.name: content[key.name] for key in fields(cls) if key.name in content}
            )
        except (KeyError, TypeError) as error:
            raise PsdbenchError(f"{path} is not the record of a run: {error!r}") from error

    def write(self, folder: Path) -> None:
        write_json(folder / RECORD, asdict(self))

    def folder(self, workdir: StrPath | None) -> Path:
        """The usual one, unless that holds a run on another file of the same name."""
        changes = [f"{name}={value}" for name, value in sorted(self.settings.items())]
        changes += ["true-flow"] * self.true_flow
        usual, apart = (
            folders.run_path(self.dataset, self.method, self.budget, variant, self.seed, workdir)
            for variant in (changes, [*changes, f"data={self.fingerprint[:8]}"])
        )
        with suppress(PsdbenchError, FileNotFoundError):
            found = Record.read(usual / RECORD)
            if found.fingerprint != self.fingerprint and found.data_path != self.data_path:
                return apart
        return apart if apart.exists() else usual

    @contextmanager
    def own_folder(self, workdir: StrPath | None) -> Iterator[Path]:
        """The folder, with other processes kept out."""
        while True:
            with locked(folder := self.folder(workdir)):
                if folder == self.folder(workdir):  # Else the process before us has taken it.
                    yield folder
                    return

    def data_was_replaced(self, workdir: StrPath | None) -> bool:
        path = self.data_path or folders.data_folder(workdir) / f"{self.dataset}.h5"
        with suppress(PsdbenchError, OSError):
            return read_info(Path(path)).fingerprint != self.fingerprint
        return False


def _upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """A stored record, with what earlier releases left out or worded otherwise."""
    remarks = {("comotion", "ours"): "psdbench", ("psd", ""): "our recipe"}
    if (
        content["budget"] != RECORDED
        and (key := (content["method"], content.get("remark"))) in remarks
    ):
        content["remark"] = remarks[key]
    if name := CANONICAL.get(content["fingerprint"]):
        longer = re.search(r"-t(\d+)$", name)
        content.setdefault("frames", int(longer[1]) if longer else DEFAULT_FRAMES)
    return content


@dataclass(frozen=True)
class Result:
    record: Record
    scores: Scores | None
    """None if the run failed or is unfinished."""
    published: bool = False
    folder: Path | None = None
    other_data: bool = False
    """Whether its dataset's file has been replaced since."""

    def as_json(self) -> dict[str, Any]:
        status = {"finished": self.scores is not None, "published": self.published}
        status["other_data"] = self.other_data
        return {**asdict(self.record), **status, **(self.scores or no_scores())}


def scores_path(folder: Path, split: str) -> Path:
    return folder / f"scores-{split}.json"


def predictions_path(folder: Path, split: str) -> Path:
    return folder / f"predictions-{split}.h5"


def read_result(folder: Path, split: str = "test") -> Result:
    path = scores_path(folder, split)
    scores = _read_scores(path) if path.exists() else None
    return Result(Record.read(folder / RECORD), scores, folder=folder)


def read_log(folder: Path) -> list[dict[str, float]]:
    with (folder / LOG).open(newline="") as file:
        try:
            return [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]
        except (TypeError, ValueError) as error:
            raise PsdbenchError(f"{folder / LOG} is damaged: {error}") from error


def local_results(workdir: StrPath | None = None, split: str = "test") -> list[Result]:
    """Every run that was scored on `split`, and every run that has no scores at all."""
    results = [
        read_result(folder, split)
        for folder in folders.run_paths(workdir)
        if (folder / RECORD).exists()
        and (scores_path(folder, split).exists() or not any(folder.glob("scores-*.json")))
    ]
    keys = [(run.record.dataset, run.record.data_path, run.record.fingerprint) for run in results]
    one_of_each = dict(zip(keys, results, strict=True))  # So that a file is opened once.
    replaced = {key: run.record.data_was_replaced(workdir) for key, run in one_of_each.items()}
    return [replace(run, other_data=replaced[key]) for key, run in zip(keys, results, strict=True)]


def published_results() -> list[Result]:
    paths = sorted(PUBLISHED.glob("*.json"))
    return [Result(Record.read(path), _read_scores(path), published=True) for path in paths]


def select(
    data: Sequence[str],
    split: str,
    published: bool,
    workdir: StrPath | None = None,
    methods: Sequence[str] = (),
) -> list[Result]:
    """The results for a table: those on any `data` and of any `methods` that are named."""
    ours = published_results() if published and split == "test" else []
    names = {name for name in data if not folders.is_path(name)}
    fingerprints = {read_info(Path(path)).fingerprint for path in set(data) - names}
    fingerprints |= {fingerprint for fingerprint, name in CANONICAL.items() if name in names}
    results = [
        result
        for result in ours + local_results(workdir, split)
        if not data or result.record.dataset in names or result.record.fingerprint in fingerprints
    ]
    found = sorted({result.record.method for result in results})
    for method in methods:
        if found and method not in found:
            raise PsdbenchError(
                f"there is no run of {method!r} to show, only of {', '.join(found)}"
            )
    return [result for result in results if not methods or result.record.method in methods]


def _read_scores(path: Path) -> Scores:
    content = read_json(path)
    try:
        content["mean_iou"]  # Every release stored this. Scores that came later may be missing.
        return cast(Scores, {key: content.get(key) for key in no_scores()})
    except (KeyError, TypeError) as error:
        raise PsdbenchError(f"{path} does not hold scores: it lacks {error}") from error

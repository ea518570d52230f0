"""A run from start to end: train, predict, score, each step skipped if it is already done."""

import platform
import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from psdbench import registry
from psdbench.data.dataset import Split
from psdbench.data.generation import find_or_generate
from psdbench.data.options import check_limits
from psdbench.data.truth import exact_flow
from psdbench.errors import PsdbenchError, unknown
from psdbench.methods import devices
from psdbench.methods.method import find_method
from psdbench.scoring.scorer import score
from psdbench.settings import BUDGETS, Settings, Value, make_settings
from psdbench.support.files import StrPath, write_json
from psdbench.support.progress import note

from .inference import predict_split
from .models import MODEL, Data, build_model, load_model
from .records import RECORD, Record, Result, predictions_path, read_result, scores_path
from .rehearsal import choose_device
from .revisions import is_built_in, revision_of
from .training import checkpoints, randomness
from .training.trainer import CHECKPOINT, Trainer


@registry.current_folder_importable()
def run(
    method: str,
    data: StrPath = "shapes",
    *,
    seed: int = 0,
    budget: str = "standard",
    settings: Mapping[str, Value] | None = None,
    true_flow: bool = False,
    device: str = "auto",
    split: str = "test",
    force: bool = False,
    workdir: StrPath | None = None,
) -> Result:
    """Train a method and score it on `split`. An unfinished run resumes; a finished one is read.

    `true_flow` hands the method the true flow where the dataset's is an estimate.
    `force` discards what is in the run's folder and starts again.
    """
    devices.candidates(device)
    record, given = describe(method, data, seed, budget, settings or {}, true_flow, split, workdir)
    with record.own_folder(workdir) as folder:
        if not force:
            _check_belongs(folder, record)
        if not force and scores_path(folder, split).exists():
            note(f"{folder} is already finished")
            return read_result(folder, split)
        target = choose_device(device, record, given)
        _claim(folder, record, force)
        if not (folder / MODEL).exists():
            _train(folder, record, given, target)
        (folder / CHECKPOINT).unlink(missing_ok=True)
        predictions = predictions_path(folder, split)
        predict_split(load_model(folder, target), given, split, target, predictions)
        write_json(scores_path(folder, split), score(predictions, given.info.path, split))
        return read_result(folder, split)


def prepare(
    method: str, data: StrPath, *, force: bool, split: str, workdir: StrPath | None, **run: Any
) -> Result:
    """Set up a run's folder for another machine to train in. The scores are there if it has."""
    record, _ = describe(method, data, split=split, workdir=workdir, **run)
    with record.own_folder(workdir) as folder:
        if not force:
            _check_belongs(folder, record)
        _claim(folder, record, force)
        return read_result(folder, split)


def describe(
    method: str,
    data: StrPath,
    seed: int,
    budget: str,
    settings: Mapping[str, Value],
    true_flow: bool,
    split: str,
    workdir: StrPath | None,
) -> tuple[Record, Data]:
    choose_settings(method, budget, settings)  # Name a mistake before any data is generated.
    check_limits(seed=seed)
    if split not in ("val", "test"):
        raise unknown("split", split, ["val", "test"])
    info, kind = find_or_generate(data, workdir), find_method(method)
    if true_flow and not (exact := exact_flow(Split(info, "train"))):
        raise PsdbenchError(
            f"{info.path} has only estimated flow; a generated file gains the true one with --force"
        )
    true_flow = true_flow and exact != "flow"  # Exact flow needs no mark.
    chosen, changes = choose_settings(method, budget, settings, info.is_footage)
    inputs = kind.inputs(chosen)
    record = Record.on(
        info,
        workdir,
        method=method,
        seed=seed,
        budget=budget,
        settings=changes,
        all_settings=asdict(chosen),
        remark=kind.remark,
        train_inputs=list(inputs.train),
        test_inputs=list(inputs.test),
        steps=chosen.steps,
        revision=revision_of(kind),
        pretrained=list(inputs.pretrained),
        true_flow=true_flow,
    )
    return record, Data(info, true_flow, workdir)


def choose_settings(
    method: str, budget: str, overrides: Mapping[str, Value], footage: bool = False
) -> tuple[Settings, dict[str, Value]]:
    """A run's settings, and those among them that differ from its budget's."""
    kind = find_method(method)
    if budget not in BUDGETS:
        raise unknown("budget", budget, BUDGETS)
    base = {**(kind.on_footage if footage else {}), **kind.budgets.get(budget, {})}
    usual = asdict(make_settings(kind.settings_type, base))
    chosen = make_settings(kind.settings_type, {**base, **overrides})
    return chosen, {name: value for name, value in asdict(chosen).items() if value != usual[name]}


def _check_belongs(folder: Path, record: Record) -> None:
    """Make sure that whatever is in the folder belongs to this very run."""
    if not _holds_work(folder):
        return
    if not (folder / RECORD).exists():
        raise PsdbenchError(f"{folder} has no {RECORD}; add --force to replace it")
    found = Record.read(folder / RECORD)
    revisions = [record.revision]
    if is_built_in(kind := find_method(record.method)) and not (folder / MODEL).exists():
        revisions += map(str, kind.trains_as)
    for what, differs in (
        ("on other data", found.fingerprint != record.fingerprint),
        (f"by other code than today's {record.method}", found.revision not in revisions),
        ("with other settings", not found.all_settings.items() <= record.all_settings.items()),
    ):
        if differs:
            raise PsdbenchError(f"{folder} was made {what}; move it, or add --force to replace it")


def _claim(folder: Path, record: Record, force: bool) -> None:
    if force and folder.exists():
        # Moved first, so that a kill cannot leave half of the old run under the new one's name.
        discarded = folder.with_name(f".{folder.name}.discarded")
        shutil.rmtree(discarded, ignore_errors=True)
        shutil.rmtree(folder.rename(discarded))
    if not _holds_work(folder):
        record.write(folder)


def _holds_work(folder: Path) -> bool:
    """False for a run that failed before its first checkpoint: mended code may take its place."""
    return any(path.name != RECORD for path in folder.glob("[!.]*"))


def _train(folder: Path, record: Record, data: Data, device: torch.device) -> None:
    with randomness.seeded(record.seed, device):
        model = build_model(record, device)
        with randomness.seeded(0, device):  # Whether features were cached must change no draw.
            loader = data.loader(model, "train", model.inputs(model.settings).train, device)
        trainer = Trainer(model, loader, record.seed, device, folder)
        trainer.train(f"{record.method} on {record.dataset}, seed {record.seed}")
    versions = {name: version(name) for name in ("psdbench", "torch", "numpy")}
    replace(
        record,
        seconds=round(trainer.seconds, 1),
        device=device.type,
        hardware=devices.describe(device),
        versions=versions | {"python": platform.python_version()},
    ).write(folder)
    checkpoints.save(folder / MODEL, {"model": model.state_dict()})

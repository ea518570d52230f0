"""The training loop and what it leaves in a run's folder."""

import json
import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import psdbench
from psdbench import PsdbenchError
from psdbench.baselines.comotion.model import Comotion
from psdbench.baselines.nri import NRI, NRISettings
from psdbench.methods import devices
from psdbench.methods.batches import Loader
from psdbench.runs import records
from psdbench.runs.training import trainer
from psdbench.runs.training.optimiser import Optimiser, orthogonalise

TINY = {"steps": 8, "width": 8, "batch_size": 4}


def train(method, data, workdir, **changes):
    result = psdbench.run(method, data, settings=TINY | changes, device="cpu", workdir=workdir)
    return result.record.folder(workdir)


def same_weights(*folders):
    first, second = (load_file(folder / "model.safetensors") for folder in folders)
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("method", ["psd", "comotion"])
def test_a_run_killed_twice_ends_as_an_unbroken_one(shapes, spawn, workdir, method):
    changes = [f"--set={name}={value}" for name, value in (TINY | {"steps": 200}).items()]
    command = ("run", method, "--data", shapes, "--device", "cpu", *changes)
    for step in (40, 120):  # For PSD, one in each stage.
        process = spawn(
            *command, setup="import psdbench.runs.training.trainer as t; t.CHECKPOINT_SECONDS = 0"
        )
        while not any(
            records.read_log(p.parent)[-1]["step"] >= step for p in workdir.rglob("log.csv")
        ):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
        process.wait()
    (checkpoint,) = workdir.rglob(trainer.CHECKPOINT)
    assert 100 <= load_file(checkpoint)["clock:step"] < 200
    resumed, unbroken = (train(method, shapes, place, steps=200) for place in (".", "unbroken"))
    assert same_weights(resumed, unbroken)
    losses = [[row["loss"] for row in records.read_log(run)] for run in (resumed, unbroken)]
    assert losses[0] == losses[1]
    assert len(losses[0]) == 10


def test_an_undeclared_input_is_withheld(shapes, monkeypatch):
    monkeypatch.setattr(Comotion, "predict", lambda self, batch: batch["flow"])
    with pytest.raises(PsdbenchError, match="'flow', which it does not declare"):
        train("comotion", shapes, ".")


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(shapes, workdir, monkeypatch, cli):
    sound = Comotion.loss

    def loss(self, batch, progress):
        return {"loss": sound(self, batch, progress)["loss"] * (1 if progress < 0.5 else np.nan)}

    monkeypatch.setattr(Comotion, "loss", loss)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(PsdbenchError, match="NaN or infinite by step 60; the last good checkpoint"):
        train("comotion", shapes, ".", steps=100)
    (checkpoint,) = workdir.rglob(trainer.CHECKPOINT)
    saved = load_file(checkpoint)
    assert saved["clock:step"] == 40
    assert all(tensor.isfinite().all() for tensor in saved.values())
    assert "seed 0 failed or has not finished" in cli("score", "--table")


@pytest.mark.parametrize("method", ["psd", "comotion"])
def test_a_wild_learning_rate_gets_one_line(shapes, refused, method):
    changes = ("--set", "lr=1e30", "--set", "steps=200", "--set", "width=8")
    assert "NaN or infinite" in refused("run", method, "--data", shapes, *changes)


def test_a_finished_run_is_skipped_but_never_reused_on_other_data(workdir, cli):
    psdbench.generate("shapes", 10, size=32)
    model = train("comotion", "shapes", ".") / "model.safetensors"
    stamp = model.stat().st_mtime_ns
    train("comotion", "shapes", ".")
    psdbench.generate("shapes", 10, size=32, seed=1, force=True)
    with pytest.raises(PsdbenchError, match="made on other data"):
        train("comotion", "shapes", ".")
    assert model.stat().st_mtime_ns == stamp
    assert "made on other data" in cli("score", "--table")
    assert "finished, made on other data" in cli("list")
    result = psdbench.run("comotion", settings=TINY, force=True)
    assert result.record.fingerprint == psdbench.load("shapes").info.fingerprint
    assert "other data" not in cli("score", "--table") + cli("list")


def test_a_run_of_another_revision_is_not_reused(shapes, monkeypatch):
    train("comotion", shapes, ".")
    monkeypatch.setattr(Comotion, "revision", Comotion.revision + 1)
    with pytest.raises(PsdbenchError, match="other code than today's comotion; move it, or add"):
        train("comotion", shapes, ".")


def test_a_run_made_with_other_defaults_is_not_reused(shapes):
    path = train("comotion", shapes, ".") / "run.json"
    record = json.loads(path.read_text())
    record["all_settings"]["lr"] *= 2
    path.write_text(json.dumps(record))
    with pytest.raises(PsdbenchError, match="with other settings"):
        train("comotion", shapes, ".")


def test_tuning_on_val_never_scores_test(shapes, cli, refused, workdir):
    cli("run", "comotion", "--data", shapes, "--set", "steps=2", "--split", "val")
    assert not list(workdir.rglob("*test*"))
    assert "val split" in cli("score", "--table", "--split", "val")
    assert "no runs to show" in refused("score", "--table")


@pytest.mark.parametrize("size", [16, 50])
@pytest.mark.parametrize("method", ["psd", "comotion", "supervised"])
def test_one_sample_of_an_awkward_size_trains(method, size):
    data = psdbench.generate("digits", 1, size=size, frames=3)
    assert (train(method, data, ".") / "scores-test.json").exists()


def test_batches_that_were_read_ahead_are_the_right_ones(shapes):
    split, inputs = psdbench.load(shapes), ["frame", "next_frame", "sequence", "flow"]
    loader, whole = Loader(split.info, "train", inputs, torch.device("cpu")), split[:]
    batches = [dict(batch) for batch in loader.in_order(48)]
    frames = whole["frames"]
    for name, expected in zip(
        inputs, (frames[:, 0], frames[:, 1], frames, whole["flow"][:, 0]), strict=True
    ):
        np.testing.assert_array_equal(torch.cat([batch[name] for batch in batches]), expected)


def test_each_epoch_holds_every_sample_once(shapes):
    split = psdbench.load(shapes)
    loader = Loader(split.info, "train", ["position"], torch.device("cpu"))
    drawn = torch.cat([loader.shuffled(16, 0, step)["position"] for step in range(25)])
    first, second = drawn[:, 0, 0, 0].view(2, 200).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == sorted(split[:]["position"][:, 0, 0, 0])


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (40, 10), (10, 40)])
def test_muon_keeps_a_gradients_singular_vectors_and_levels_its_values(shape):
    gradient = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    inner = left.T @ orthogonalise(gradient).flatten(1).float() @ right.T
    assert ((inner.diagonal() > 0.6) & (inner.diagonal() < 1.25)).all()
    assert (inner - inner.diagonal().diag()).abs().max() < 0.1


def test_the_momentum_of_a_dead_unit_ends_at_zero_and_not_at_a_subnormal_number():
    method = NRI(NRISettings(), (0, 0))
    optimiser, weight = Optimiser(method), next(method.hidden_layers()[0].parameters())
    largest = []
    for step in range(1, 1200):
        weight.grad = torch.full_like(weight, step == 1)
        optimiser.step(step)
        momenta = [value for name, value in optimiser.state().items() if "momentum" in name]
        largest.append(max(float(momentum.max()) for momentum in momenta))
    assert largest[100] > 0
    assert largest[-1] == 0


@pytest.mark.parametrize("method", ["psd", "comotion"])
def test_a_processor_without_bfloat16_trains_in_float32(shapes, monkeypatch, method):
    older = {**torch.cpu.get_capabilities(), "avx512_bf16": False, "amx_bf16": False}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: older)
    devices.fast_dtype.cache_clear()
    kinds = set()
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, _, output: (
            kinds.add(output.dtype) if isinstance(module, torch.nn.Conv2d) else None
        )
    )
    try:
        train(method, shapes, ".")
    finally:
        hook.remove()
        devices.fast_dtype.cache_clear()
    assert kinds == {torch.float32}


@pytest.mark.parametrize("device", ["cuda", "mps"])
@pytest.mark.parametrize("method", ["psd", "comotion"])
def test_training_on_an_accelerator(shapes, method, device):
    if not torch.get_device_module(device).device_count():
        pytest.skip(f"no {device} device")
    result = psdbench.run(method, shapes, settings=TINY | {"steps": 200}, device=device)
    assert result.record.device == device
    assert result.scores["mean_iou"] > 0.1

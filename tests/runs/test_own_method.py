"""A user's class, straight from the docs."""

import json
import os
import random
import re
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from every_method import TINY
from safetensors.torch import load_file

import psdbench
from psdbench import PsdbenchError
from psdbench.runs.training import trainer
from psdbench.support.memory import reuse_freed_memory

PAGE = Path(__file__).parents[2] / "docs/your-method.md"


@pytest.fixture
def module(workdir):
    code, *_ = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)
    assert len(code.splitlines()) < 40
    (workdir / "mine.py").write_text(code)
    return workdir / "mine.py"


def test_the_class_in_the_docs_gets_a_row(module, shapes, spawn, cli):
    assert spawn("run", "mine:MyMethod", "--data", shapes, "--set", "width=8").wait() == 0
    (row,) = json.loads(cli("score", "--table", "--format=json"))
    assert (row["method"], row["train_inputs"]) == ("mine:MyMethod", ["frame", "flow"])
    assert row["mean_iou"] > 0.1


def test_a_fault_in_a_users_code_is_shown_and_the_sweep_goes_on(module, shapes, spawn):
    module.write_text(module.read_text().replace("(across + down > 0)", "(1 / 0)"))
    process = spawn("run", "mine:MyMethod", "no-tree", "--data", shapes)
    table, errors = process.communicate()
    assert "no-tree" in table
    assert 'mine.py", line' in errors
    assert "1 of 2 runs failed" in errors
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent:X", "No module named 'absent'"),
        ("json:X", "no attribute"),
        ("json:dumps", "not a subclass"),
    ],
)
def test_a_wrong_name_is_refused(refused, name, cause):
    assert cause in refused("run", name)


@pytest.fixture
def define(workdir, monkeypatch):
    """Writes a method with the given body, and returns its name as a new process would load it."""

    def write(body, top=""):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        (workdir / "own.py").write_text(f"{BASE}\n{top}\nclass Own(Base):\n    pass\n{body}")
        forget()
        return "own:Own"

    def forget():
        for name in ("own", "helper"):
            sys.modules.pop(name, None)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    forget()


BASE = """
import random, numpy as np, torch, psdbench
from psdbench import Prediction

class Base(psdbench.Method):
    def __init__(self, settings, size):
        super().__init__(settings, size)
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def loss(self, batch, progress):
        return {"loss": (self.weight - np.random.normal() - random.gauss(0, 1)).square()}

    def masks(self, batch):
        frame = batch["frame"].movedim(3, 1)
        return (frame == frame.amax(1, keepdim=True)) & (frame.amin(1, keepdim=True) < 128)

    def predict(self, batch):
        return self.masks(batch).any(1).long()
"""
BRIEF = {"steps": 3}


def weights(result, workdir="."):
    return load_file(result.record.folder(workdir) / "model.safetensors")


@pytest.mark.parametrize("edited", ["own.py", "helper.py"])
def test_runs_of_edited_code_are_neither_averaged_nor_reused(define, shapes, workdir, cli, edited):
    (workdir / "helper.py").write_text("RATE = 1")
    name = define("", top="from helper import RATE")
    psdbench.run(name, shapes, settings=BRIEF)
    (workdir / "helper.py").write_text(f"RATE = {1 + (edited == 'helper.py')}")
    define("x = 1" * (edited == "own.py"), top="from helper import RATE")
    psdbench.run(name, shapes, seed=1, settings=BRIEF)
    table = cli("score", "--table")
    assert "±" not in table
    assert len(set(re.findall(r"own:Own \(code (\w+)", table))) == 2
    with pytest.raises(PsdbenchError, match=r"other code than today's own:Own; .* --force"):
        psdbench.run(name, shapes, settings=BRIEF)
    psdbench.run(name, shapes, settings=BRIEF, force=True)
    assert "±" in cli("score", "--table")


def test_a_comment_is_no_edit(define, shapes):
    first, second = (psdbench.run(define(x), shapes, settings=BRIEF) for x in ("", "# Why."))
    assert first == second


def test_the_seed_decides_every_generator_also_after_resuming(define, shapes, monkeypatch):
    name, options = define(""), {"settings": {"steps": 45}}
    unbroken, other = (psdbench.run(name, shapes, seed=k, **options) for k in (0, 1))
    save = trainer.Trainer._save

    def save_and_stop(self):
        save(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
        patch.setattr(trainer.Trainer, "_save", save_and_stop)
        psdbench.run(name, shapes, workdir="resumed", **options)
    np.random.seed(5), random.seed(5)
    resumed = psdbench.run(name, shapes, workdir="resumed", **options)
    assert weights(resumed, "resumed") == weights(unbroken) != weights(other)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("def predict(self, b): return {'labels': 1}", "type dict with the keys ['labels']"),
        ("def predict(self, b): return self.masks(b)", "as psdbench.Prediction(masks=…)"),
        ("def predict(self, b): return super().predict(b).numpy()", "type ndarray"),
        ("def predict(self, b): return super().predict(b)[:, ::2]", "shape (2, 32, 32), not"),
        ("def predict(self, b): return Prediction(masks=super().predict(b))", "(2, S, 32, 32)"),
        ("def predict(self, b): pass", "type NoneType"),
        ("def loss(self, b, progress): return self.weight", 'a dict with the key "loss"'),
        ("def loss(self, b, progress): return {'loss': self.weight, 'x': 1.0}", "'x' is a value"),
        ("def tree(self): return {0: -1}", "each slot's parent"),
        ("train_inputs = ('features',)", "define frozen_features"),
    ],
)
def test_a_wrong_answer_is_named_before_training(define, shapes, workdir, body, cause):
    with pytest.raises(PsdbenchError, match=re.escape(cause)):
        psdbench.run(define(body), shapes, settings={"steps": 10**8})
    assert not list(workdir.rglob("run.json"))


def test_a_label_that_would_wrap_round_is_refused(define, shapes):
    with pytest.raises(PsdbenchError, match="gave the label 257"):
        psdbench.run(
            define("def predict(s, b): return 257 * super().predict(b)"), shapes, settings=BRIEF
        )


def test_a_method_may_give_masks_and_a_tree_for_each_image(define, shapes):
    name = define("""
        matching = "image"
        def predict(self, batch):
            masks = self.masks(batch)
            return Prediction(masks=masks.float(), parents=torch.full(masks.shape[:2], -1))
    """)
    result, sample = psdbench.run(name, shapes, settings=BRIEF), psdbench.load(shapes, "test")[0]
    assert result.scores["mean_iou"] > 0.8
    assert 0.3 < result.scores["tree_accuracy"] < 0.9  # Only the circle is a root.
    labels = psdbench.load_run(result.record.folder(".")).segment(sample["frames"][0])
    assert ((labels > 0) == (sample["labels"][0] > 0)).mean() > 0.97


FROZEN = """
    train_inputs = test_inputs = ("features",)
    pretrained_weights = ("someone/encoder",)

    def __init__(self, settings, size):
        super().__init__(settings, size)
        self.encoder = psdbench.Frozen(torch.nn.BatchNorm1d(32))

    def frozen_features(self, frame):
        assert not self.encoder.network.training
        SEEN.append(len(frame))
        return self.encoder(frame.amin(3).float()) * {}

    def loss(self, batch, progress):
        return {{"loss": (self.weight - batch["features"].mean()).square()}}

    def predict(self, batch):
        return (batch["features"] < 128).long()
"""


def test_frozen_features_are_computed_once_and_their_weights_never_stored(define, shapes, cli):
    name = define(FROZEN.format(1), top="SEEN = []")
    result = psdbench.run(name, shapes, settings=BRIEF)
    assert list(weights(result)) == ["model:weight"]
    assert "pretrained someone/encoder" in cli("score", "--table")
    assert sum(size for size in sys.modules["own"].SEEN if size > 1) == 200 + 20
    assert psdbench.run(name, shapes, seed=1, settings=BRIEF).scores == result.scores
    assert sum(size for size in sys.modules["own"].SEEN if size > 1) == 200 + 20
    frame = psdbench.load(shapes, "test")[0]["frames"][0]
    labels = psdbench.load_run(result.record.folder(".")).segment(frame)
    np.testing.assert_array_equal(labels, frame.min(2) <= 128)
    # Other features of the same weights are not taken from the cache.
    changed = psdbench.run(
        define(FROZEN.format(0.1), top="SEEN = []"), shapes, seed=2, settings=BRIEF
    )
    assert changed.scores["mean_iou"] < result.scores["mean_iou"] / 2


def test_a_method_may_train_on_some_samples_and_their_features_alone(define, shapes):
    name = define(
        FROZEN.format(1)
        + """
    train_inputs = ("features", "frame")

    def training_samples(self):
        return 7

    def calibrate(self, batches):
        for batch in (next(batches) for _ in range(7)):
            assert torch.allclose(batch["features"], batch["frame"].amin(3).float(), rtol=1e-3)
            FRAMES.update(frame.numpy().tobytes() for frame in batch["frame"])
""",
        top="SEEN, FRAMES = [], set()",
    )
    psdbench.run(name, shapes, settings=BRIEF)
    assert sum(size for size in sys.modules["own"].SEEN if size > 1) == 7 + 20
    expected = psdbench.load(shapes)[:]["frames"][::29, 0]
    assert {frame.tobytes() for frame in expected} == sys.modules["own"].FRAMES


def test_frozen_weights_must_be_declared(define, shapes, refused):
    name = define(FROZEN.format(1) + "    pretrained_weights = ()")
    assert "must declare pretrained_weights" in refused("run", name, "--data", shapes)


def test_a_module_that_python_hides_is_named(workdir, refused):
    (workdir / "json.py").write_text(BASE)
    assert "hides your json.py; rename yours" in refused("run", "json:Base")


def test_library_calls_leave_the_process_as_it_was(define, shapes, monkeypatch):
    def state():
        flags = torch.backends.cudnn.benchmark, torch.get_num_threads(), torch.is_grad_enabled()
        generators = torch.get_rng_state().tolist(), str(np.random.get_state()), random.getstate()
        return flags, generators, list(sys.path), dict(os.environ)

    name, image = define(""), psdbench.load(shapes)[0]["frames"][0]
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    reuse_freed_memory.cache_clear()
    before = state()
    psdbench.run(name, shapes, settings=BRIEF)
    for method in ("psd", "nem"):
        settings = TINY[method] | ({"frames": 1} if method == "nem" else {})
        run = psdbench.load_run(psdbench.run(method, shapes, settings=settings).record.folder("."))
        run.segment(image)
        if method == "psd":
            run.futures(image, 2)
    assert state() == before
    assert not reuse_freed_memory.cache_info().currsize

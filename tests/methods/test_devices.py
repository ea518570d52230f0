"""Choosing a device, and every method on a pretend one."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pretend_cuda
import pytest
import torch
from every_method import METHODS, TINY, frame_size

import psdbench
from psdbench.baselines.comotion.model import Comotion
from psdbench.methods import devices
from psdbench.methods.synthesis import splat


@pytest.fixture(scope="module")
def on_pretend_cuda():
    with ProcessPoolExecutor(1, get_context("spawn"), pretend_cuda.install) as pool:
        yield lambda *call: pool.submit(*call).result()


def mistakes_that_pass():
    remote, passed = torch.ones(3, device="cuda"), []
    for number, mistake in enumerate(
        (
            lambda: remote * torch.ones(3),
            lambda: torch.ones(3)[remote.long()],
            lambda: torch.zeros(()).add_(remote.sum()),
            remote.numpy,
        )
    ):
        try:
            mistake()
            passed.append(number)
        except RuntimeError, TypeError:
            pass
    pretend_cuda.waits.clear()
    remote[remote > 0].sum().item()
    return passed, pretend_cuda.waits.total()


def test_the_pretend_device_is_as_strict_as_a_real_one(on_pretend_cuda):
    assert on_pretend_cuda(mistakes_that_pass) == ([], 2)


def use_from_start_to_end(method, workdir):
    """The device of the run, and the waits for it in one more step of each stage."""
    from psdbench.runs.models import Data

    data = psdbench.generate("shapes", 20, size=frame_size(method), workdir=workdir)
    record = psdbench.run(
        method, data, settings=TINY[method], device="cuda", workdir=workdir
    ).record
    run, split = psdbench.load_run(record.folder(workdir), "cuda"), psdbench.load(data)
    if isinstance(run.model, psdbench.DynamicMethod) and run.parents:
        run.move(split[0]["frames"][0], 0, 3.0, 1.0)
    loader = Data(split.info, False, workdir).loader(
        run.model, "train", record.train_inputs, pretend_cuda.GPU
    )
    batch = dict(loader.shuffled(2, 0, 0))
    for _ in range(2):  # The first time, a method may read what it then remembers.
        pretend_cuda.waits.clear()
        for progress in (0.1, 0.9) if record.steps else ():
            run.model.train().loss(batch, progress)
    return record.device, dict(pretend_cuda.waits)


@pytest.mark.parametrize("method", METHODS)
def test_a_method_runs_on_cuda_and_its_steps_never_wait(on_pretend_cuda, method, workdir):
    assert on_pretend_cuda(use_from_start_to_end, method, workdir) == ("cuda", {})


@pytest.fixture
def listed_gpu(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_a_gpu_that_pytorch_cannot_use_is_passed_over(listed_gpu, shapes, capsys):
    record = psdbench.run("comotion", shapes, settings=TINY["comotion"]).record
    assert record.device == "cpu"
    assert psdbench.load_run(record.folder(".")).parents
    assert capsys.readouterr().err.count("Not using cuda") == 2


def test_such_a_gpu_is_refused_if_it_is_asked_for(listed_gpu, shapes, refused):
    assert "PyTorch cannot use cuda" in refused(
        "run", "comotion", "--data", shapes, "--device=cuda"
    )


def run_with_an_operation_missing_late_in_training(workdir):
    sound = Comotion.loss

    def loss(self, batch, progress):
        if progress > 0.7 and batch["frame"].is_cuda:
            raise NotImplementedError("aten::gather is not implemented for complex numbers")
        return sound(self, batch, progress)

    data, found = psdbench.generate("shapes", 20, size=32, workdir=workdir), []
    for seed, Comotion.loss in enumerate((loss, sound)):
        options = {"seed": seed, "settings": TINY["comotion"], "workdir": workdir}
        found.append(psdbench.run("comotion", data, **options).record.device)
    return found


def test_auto_takes_only_a_device_on_which_the_method_works(on_pretend_cuda, workdir):
    found = on_pretend_cuda(run_with_an_operation_missing_late_in_training, workdir)
    assert found == ["cpu", "cuda"]


def test_a_buffer_is_read_again_when_it_has_changed():
    flags = torch.tensor([True, False, True])
    assert devices.true_places(flags) is devices.true_places(flags)
    flags[0] = False
    assert devices.true_places(flags).tolist() == [2]


def splat_on_both():
    image, flow = torch.rand(2, 3, 6, 8), 2 * torch.randn(2, 2, 6, 8) * (torch.rand(6, 8) < 0.5)
    pairs = zip(splat(image, flow), splat(image.to("cuda"), flow.to("cuda")), strict=True)
    return max(float((here - there.cpu()).abs().max()) for here, there in pairs)


def test_splatting_gives_the_same_on_both(on_pretend_cuda):
    assert on_pretend_cuda(splat_on_both) < 1e-5

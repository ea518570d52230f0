"""Sweeps on a real Slurm: run `scripts/one-node-slurm pytest tests/runs/test_slurm.py`."""

import json
import os
import subprocess
import time

import pytest

needs_slurm = pytest.mark.skipif(
    not os.environ.get("PSDBENCH_TEST_SLURM"), reason="scripts/one-node-slurm is not running"
)


def scores(cli, workdir):
    rows = json.loads(cli("score", "--table", "--format=json", "--workdir", workdir))
    return [(r["method"], r["seed"], r["iou"], r["psnr"], r["tree_accuracy"]) for r in rows]


@needs_slurm
def test_a_sweep_with_a_requeued_job_scores_as_a_local_one(
    shapes, cli, spawn, workdir, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # Jobs are processes of their own, and these end long before a checkpoint is usually due.
    hook = "import sys\nif 'submitit.core._submit' in sys.orig_argv:\n"
    hook += "    import psdbench.runs.training.trainer as t; t.CHECKPOINT_SECONDS = 0"
    (workdir / "sitecustomize.py").write_text(hook)
    monkeypatch.setenv("PYTHONPATH", str(workdir))
    sweep = ["run", "psd", "comotion", "--data", shapes, "--seed", 0, "--seed", 1, "--device=cpu"]
    sweep += ["--set=steps=300", "--set=width=8", "--set=batch_size=4"]

    process = spawn(*sweep, "--workdir", "cluster", "--slurm", "--cpus", 1, "--force")
    while not list(workdir.glob("cluster/runs/*/psd/*seed0/checkpoint.safetensors")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    (log,) = workdir.glob("cluster/slurm/*_0_0_log.err")
    job = log.name.removesuffix("_0_log.err")
    subprocess.run(["scontrol", "requeue", job], check=True)
    local = spawn(*sweep, "--workdir", "local")
    assert process.wait() == local.wait() == 0

    assert "Resuming" in log.read_text()
    assert len(scores(cli, "cluster")) == 4
    assert scores(cli, "cluster") == scores(cli, "local")
    submitted = len(list(workdir.glob("cluster/slurm/*.sh")))
    cli(*sweep, "--workdir", "cluster", "--slurm")
    assert len(list(workdir.glob("cluster/slurm/*.sh"))) == submitted


@needs_slurm
def test_a_failed_job_and_a_refused_one_are_named(shapes, spawn, refused):
    process = spawn("run", "psd-paper", "no-tree", "--data", shapes, "--slurm", "--cpus", 1)
    table, errors = process.communicate()
    assert process.returncode == 1
    assert "no-tree" in table
    assert "needs 128×128 frames" in errors
    assert "Slurm refused" in refused(
        "run", "colour", "--data", shapes, "--slurm", "--partition=no"
    )


def test_resources_need_slurm(refused):
    assert "gpus needs --slurm" in refused("run", "psd", "--gpus", 1)

"""Scratch files, threads and compiled kernels."""

import errno
import os
import runpy

import pytest
from numba.core import caching

from psdbench import PsdbenchError
from psdbench.support.files import atomic, locked, scratch_path
from psdbench.support.threads import default_workers


def test_a_killed_attempts_folder_is_cleared(workdir):
    (scratch_path(out := workdir / "out") / "half").mkdir(parents=True)
    with atomic(out) as scratch:
        (scratch / "whole").mkdir(parents=True)
    assert sorted(workdir.rglob("*")) == [out, out / "whole"]


@pytest.mark.parametrize("guard", [atomic, locked])
def test_a_folder_that_cannot_be_made_is_named(workdir, guard):
    (workdir / "file").touch()
    with pytest.raises(PsdbenchError, match=r"cannot write .*out: Not a directory"):
        guard(workdir / "file/folder/out").__enter__()


def test_the_default_threads_fit_a_containers_quota(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(96), raising=False)
    quota = "joblib.externals.loky.backend.context._cpu_count_cgroup"
    monkeypatch.setattr(quota, lambda cores: 3)
    assert default_workers() == 3
    monkeypatch.setattr(quota, lambda cores: cores)
    assert default_workers() == 16


@pytest.fixture
def define_kernel(workdir):
    code = "from psdbench.support.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"
    (workdir / "kernels.py").write_text(code)
    return lambda: runpy.run_path(str(workdir / "kernels.py"), run_name="__main__")["double"]


def test_a_kernel_is_compiled_once(define_kernel):
    assert define_kernel()(2) == 4
    again = define_kernel()
    assert again(3) == 6
    assert again.stats.cache_hits


@pytest.mark.parametrize(
    ("step", "number"),
    [
        ((caching._CacheLocator, "ensure_cache_path"), errno.EROFS),
        ((caching.IndexDataCacheFile, "save"), errno.ENOSPC),
    ],
)
def test_a_kernel_runs_where_it_cannot_be_kept(define_kernel, monkeypatch, workdir, step, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(*step, refuse)
    assert define_kernel()(2) == 4
    assert not list(workdir.rglob("*.nbc"))

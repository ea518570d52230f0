"""Several runs, here or on a cluster. One that fails does not stop the others."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import product
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, cast

import psutil
import torch

from psdbench.data.generation import find_or_generate
from psdbench.data.options import check_limits
from psdbench.errors import PsdbenchError, naming_extras
from psdbench.methods import devices
from psdbench.settings import Value
from psdbench.support.threads import default_workers

from . import running
from .process import exit_on_sigterm, tune_for_torch
from .records import Result, scores_path

_BYTES_A_JOB = 3 * 2**30


@dataclass(frozen=True)
class Job:
    """The arguments of one `psdbench.run`."""

    method: str
    data: str
    seed: int
    options: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self) -> Result:
        return running.run(self.method, self.data, seed=self.seed, **self.options)

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that say which run this is."""
        options = {k: v for k, v in self.options.items() if k not in ("device", "force")}
        return {"method": self.method, "data": self.data, "seed": self.seed, **options}

    def is_finished(self) -> bool:
        record, data = running.describe(**self.arguments)
        scores = scores_path(record.folder(data.workdir), self.options["split"])
        return scores.exists() and not self.options["force"]

    def __str__(self) -> str:
        return f"{self.method} on {self.data}, seed {self.seed}"


type Outcome = tuple[Job, Result | str]
"""A job's result, or why it failed."""


def plan(
    methods: Sequence[str],
    data: Sequence[str],
    seeds: Sequence[int],
    settings: Mapping[str, Value],
    options: Mapping[str, Any],
) -> list[Job]:
    """Every combination, checked now: a typing error should not surface hours later."""
    for method in methods:
        running.choose_settings(method, options["budget"], settings)
    for seed in seeds:
        check_limits(seed=seed)
    files: dict[Path, str] = {}
    for name in data:  # A file may be named twice, by its name and by its path.
        files.setdefault(find_or_generate(name, options["workdir"]).path.resolve(), name)
    options = {**options, "settings": settings}
    combinations = dict.fromkeys(product(files.values(), methods, seeds))
    return [Job(method, name, seed, options) for name, method, seed in combinations]


def run_here(jobs: Sequence[Job], at_once: int | None = None) -> Iterator[Outcome]:
    """Each job's outcome as it ends. Runs that share the cores each get a process of their own."""
    waiting = [job for job in jobs if not job.is_finished()]
    at_once = min(at_once or default_jobs(jobs[0].options["device"]), len(waiting))
    for job in jobs:
        if at_once <= 1 or job not in waiting:
            yield job, attempt(job)
    if at_once > 1:
        yield from _run_in_processes(waiting, at_once)


def default_jobs(device: str) -> int:
    """A run on each core that has the memory for it: a second thread speeds a run up far less."""
    if devices.candidates(device)[0] != devices.CPU:
        return 1
    return max(1, min(_threads(), psutil.virtual_memory().available // _BYTES_A_JOB))


def _threads() -> int:
    return torch.get_num_threads() if "OMP_NUM_THREADS" in os.environ else default_workers()


def _run_in_processes(jobs: Sequence[Job], at_once: int) -> Iterator[Outcome]:
    # Not a pool, in which one killed process would end all the others.
    context, waiting = multiprocessing.get_context("spawn"), list(jobs)
    lanes, threads = list(range(at_once)), max(1, _threads() // at_once)
    started: dict[Any, tuple[Job, BaseProcess, int]] = {}
    try:
        while waiting or started:
            while waiting and lanes:
                job, lane, (receiver, sender) = waiting.pop(0), lanes.pop(0), context.Pipe(False)
                process: BaseProcess = context.Process(target=_work, args=(job, sender))
                with sender, _environment(OMP_NUM_THREADS=threads, TQDM_POSITION=lane):
                    process.start()
                started[receiver] = job, process, lane
            for ready in wait(list(started)):
                job, process, lane = started.pop(ready)
                lanes.append(lane)
                yield job, _outcome(cast(Connection, ready), process)
    finally:
        for _, process, _ in started.values():
            process.terminate()
            process.join()


@contextmanager
def _environment(**values: int) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update({name: str(value) for name, value in values.items()})
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _work(job: Job, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C for all.
    exit_on_sigterm()
    tune_for_torch()
    sender.send(attempt(job))


def _outcome(receiver: Connection, process: BaseProcess) -> Result | str:
    with receiver, suppress(EOFError):
        return receiver.recv()
    process.join()
    return f"its process ended with status {process.exitcode}; if memory ran out, lower --jobs"


def attempt(job: Job) -> Result | str:
    try:
        with naming_extras():
            return job()
    except (PsdbenchError, OSError) as error:
        return str(error)
    except Exception as error:
        traceback.print_exc()  # A fault in a method's code: its author needs to see where.
        return f"{type(error).__name__}: {error}"

"""The one training loop."""

import csv
import itertools
import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from psdbench.errors import PsdbenchError
from psdbench.methods.batches import Batch
from psdbench.methods.method import Method, loss_of
from psdbench.support.files import atomic
from psdbench.support.progress import note, progress_bar

from ..records import LOG, read_log
from . import checkpoints, randomness
from .optimiser import Optimiser

CHECKPOINT = "checkpoint.safetensors"
CHECKPOINT_SECONDS = 20.0
_LOG_STEPS = 20


class Batches(Protocol):
    seconds: float
    """Spent on loading so far."""

    def shuffled(self, size: int, seed: int, step: int) -> Batch: ...


class Trainer:
    """Trains a method in a run's folder, from its checkpoint if there is one."""

    def __init__(
        self, method: Method[Any], loader: Batches, seed: int, device: torch.device, folder: Path
    ) -> None:
        self.method, self.loader, self.seed = method, loader, seed
        self.device, self.folder = device, folder
        self.step, self.seconds = 0, 0.0
        self.log: list[dict[str, float]] = []
        if (folder / CHECKPOINT).exists():
            self._resume()

    @cached_property
    def optimiser(self) -> Optimiser:
        return Optimiser(self.method)  # Not before a step needs it: some methods have no weights.

    def train(self, label: str) -> None:
        settings, saved = self.method.settings, time.perf_counter()
        if not self.step:
            self._show(self.method.prepare)
        self.method.train()
        with progress_bar(label, settings.steps, "steps", self.step) as bar:
            while self.step < settings.steps:
                row = self._take_steps(min(_LOG_STEPS, settings.steps - self.step))
                self.log.append(row)
                bar.set_postfix(loss=f"{row['loss']:.3f}", refresh=False)
                bar.update(self.step - bar.n)
                if time.perf_counter() - saved >= CHECKPOINT_SECONDS or self.step == settings.steps:
                    self._save()
                    saved = time.perf_counter()
        self._show(self.method.calibrate)

    def _show(self, reader: Callable[[Iterator[Batch]], None]) -> None:
        """Hand one of the method's stages without gradients the batches from this step on."""
        self.method.eval()
        size, started = self.method.settings.batch_size, time.perf_counter()
        with torch.no_grad():
            reader(self.loader.shuffled(size, self.seed, n) for n in itertools.count(self.step))
        self.seconds += time.perf_counter() - started

    def _take_steps(self, count: int) -> dict[str, float]:
        """Train for `count` steps and return their row of the log."""
        settings, started, loading = self.method.settings, time.perf_counter(), self.loader.seconds
        history: dict[str, list[Tensor]] = {}
        for _ in range(count):
            batch = self.loader.shuffled(settings.batch_size, self.seed, self.step)
            terms = self.method.loss(batch, self.step / settings.steps)
            torch.autograd.backward(loss_of(terms))
            self.step += 1
            self.optimiser.step(self.step)
            with torch.no_grad():
                self.method.after_step(self.step)
            for name, value in terms.items():
                history.setdefault(name, []).append(value.detach().float())
        # Read only now, because reading a value makes a GPU wait.
        means = {name: float(torch.stack(values).mean()) for name, values in history.items()}
        if not math.isfinite(means["loss"]):
            raise self._diverged("the loss")
        self.seconds += time.perf_counter() - started
        loading = self.loader.seconds - loading
        return {"step": self.step, "seconds": self.seconds, "loading_seconds": loading, **means}

    def _diverged(self, what: str) -> PsdbenchError:
        path = self.folder / CHECKPOINT
        kept = f"the last good checkpoint is {path}" if path.exists() else "no checkpoint was due"
        return PsdbenchError(
            f"{what} became NaN or infinite by step {self.step}; {kept}; try a lower lr or muon_lr"
        )

    def _save(self) -> None:
        weights = self.method.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise self._diverged("a weight")
        # The log goes first: it may be ahead of the checkpoint, but never behind.
        with atomic(self.folder / LOG) as scratch, scratch.open("w", newline="") as file:
            columns = list(dict.fromkeys(name for row in self.log for name in row))
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows({k: f"{v:.8g}" for k, v in row.items()} for row in self.log)
        sections = {
            "model": weights,
            "optimiser": self.optimiser.state(),
            "random": randomness.state(self.device),
            "clock": {"step": torch.tensor(self.step), "seconds": torch.tensor(self.seconds)},
        }
        checkpoints.save(self.folder / CHECKPOINT, sections)

    def _resume(self) -> None:
        sections = checkpoints.restore(self.folder / CHECKPOINT, self.method)
        self.optimiser.load_state(sections["optimiser"])
        randomness.restore(sections["random"], self.device)
        self.step, self.seconds = (
            int(sections["clock"]["step"]),
            float(sections["clock"]["seconds"]),
        )
        if (self.folder / LOG).exists():
            self.log = [row for row in read_log(self.folder) if row["step"] <= self.step]
        note(f"Resuming {self.folder} at step {self.step}")

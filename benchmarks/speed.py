"""Time the commands and the Python API in a scratch folder, on an otherwise idle machine.

python benchmarks/speed.py            # generating, loading, scoring, --help
python benchmarks/speed.py million    # generating at ten times the usual size
python benchmarks/speed.py RUN...     # training speed, from the logs of finished runs
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import psdbench
from psdbench.results import RECORD, Record

REPEATS = 3


def time_command(words: str, repeats: int = REPEATS) -> None:
    seconds, peak = [], 0
    for _ in range(repeats):
        started = time.perf_counter()
        command = [sys.executable, "-m", "psdbench", *words.split()]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"psdbench {words} failed")
        seconds.append(time.perf_counter() - started)
        peak = max(peak, usage.ru_maxrss)
    print(f"psdbench {words}: {statistics.median(seconds):.2f} s, {peak / 1024:.0f} MB", flush=True)


def time_call(label: str, call: Callable[[], object]) -> None:
    seconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    print(f"{label}: {statistics.median(seconds):.3f} s", flush=True)


def time_generating(name: str, n: int, repeats: int = REPEATS) -> None:
    time_command(f"generate {name} --n {n} --force", repeats)
    size = Path("data", f"{name}.h5").stat().st_size
    print(f"  {size / (1.2 * n) / 1000:.1f} kB a sample")


def time_everything() -> None:
    # A child's peak memory includes its parent's, so commands come before any large array.
    time_command("--help")
    time_generating("shapes", 100)
    for name in ("shapes", "digits", "nine-shapes"):
        time_generating(name, 100_000)
    time_call(
        "generate('shapes', 100)", lambda: psdbench.generate("shapes", 100, out="a.h5", force=True)
    )
    train = psdbench.load("shapes", arrays=["frames", "flow"])
    order = np.random.default_rng(0).permutation(len(train))[:10_000]
    time_call("10,000 shuffled samples, one core", lambda: sum(len(train[i]) for i in order))
    for name, parents in (("shapes", [-1, 0, 0]), ("nine-shapes", [-1] * 9)):
        labels = np.roll(psdbench.load(name, "test").read("labels", range(10_000), 1)[:, 0], 1, 2)
        time_scoring(name, {"labels": labels, "parents": parents})
        time_scoring(name, {"labels": labels, "parents": parents, "matching": "image"})
        if name == "shapes":
            time_scoring(name, {"labels": labels.astype(np.int64), "parents": parents})
            masks = labels[:, None] == np.arange(1, 4)[:, None, None]
            time_scoring(name, {"masks": masks, "parents": parents})
    time_command("score --table --published")


def time_scoring(name: str, arrays: dict[str, Any]) -> None:
    form = "labels" if "labels" in arrays else "masks"
    path = f"{form}-{arrays[form].dtype}-{arrays.get('matching', 'dataset')}.npz"
    np.savez_compressed(path, **arrays)
    time_command(f"score {path} --data {name}")
    time_call("  score(arrays)", lambda: psdbench.score(arrays, name))


def report_training(folder: Path) -> None:
    from psdbench.training import read_log

    log, settings = read_log(folder), Record.read(folder / RECORD).all_settings
    stage_one = float(settings.get("stage_two", 1)) * log[-1]["step"]
    for label, rows in (("stage 1", [r for r in log if r["step"] <= stage_one]), ("all", log)):
        speed = rows[-1]["step"] * int(settings["batch_size"]) / rows[-1]["seconds"]
        loading = sum(row["loading_seconds"] for row in rows) / rows[-1]["seconds"]
        print(f"{folder}, {label}: {speed:.0f} samples/s, {loading:.1%} loading")


if __name__ == "__main__":
    if sys.argv[1:] in ([], ["million"]):
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            os.environ["PSDBENCH_WORKDIR"] = "."
            if sys.argv[1:]:
                time_generating("shapes", 1_000_000, repeats=1)
            else:
                time_everything()
    else:
        for run in sys.argv[1:]:
            report_training(Path(run))

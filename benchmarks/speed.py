"""Time the commands and the Python API in a scratch folder, on an otherwise idle machine.

python benchmarks/speed.py data       # --help, generating and loading
python benchmarks/speed.py scores     # scoring
python benchmarks/speed.py million    # generating at ten times the usual size
python benchmarks/speed.py scenes     # generating the other datasets, verifying and exporting
python benchmarks/speed.py footage VIDEO   # importing it, and twenty times as much
python benchmarks/speed.py futures RUN     # sampling from a loaded run
python benchmarks/speed.py RUN...     # training speed, from the logs of finished runs
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

import psdbench
from psdbench.results import RECORD, Record, read_log

REPEATS = 3


def time_command(words: str, repeats: int = REPEATS) -> int:
    """Print the median time, and return the peak memory in kB (at least this process's)."""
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
    print(f"psdbench {words}: {statistics.median(seconds):.2f} s", flush=True)
    return peak


def time_call(label: str, call: Callable[[], object], repeats: int = REPEATS) -> None:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    print(f"{label}: {statistics.median(seconds):.3f} s", flush=True)


def time_generating(name: str, n: int, repeats: int = REPEATS) -> None:
    peak = time_command(f"generate {name} --n {n} --force", repeats)
    size = Path("data", f"{name}.h5").stat().st_size
    print(f"  {size / (1.2 * n) / 1000:.1f} kB a sample, {peak / 1024:.0f} MB of memory")


def time_data() -> None:
    time_command("--help")
    time_generating("shapes", 100)
    for name in ("shapes", "digits", "nine-shapes"):
        time_generating(name, 100_000)
    time_call("generate(n=100)", lambda: psdbench.generate("shapes", 100, out="a.h5", force=True))
    train = psdbench.load("shapes", arrays=["frames", "flow"])
    order = np.random.default_rng(0).permutation(len(train))[:10_000]
    time_call("10,000 shuffled samples, one core", lambda: sum(len(train[i]) for i in order))
    time_loader()


def time_loader() -> None:
    from torch.utils.data import DataLoader

    train: Any = psdbench.load("shapes", arrays=["frames", "flow"])
    for workers in (0, 2):
        batches = iter(DataLoader(train, 64, shuffle=True, num_workers=workers))
        next(batches)
        label = f"6,400 shuffled samples from a DataLoader with {workers} workers"
        time_call(label, partial(deque, islice(batches, 100), 0), repeats=1)


def time_scenes() -> None:
    for name in ("figure", "basketball", "textured", "articulated", "camera", "noisy-flow", "deep"):
        time_generating(name, 10_000, repeats=1)
    time_command("verify figure", repeats=1)
    time_command("export articulated --out theirs --n 1000", repeats=1)


def time_footage(video: Path) -> None:
    """The longer clip is the same packets, twenty times over."""
    import av

    with av.open(video) as source, av.open("long.mkv", "w") as long:
        stream = long.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        span, unit = max(packet.pts or 0 for packet in packets) + 40, packets[0].time_base
        for turn, packet in product(range(20), packets):
            copy = av.Packet(bytes(packet))
            copy.pts, copy.time_base = (packet.pts or 0) + turn * span, unit
            copy.stream, copy.is_keyframe = stream, packet.is_keyframe
            long.mux(copy)
    for path, frames in ((video, len(packets)), ("long.mkv", 20 * len(packets))):
        peak = time_command(f"import {path} --name clip --force", repeats=1)
        print(f"  {frames} frames, {peak / 1024:.0f} MB of memory")


def time_futures(folder: Path) -> None:
    run = psdbench.load_run(folder)
    frame = psdbench.load(Record.read(folder / RECORD).dataset, "test")[0]["frames"][0]
    time_call(f"eight futures from {folder}", lambda: run.futures(frame, 8), repeats=9)


def time_scores() -> None:
    truth = psdbench.load(psdbench.generate("shapes"), "test").read("labels", range(10_000), 1)
    labels, parents = np.roll(truth[:, 0], 1, 2), [-1, 0, 0]
    time_scoring({"labels": labels, "parents": parents})
    time_scoring({"labels": labels, "parents": parents, "matching": "image"})
    time_scoring({"labels": labels.astype(np.int64), "parents": parents})
    time_scoring({"masks": labels[:, None] == np.arange(1, 4)[:, None, None], "parents": parents})
    time_command("score --table --published")


def time_scoring(arrays: dict[str, Any]) -> None:
    form = "labels" if "labels" in arrays else "masks"
    path = f"{form}-{arrays[form].dtype}-{arrays.get('matching', 'dataset')}.npz"
    np.savez_compressed(path, **arrays)
    time_command(f"score {path}")
    time_call("  score(arrays)", lambda: psdbench.score(arrays))


def report_training(folder: Path) -> None:
    log, settings = read_log(folder), Record.read(folder / RECORD).all_settings
    stage_one = float(settings.get("stage_two", 1)) * log[-1]["step"]
    for label, rows in (("stage 1", [r for r in log if r["step"] <= stage_one]), ("all", log)):
        speed = rows[-1]["step"] * int(settings["batch_size"]) / rows[-1]["seconds"]
        loading = sum(row["loading_seconds"] for row in rows) / rows[-1]["seconds"]
        print(f"{folder}, {label}: {speed:.0f} samples/s, {loading:.1%} loading")


SUITES: dict[str, Callable[..., None]] = {
    "data": time_data,
    "scenes": time_scenes,
    "scores": time_scores,
    "footage": time_footage,
    "million": lambda: time_generating("shapes", 1_000_000, repeats=1),
}

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["futures", folder]:
            time_futures(Path(folder))
        case [suite, *files] if suite in SUITES:  # One at a time: a command inherits our memory.
            paths = [Path(file).resolve() for file in files]
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                os.environ["PSDBENCH_WORKDIR"] = "."
                SUITES[suite](*paths)
        case folders:
            for folder in folders:
                report_training(Path(folder))

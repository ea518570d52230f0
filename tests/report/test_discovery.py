"""`psdbench discover`, on a patch that swings before a still wall."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from every_method import TINY, TINY_DINO
from scipy.ndimage import gaussian_filter

import psdbench
from psdbench.errors import PsdbenchError
from psdbench.generators.footage import importing
from psdbench.report import discovery, own_clips
from psdbench.runs.running import describe
from psdbench.support.footage.reels import Reel
from psdbench.support.footage.subjects import crop_like, moving_box
from psdbench.support.footage.videos import writing_video

SETTINGS = TINY["linkage"] | {"weights": TINY_DINO, "side": 32, "blocks": 1}
OPTIONS = ["--size", 32, *(f"--set={name}={value}" for name, value in SETTINGS.items())]


def pattern(shape, seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(*shape, 3)), (2, 2, 0))
    return (128 + 30 * noise / noise.std()).clip(0, 255)


def film(path, left=100, speed=2.0, count=40, light=0.0):
    """192×128. A patch of 32×32 lies in rows 40 to 71, and swings over 24 columns from `left`."""
    wall, patch, random = pattern((128, 192), 0), pattern((32, 32), 1), np.random.default_rng(2)
    with writing_video(Path(path), (192, 128), 1 / 25) as add:
        for number in range(count):
            frame, at = wall.copy(), left + round(abs(number * speed % 48 - 24))
            frame[40:72, at : at + 32] = patch
            frame += random.normal(0, 2, frame.shape) + light * np.sin(number)
            add(frame.clip(0, 255).astype(np.uint8), number / 25)
    return Path(path)


def spec_of(clips, **options):
    path = psdbench.import_footage(clips, "auto", auto=True, size=32, force=True, **options)
    return psdbench.load(path).info.spec


def test_the_subject_is_found_although_the_light_flickers():
    box = moving_box(Reel(film("a.mp4", light=15)))
    np.testing.assert_allclose(box, (100, 40, 156, 72), atol=4)
    assert moving_box(Reel(film("b.mp4", speed=0))) is None


def test_each_clip_gets_its_own_crop_and_a_gap_that_suits_its_speed():
    fast, slow = spec_of([film("a.mp4", speed=4), film("b.mp4", 20, 1, 100)])["clips"]
    for clip, middle in ((fast, 128), (slow, 48)):
        left, top, width, height = clip["crop"]
        assert 56 < width == height < 80
        np.testing.assert_allclose([left + width / 2, top + height / 2], [middle, 56], atol=3)
    assert fast["gap"] <= 3
    assert 6 <= slow["gap"] <= 12  # It then moves by three to five of the dataset's pixels.


def test_the_gap_leaves_room_to_train_between_labelled_frames():
    rows = "".join(f"{n},110,56\n" for n in range(0, 100, 10))
    Path("a.csv").write_text(f"scorer,a,a\nbodyparts,tip,tip\ncoords,x,y\n{rows}")
    spec_of(film("a.mp4", speed=1, count=100), keypoints="a.csv")
    counts = psdbench.load("auto").info.counts
    assert counts["test"] == 10
    assert counts["train"] > 40


def test_a_new_clip_keeps_a_crop_that_holds_its_subject():
    known = [(0, 0, 90, 90), (80, 10, 170, 100)]
    assert crop_like(Reel(film("a.mp4")), known, 32) == known[1]
    left, top, right, bottom = crop_like(Reel(film("b.mp4", 60)), known, 32)
    assert (right - left, bottom - top) == (90, 90)
    assert abs(left + 45 - 88) <= 3


def test_a_long_clip_gives_a_bounded_number_of_pairs_from_all_over_it(monkeypatch):
    monkeypatch.setattr(importing, "_ENOUGH_PAIRS", 30)
    spec_of(film("a.mp4", count=100), gap=2)
    numbers = [
        psdbench.load("auto", split)[:]["frame_number"] for split in ("train", "val", "test")
    ]
    firsts = np.concatenate(numbers)[:, 0]
    assert 26 <= len(firsts) <= 30
    assert np.histogram(firsts, 4, (0, 100))[0].min() >= 5
    assert sum(len(np.unique(each)) for each in numbers) == len(np.unique(np.concatenate(numbers)))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"speed": 0}, "nothing moves"), ({"count": 8}, "too short"), ({"count": 1}, "too short")],
)
def test_useless_footage_gets_one_line(refused, options, message):
    assert message in refused("discover", film("a.mp4", **options), "--out", "out", *OPTIONS)
    assert not list(Path("out").glob("*.*[!k]"))  # But for the lock.


def test_it_writes_every_file_resumes_and_replaces_nothing_unasked(cli, refused, monkeypatch):
    clips, out = [film("a.mp4"), film("b.mp4", count=24)], Path("out")
    rows = "".join(f"{n},{100 + abs(2 * n % 48 - 24)},56\n" for n in range(12))
    Path("b.csv").write_text(f"scorer,a,a\nbodyparts,tip,tip\ncoords,x,y\n{rows}")
    command = ["discover", *clips, "--out", out, "--keypoints", "b.csv", *OPTIONS]
    predict = own_clips._predict

    def stop_at_b(run, reel, *paths):
        if reel.name == "b":
            raise PsdbenchError("stopped")
        predict(run, reel, *paths)

    with monkeypatch.context() as patch:
        patch.setattr(own_clips, "_predict", stop_at_b)
        options = {"keypoints": "b.csv", "size": 32, "settings": SETTINGS}
        with pytest.raises(PsdbenchError, match="stopped"):
            psdbench.discover(clips, out, **options)
    done = {path: path.stat().st_mtime_ns for path in out.rglob("*.h5")}
    assert out / "a.labels.h5" in done

    listed = cli(*command).split()
    endings = ["overlay.mp4", "labels.h5", "points.csv"]
    names = [f"{clip}.{ending}" for clip in "ab" for ending in endings]
    assert listed == [
        str(out / name) for name in [*names, "tree.json", "report.html", "scores.json"]
    ]
    assert all(Path(path).is_file() for path in listed)
    assert done == {path: path.stat().st_mtime_ns for path in done}
    with h5py.File(out / "b.labels.h5") as file:
        assert file["labels"].shape == (24, 128, 192)
    assert json.loads((out / "scores.json").read_text())["keypoint_floor"] > 5
    assert "pretrained" in (out / "report.html").read_text()

    assert "other options" in refused(*command, "--parts", 2)
    film("a.mp4", speed=0)
    assert "other footage" in refused(*command)
    assert "nothing moves" in refused("discover", "a.mp4", "--out", out, "--force", *OPTIONS)
    assert all(Path(path).is_file() for path in listed)
    monkeypatch.setattr(discovery, "write_report", lambda *_, **__: None)
    cli("discover", "b.mp4", "--out", out, "--force", "--crop", 90, 30, 80, 60, *OPTIONS)
    assert not (out / "scores.json").exists()


def test_linkage_is_pretrained_on_footage_alone(shapes):
    def record(data, **settings):
        return describe("linkage", data, 0, "standard", settings, False, "test", None)[0]

    spec_of(film("a.mp4"))
    assert (record("auto").pretrained, record("auto").settings) == (["facebook/dinov2-small"], {})
    assert record(shapes).pretrained == record("auto", weights="").pretrained == []

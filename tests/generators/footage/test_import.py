"""Importing footage as people save it, and exporting the authors' layout."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import psdbench
from psdbench.generators.optical_flow import estimate_flow
from psdbench.support.flow_files import read_flo, write_flo


@pytest.mark.parametrize("form", ["grey", "16-bit", "alpha", "gif", "video"])
def test_every_form_gives_the_same_frames_and_flow(
    frames, workdir, form, as_folder, as_video, imported
):
    converters = {
        "grey": Image.fromarray,
        "16-bit": lambda image: Image.fromarray(image.astype(np.uint16) * 257),
        "alpha": lambda image: Image.fromarray(np.dstack([0 * image, 255 - image])),
    }
    if form in converters:
        source = as_folder(frames, workdir / "clip", converters[form])
    elif form == "gif":
        first, *rest = map(Image.fromarray, frames)
        first.save(source := "clip.gif", save_all=True, append_images=rest, duration=100)
    else:
        source = as_video(frames, "a clip.mp4")
    train = imported(source)["train"]
    assert train["frames"].shape == (31, 2, 64, 96, 3)
    assert abs(train["frames"][:, 0, ..., 1] - np.array(frames[:31], int)).mean() < 2.5
    assert abs(train["flow"] - (2, 0)).mean() < 0.1


def test_a_videos_title_need_not_be_utf8_but_its_codec_must_be_known(
    frames, workdir, refused, as_video, imported
):
    path = as_video(frames, workdir / "clip.avi")
    whole = path.read_bytes()
    assert "café".encode() in whole
    path.write_bytes(whole.replace("café".encode(), "cafés".encode("latin-1")))
    assert len(imported(path)["train"]["frames"]) == 31
    path.write_bytes(whole.replace(b"FMP4", b"zzzz"))
    assert "codec" in refused("import", path, "--name", "x")


def test_gap_crop_and_size_scale_the_flow_and_no_frame_is_in_two_splits(
    frames, workdir, as_folder, imported
):
    splits = imported(as_folder(frames, workdir / "clip"), gap=3, crop=(10, 0, 64, 48), size=32)
    assert splits["train"]["flow"].shape == (29, 1, 24, 32, 2)
    assert np.median(splits["train"]["flow"], (0, 1, 2, 3)) == pytest.approx((3, 0), abs=0.05)
    seen = [{f.tobytes() for pair in split["frames"] for f in pair} for split in splits.values()]
    assert len(set.union(*seen)) == sum(map(len, seen))


def test_pairs_without_motion_are_left_out(frames, workdir, refused, as_folder, imported):
    paused = [*frames[:5], *[frames[5]] * 10, *frames[6:31]]
    assert len(imported(as_folder(paused, workdir / "paused"))["train"]["flow"]) == 22
    still = as_folder([frames[0]] * len(frames), workdir / "still")
    assert "nothing moves" in refused("import", still, "--name", "x")


def test_own_flow_is_used_and_labelled_frames_become_the_test_split(
    frames, workdir, refused, as_folder, imported
):
    clip, labels = as_folder(frames, workdir / "clip"), np.zeros((64, 96), np.uint8)
    labels[:20], labels[40:] = 1, 2
    (workdir / "masks").mkdir()
    for number in (3, 20):
        Image.fromarray(labels).convert("RGB").save(f"masks/frame{number}.png")
    for number in range(len(frames) - 1):
        write_flo(workdir / f"flow/frame{number}.flo", np.full((64, 96, 2), number + 1))
    splits = imported(clip, flow="flow", labels="masks", parts=["torso", "arm:torso"])
    assert splits["test"]["flow"][:, 0, 0, 0, 0].tolist() == [4, 21]
    assert not {3, 4, 5, 20, 21, 22} & set(splits["train"]["flow"][:, 0, 0, 0, 0])
    scores = psdbench.score({"labels": [labels, labels], "parents": [-1, 0]}, "mine")
    assert (scores["iou"], scores["tree_exact"]) == ({"torso": 1, "arm": 1}, 1)
    imported(clip, labels="masks")
    assert (
        psdbench.score({"labels": [labels] * 2, "parents": [-1, 0]}, "mine")["tree_exact"] is None
    )
    (workdir / "flow/frame7.flo").unlink()
    assert "no frame7.flo" in refused("import", clip, "--name", "x", "--flow", "flow")


def test_flow_between_neighbours_sets_the_gap_or_is_refused(blotches, as_video, imported, refused):
    clip = as_video(blotches(range(60)), "clip.mp4", 30)
    for span in (3, 1):
        for number in range(60 - span):
            write_flo(Path(f"flow/{number}.flo"), np.full((64, 96, 2), (span, 0)))
        train = imported(clip, flow="flow")["train"]
        first, second = train["frames"].astype(int).swapaxes(0, 1)
        assert np.all(train["flow"] == (span, 0))
        assert abs(first[:, :, :-span] - second[:, :, span:]).mean() < 2
    line = refused("import", clip, "--name", "x", "--flow", "flow", "--gap", 3)
    assert "leads 1 frame ahead, but --gap is 3" in line


def test_flo_files_are_those_of_opencv(workdir):
    flow = np.random.default_rng(0).normal(size=(5, 7, 2)).astype(np.float32)
    write_flo(workdir / "ours.flo", flow)
    cv2.writeOpticalFlow("theirs.flo", flow)
    assert (workdir / "ours.flo").read_bytes() == (workdir / "theirs.flo").read_bytes()
    assert np.array_equal(read_flo(workdir / "theirs.flo"), flow)


def test_a_bad_file_is_named_and_nothing_is_left(frames, workdir, refused, as_folder):
    clip = as_folder(frames, workdir / "clip")
    (workdir / "bad.mp4").write_bytes(b"not a video")
    assert "bad.mp4" in refused("import", clip, "bad.mp4", "--name", "x")
    assert "crop does not fit" in refused("import", clip, "--name", "x", "--crop", 90, 0, 20, 20)
    assert "cannot be a name" in refused("import", clip, "--name", "../x")
    Image.new("L", (50, 50)).save(clip / "frame30.png")
    assert "frame30 of" in refused("import", clip, "--name", "x")
    (clip / "frame30.png").write_bytes(b"\x89PNG")
    assert "frame30.png" in refused("import", clip, "--name", "x")
    assert not [path for path in (workdir / "data").iterdir() if path.suffix != ".lock"]


def test_the_authors_layout_goes_out_and_comes_back(shapes, cli, refused, workdir, imported):
    cli("export", shapes, "--out", "theirs", "--n", 20)
    original = psdbench.load(shapes)[:20]
    np.testing.assert_allclose(np.load("theirs/7_f.npy")[1], original["flow"][7, 0, ..., 1] / 32)
    assert (workdir / "theirs/val.txt").read_text().split()[0] == "20"
    train = imported("theirs", size=32)["train"]
    moving = abs(original["flow"]).max((1, 2, 3, 4)) > 0.1
    for name in ("frames", "flow"):
        np.testing.assert_allclose(train[name][: moving.sum()], original[name][moving], atol=1e-6)
    assert "already exists" in refused("export", shapes, "--out", "theirs")
    np.save("theirs/3_f.npy", np.array([print]), allow_pickle=True)
    assert "3_f.npy" in refused("import", "theirs", "--name", "x")


def test_footage_trains_and_is_drawn_without_ground_truth(
    frames, workdir, cli, refused, as_folder, imported
):
    imported(as_folder(frames, workdir / "clip"))
    printed = cli(
        "run", "comotion", "--data", "mine", "--set", "steps=2", "--set", "width=4", "--report"
    )
    assert "PSNR" in printed
    assert "mean IoU" not in printed
    assert "Sampled futures" in (workdir / "reports/report.html").read_text("utf-8")
    assert "--set slots=N" in refused("run", "nem", "--data", "mine")


@pytest.mark.parametrize(("name", "most"), [("RubberWhale", 0.13), ("Venus", 0.33)])
def test_estimated_flow_is_near_middleburys(shared, name, most):
    folder = shared / "flow" / name
    true = read_flo(folder / "flow10.flo")
    flow = estimate_flow(*(np.asarray(Image.open(folder / f"frame{k}.png")) for k in (10, 11)), 0)
    assert np.linalg.norm(flow - true, axis=2)[true.any(2)].mean() < most

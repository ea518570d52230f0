"""What a release stored or published stays true. `stored/` holds a working folder per format."""

import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import publish
import pytest
from PIL import Image

import psdbench
from psdbench.data.canonical import CANONICAL
from psdbench.data.dataset import find
from psdbench.methods.devices import CPU
from psdbench.methods.method import find_method
from psdbench.runs import running
from psdbench.runs.inference import predict_split
from psdbench.runs.models import Data
from psdbench.runs.records import Record, published_results, read_result

ROOT = Path(__file__).parents[1]
STORED_METHODS = {path.name for path in (ROOT / "tests/stored/v1/runs/shapes").iterdir()} - {"mine"}


@pytest.fixture
def stored(workdir):
    return shutil.copytree(ROOT / "tests/stored/v1", workdir, dirs_exist_ok=True)


def test_a_stored_dataset_opens_whole(stored):
    fresh = psdbench.generate("shapes", 40, size=32, out="fresh.h5")
    assert psdbench.load("shapes").info.fingerprint == psdbench.load(fresh).info.fingerprint
    psdbench.generate("shapes", 40, size=32)  # It is recognised as what would be generated.
    for split in ("train", "val", "test"):
        np.testing.assert_equal(psdbench.load("shapes", split)[:], psdbench.load(fresh, split)[:])


def test_stored_footage_opens_whole(stored):
    assert psdbench.verify("clip") is psdbench.verify("shapes") is None  # Intact, not canonical.
    labels = psdbench.load("clip", "test")[:]["labels"][:, 0]
    assert psdbench.score({"labels": labels}, "clip")["mean_iou"] == 1


@pytest.mark.parametrize("method", sorted(STORED_METHODS))
def test_a_stored_run_opens_and_predicts_as_it_did(stored, method):
    (folder,) = (stored / "runs/shapes" / method).glob("*-seed0")
    written = json.loads((folder / "scores-test.json").read_text())
    assert read_result(folder).scores.items() >= written.items()
    before, model = folder / "predictions-test.h5", psdbench.load_run(folder, "cpu").model
    rescored = psdbench.score(before)
    for key in ("iou", "mean_iou", "image_iou", "mean_best_overlap", "slots_used", "psnr"):
        assert rescored[key] == pytest.approx(written[key])
    predict_split(model, Data(find("shapes"), False, None), "test", CPU, Path("now.h5"))
    with h5py.File(before) as then, h5py.File("now.h5") as now:
        assert set(then) == set(now)
        if "labels" in then:
            assert then["labels"][:].any()
            # They were stored in bfloat16, and the iterations of EM magnify other rounding.
            least = 0.95 if method in ("nem", "rnem") else 0.98
            assert (now["labels"][:] == then["labels"]).mean() > least
        if "parents" in then and then["parents"].ndim == 1:
            assert now["parents"][:].tolist() == then["parents"][:].tolist()
        for key, tolerance in (("flow", 0.02), ("next_frame", 0.5)):
            if key in then:
                assert np.abs(now[key][:].astype(float) - then[key]).mean() < tolerance


def test_stored_runs_are_listed_and_reported(stored, cli):
    rows = json.loads(cli("score", "--table", "--format=json"))
    assert {row["method"] for row in rows if row["finished"]} == STORED_METHODS | {"mine"}
    assert cli("list").count(" finished") == len(STORED_METHODS) + 1
    page = Path(cli("report").strip()).read_text(encoding="utf-8")
    assert page.count('<section id="run-') == len(STORED_METHODS) + 1
    Image.fromarray(psdbench.load("shapes")[0]["frames"][0]).save("a.png")
    (folder,) = (stored / "runs/shapes/psd").iterdir()
    assert "a.future1.png" in cli("predict", folder, "a.png", "--out", "parts", "--futures", 1)


def test_a_stored_checkpoint_resumes(stored, capsys):
    (folder,) = (stored / "runs/shapes/nem").glob("*-seed1")
    settings = Record.read(folder / "run.json").all_settings
    assert psdbench.run("nem", seed=1, settings=settings).scores is not None
    assert "at step 40" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [
        ("digits", "4f12193aaad25035"),
        ("nine-shapes", "737987cbc5a6c200"),
        ("squares", "0f33894b570eab24"),
        ("figure", "735033f46b1f668f"),
        ("basketball", "b1a720342dc34f1d"),
        ("textured", "aa89e3ac0a5e3619"),
        ("articulated", "4bfdd67952531f0c"),
        ("camera", "e2bbf4aed710cb6d"),
        ("deep", "ede8d0e98097dfa9"),
    ],
)
def test_the_generator_gives_what_it_always_gave(name, fingerprint):
    assert psdbench.load(psdbench.generate(name, 100)).info.fingerprint == fingerprint


def test_the_default_dataset_is_the_canonical_one():
    path = psdbench.generate("shapes")
    assert CANONICAL[psdbench.load(path).info.fingerprint] == "shapes"
    assert psdbench.verify(path) == "shapes"
    path.unlink()


def test_published_runs_are_on_canonical_data_with_todays_settings():
    results = published_results()
    assert results
    for record in (result.record for result in results):
        assert CANONICAL[record.fingerprint] == record.dataset
        settings, _ = running.choose_settings(record.method, record.budget, record.settings)
        assert record.all_settings == vars(settings)


def test_published_runs_were_trained_by_todays_code():
    for record in (result.record for result in published_results()):
        kind = find_method(record.method)
        assert int(record.revision) in (kind.revision, *kind.trains_as), record


@pytest.mark.parametrize("path", publish.PAGES, ids=lambda path: path.name)
def test_the_pages_show_the_published_runs(path):
    page = path.read_text(encoding="utf-8")
    assert page == publish.refreshed(page), "run python benchmarks/publish.py"


def test_published_runs_stand_beside_the_papers(cli):
    table = cli("score", "--table", "--published", "--data", "shapes")
    assert "PSD (paper)" in table
    assert "psd (our recipe, published)" in table
    assert "digits" not in table


def test_the_scene_in_the_docs_generates(workdir):
    (scene,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/scenes.md").read_text("utf-8"), re.S)
    (workdir / "cart.toml").write_text(scene)
    assert psdbench.load(psdbench.generate("cart.toml", 5)).info.parents == (-1, 0)


@pytest.mark.parametrize("page", ["datasets.md", "scores.md"])
def test_the_docs_examples_run(page):
    psdbench.generate("shapes", 100)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    exec(example)
    if page == "scores.md":
        assert psdbench.score("mine.npz")["mean_iou"] > 0.8
    else:
        assert len(psdbench.load("small.h5")) == 1000

"""Writing and reading dataset files."""

import re
import shutil
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from torch.utils.data import DataLoader

import psdbench
from psdbench import PsdbenchError, registry
from psdbench.data import hdf5, writer
from psdbench.data.options import Options
from psdbench.data.suites import SUITES
from psdbench.data.writer import gather
from psdbench.generators import flat


def content(path):
    """Every array, read by HDF5's own decompression."""
    with h5py.File(path) as file:
        return {(split, name): file[split][name][()] for split in file for name in file[split]}


def fingerprint(path):
    return psdbench.load(path).info.fingerprint


def test_the_file_is_plain_hdf5_with_what_the_source_made():
    path = psdbench.generate("nine-shapes", 25, frames=3, size=48, seed=4)
    assert path.as_posix() == "data/nine-shapes-t3.h5"
    with h5py.File(path) as file:
        assert {name: (array.shape, array.dtype) for name, array in file["train"].items()} == {
            "frames": ((25, 3, 48, 48, 3), "uint8"),
            "flow": ((25, 2, 48, 48, 2), "float32"),
            "labels": ((25, 3, 48, 48), "uint8"),
            "amodal": ((25, 3, 48, 48), "uint16"),
            "present": ((25, 9), "bool"),
            "position": ((25, 3, 9, 2), "float32"),
            "local_motion": ((25, 2, 9, 2), "float32"),
        }
        assert len(file["val/frames"]) == len(file["test/frames"]) == 2
        assert (file.attrs["seed"], file.attrs["format_version"]) == (4, 1)
        assert file.attrs["part_names"][0] == "square"
    source = flat.nine_shapes(Options(seed=4, frames=3, size=48))
    for (split, name), array in content(path).items():
        assert np.array_equal(array, gather(source, split, range(len(array)))[name])
        assert np.array_equal(array, psdbench.load(path, split)[:][name])


@pytest.mark.parametrize("name", registry.names("dataset"))
def test_content_depends_on_neither_workers_nor_blocks_nor_n(name, monkeypatch):
    one = psdbench.generate(name, 70, size=64, workers=1, out="one.h5")
    monkeypatch.setattr(writer, "_BLOCK_BYTES", 300_000)
    five = psdbench.generate(name, 70, size=64, workers=5, out="five.h5")
    fewer = psdbench.generate(name, 31, size=64, out="fewer.h5")
    assert fingerprint(one) == fingerprint(five) != fingerprint(fewer)
    everything = content(one)
    for other in (five, fewer):
        for key, array in content(other).items():
            assert np.array_equal(array, everything[key][: len(array)])


def test_the_files_bytes_do_not_depend_on_workers(monkeypatch):
    monkeypatch.setattr(writer, "_BLOCK_BYTES", 100_000)
    files = [psdbench.generate("shapes", 200, size=32, workers=w, out=f"{w}.h5") for w in (1, 6)]
    assert files[0].read_bytes() == files[1].read_bytes()


def test_seeds_and_splits_share_no_sample():
    files = [psdbench.generate("shapes", 50, size=32, seed=s, out=f"{s}.h5") for s in (0, 1, 2**32)]
    frames = [array for f in files for key, array in content(f).items() if key[1] == "frames"]
    assert len({sample.tobytes() for array in frames for sample in array}) == 180


def test_generating_again_does_nothing_and_replacing_needs_force(cli, refused, workdir):
    path = workdir / cli("generate", "shapes", "--n", 10).strip()
    stamp = path.stat().st_mtime_ns
    cli("generate", "shapes", "--n", 10)
    assert "differs in n)" in refused("generate", "shapes", "--n", 11)
    assert "differs in seed, size" in refused(
        "generate", "shapes", "--n", 10, "--seed", 1, "--size", 64
    )
    assert "description" in refused("generate", "squares", "--n", 10, "--out", path)
    assert path.stat().st_mtime_ns == stamp
    cli("generate", "shapes", "--n", 11, "--force")
    assert len(psdbench.load("shapes")) == 11


def test_a_users_own_file_is_not_overwritten(refused, workdir):
    (workdir / "thesis.h5").write_text("three years")
    assert "--force" in refused("generate", "shapes", "--n", 1, "--out", "thesis.h5")
    assert (workdir / "thesis.h5").read_text() == "three years"


def test_broken_and_foreign_files_are_named(shapes, workdir, refused):
    (workdir / "cut.h5").write_bytes(shapes.read_bytes()[:50_000])
    (workdir / "text.h5").write_text("hello")
    with h5py.File("foreign.h5", "w") as file:
        file["x"] = [1]
    with h5py.File(shutil.copy(shapes, "future.h5"), "r+") as file:
        file.attrs["format_version"] = 99
    assert "cut.h5 is truncated" in refused("show", "cut.h5")
    assert "text.h5 is not an HDF5 file" in refused("show", "text.h5")
    assert "foreign.h5 is not a psdbench dataset" in refused("show", "foreign.h5")
    assert "upgrade psdbench" in refused("show", "future.h5")
    assert "absent.h5: No such file" in refused("show", "absent.h5")


def test_a_damaged_sample_is_noticed(shapes):
    with h5py.File(shapes) as file:
        chunk = file["train/frames"].id.get_chunk_info(3)
    damaged = bytearray(shapes.read_bytes())
    damaged[chunk.byte_offset + chunk.size // 2] ^= 0xFF
    with open("damaged.h5", "wb") as file:  # noqa: PTH123
        file.write(damaged)
    message = f"/train/frames in {Path.cwd() / 'damaged.h5'} is damaged"
    with pytest.raises(PsdbenchError, match=re.escape(message)):
        psdbench.load("damaged.h5")[3]


@pytest.mark.parametrize("layout", [{}, {"compression": "gzip", "shuffle": True}])
def test_a_repacked_file_reads_the_same(shapes, layout):
    with h5py.File(shapes) as original, h5py.File("repacked.h5", "w") as copy:
        copy.attrs.update(original.attrs)
        for (split, name), array in content(shapes).items():
            chunks = (1, *array.shape[1:]) if layout else None
            copy.create_dataset(f"{split}/{name}", data=array, chunks=chunks, **layout)
    for index in (-1, slice(2, 9), slice(None, None, -50)):
        for name, array in psdbench.load("repacked.h5")[index].items():
            assert np.array_equal(array, content(shapes)["train", name][index])


@pytest.mark.parametrize("name", ["frames", "flow", "position"])
@pytest.mark.parametrize("indices", [[7, 0, 7, 199, 3], np.array([5, 4]), range(9, 2, -3), []])
@pytest.mark.parametrize("frames", [None, 1, 5])
def test_samples_are_read_in_any_order(shapes, name, indices, frames):
    found = psdbench.load(shapes).read(name, indices, frames)
    with h5py.File(shapes) as file:
        wanted = file["train"][name][()][list(indices), :frames]
    np.testing.assert_array_equal(found, wanted, strict=True)
    assert found.flags.writeable


@pytest.mark.parametrize("path", ["absent.h5", "absent/shapes.h5", Path("absent"), "./"])
def test_loading_what_is_no_file_names_the_cause(path):
    with pytest.raises(PsdbenchError, match=r"No such file|Is a directory"):
        psdbench.load(path)


def test_a_suite_is_its_datasets(cli, refused):
    paths = cli("generate", "--suite", "paper", "--n", 2, "--size", 32).split()
    names = ["shapes", "digits", "nine-shapes", "basketball", "figure"]
    assert paths == [f"data/{name}.h5" for name in names]
    assert [len(psdbench.load(path)) for path in paths] == [2] * 5
    assert "did you mean 'core'" in refused("generate", "--suite", "cor")
    assert "--workdir" in refused("generate", "--suite", "paper", "--out", "all.h5")
    assert "either" in refused("generate", "shapes", "--suite", "paper")
    assert "either" in refused("generate")


def test_noise_is_packed_as_tightly_as_zlib_would():
    noise = np.random.default_rng(0).normal(128, 4, (3, 50_000)).astype(np.uint8)
    assert len(hdf5.pack(noise)[-1]) < 1.1 * len(zlib.compress(noise[-1].data))


@pytest.mark.parametrize("start", ["fork", "forkserver", "spawn"])
def test_a_split_feeds_a_data_loader_with_workers(shapes, start):
    split = psdbench.load(shapes, "val", ["frames", "flow"])
    loader = DataLoader(split, batch_size=8, num_workers=2, multiprocessing_context=start)
    frames = np.concatenate([batch["frames"] for batch in loader])
    assert np.array_equal(frames, content(shapes)["val", "frames"])
    with pytest.raises(IndexError):
        split[20]


def test_generating_and_scoring_do_not_import_torch():
    program = """
import sys, psdbench, psdbench.cli, psdbench.runs.records, psdbench.report.tables.formats
psdbench.score({"parents": [-1, 0, 0, -1, 3, 4]}, psdbench.generate("digits", 10))
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_dataset_that_declares_absurd_sizes_is_refused(shapes, refused):
    with h5py.File(shutil.copy(shapes, "huge.h5"), "r+") as file:
        del file["val/flow"]
        file.create_dataset("val/flow", (20, 1, 10**6, 10**6, 2), "f4", chunks=(1, 1, 8, 8, 2))
    assert "impossible shape" in refused("verify", "huge.h5")


def test_flat_scenes_are_the_same_without_avx512(spawn, workdir):
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(workdir),
        "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"]["found"]),
        "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX",
        "OPENCV_IPP": "avx2",
    }
    names = sorted({*registry.names("dataset")} - {*SUITES["core"].datasets})
    setup = f"import os; os.environ.update({plain}); import psdbench\n"
    setup += f"for name in {names}: psdbench.generate(name, 40, workdir='plain')"
    assert spawn("--version", setup=setup).wait() == 0
    for name in names:
        assert fingerprint(psdbench.generate(name, 40)) == fingerprint(f"plain/data/{name}.h5"), (
            name
        )


def test_threads_may_read_packed_and_plain_arrays_at_once(shapes):
    split = psdbench.load(shapes)
    whole, rows = split[:], np.random.default_rng(0).permutation(200)

    def agrees(name):
        return all((split.read(name, rows) == whole[name][rows]).all() for _ in range(40))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, ["frames", "position", "labels", "present"]))

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import psdbench
from psdbench.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def workdir(tmp_path, monkeypatch):
    monkeypatch.delenv("PSDBENCH_WORKDIR", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A small shapes file, with 20 test samples of 32×32 pixels."""
    return psdbench.generate("shapes", 200, size=32, workdir=tmp_path_factory.mktemp("shapes"))


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the shared test data is absent")
    return folder


@pytest.fixture
def cli():
    """Runs a command that should succeed, and returns its standard output."""

    def invoke(*words):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    return invoke


@pytest.fixture
def refused():
    """Runs a command that should fail with one line, and returns that line."""

    def invoke(*words):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code != 0
        assert result.stdout == ""
        (line,) = result.stderr.splitlines()
        return line

    return invoke


@pytest.fixture
def spawn():
    """Starts the command line in a process of its own, after the Python statements in `setup`."""
    started = []

    def start(*words, setup=""):
        program = f"{setup}\nfrom psdbench.cli import main\nmain()"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-c", program, *map(str, words)], **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()

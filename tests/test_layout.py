"""The code keeps the shape that the README's map gives it."""

import ast
import tomllib
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
PLUG_INS = ["generators", "psd_model", "baselines"]
LAYERS = [
    *("cli", "report", "runs", "methods", "scoring", "data", "vector_analysis"),
    *("trees", "support", "registry", "settings", "errors"),
]
"""Each may import those after it."""


def module_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts if parts[0] == "psdbench" else ("psdbench", *parts))


FILES = {module_of(p): p for top in ("psdbench", *PLUG_INS) for p in (ROOT / top).rglob("*.py")}
PUBLIC_NAMES = {"psdbench.__init__", "psdbench.__main__"}


def imports_of(module):
    """Those inside functions too."""
    package, found = module.rpartition(".")[0], set()
    for node in ast.walk(ast.parse(FILES[module].read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                found.add(full if (full := f"{base}.{alias.name}") in FILES else base)
    known = {name if name in FILES else f"{name}.__init__" for name in found}
    return known & set(FILES) - PUBLIC_NAMES


GRAPH = {module: imports_of(module) for module in FILES.keys() - PUBLIC_NAMES}


def test_imports_run_one_way():
    def room(module):
        return module.split(".")[1]

    assert "psdbench.scoring.scorer" in GRAPH["psdbench.runs.running"]
    wrong = []
    for module, imported in GRAPH.items():
        own = room(module)
        allowed = [own, *LAYERS] if own in PLUG_INS else LAYERS[LAYERS.index(own) :]
        wrong += [(module, other) for other in imported if room(other) not in allowed]
    assert wrong == []
    TopologicalSorter(GRAPH).prepare()  # It raises if two modules of one folder form a cycle.


def test_no_folder_is_crowded():
    entries = {path.stem for path in (ROOT / "psdbench").glob("[!_.]*") if path.name != "py.typed"}
    assert entries == set(LAYERS)
    assert len(entries) <= 12
    for top in ("psdbench", *PLUG_INS, "benchmarks", "tests"):
        for folder in {path.parent for path in (ROOT / top).rglob("*.py")}:
            assert len(list(folder.glob("*.py"))) <= 12, folder


def test_a_wheel_would_hold_every_package():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = {module.rpartition(".")[0] for module in FILES}
    assert set(config["tool"]["setuptools"]["packages"]) == packages

"""The direction of imports between the packages, as book/code.md describes it."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = {"data": 0, "io": 1, "models": 2, "physics": 2, "search": 2, "study": 3, "cli": 4, "report": 4}


def list_imports(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    nodes = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
    modules = [resolve_name("." * node.level + (node.module or ""), package) for node in nodes]
    return [f"{module}.{alias.name}" for module, node in zip(modules, nodes, strict=True) for alias in node.names]


@pytest.mark.parametrize("package", LAYERS)
def test_a_package_imports_only_lower_layers(package):
    imports = [name.split(".") for path in (ROOT / "qdlib" / package).rglob("*.py") for name in list_imports(path)]
    imported_packages = {parts[1] for parts in imports if parts[0] == "qdlib"} & LAYERS.keys()
    assert package in imported_packages
    assert not [other for other in imported_packages - {package} if LAYERS[other] >= LAYERS[package]]


def test_only_the_catalogue_imports_the_default_forecaster():
    paths = [path for path in (ROOT / "qdlib" / "models").rglob("*.py") if path.parent.name != "prony"]
    importers = [path.name for path in paths if any(".prony." in name for name in list_imports(path))]
    assert importers == ["catalogue.py"]


def test_every_file_that_the_code_guide_names_exists():
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "book" / "code.md").read_text("utf-8"))
    assert names and not [name for name in names if not any((ROOT / "qdlib").rglob(name))]

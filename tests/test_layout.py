"""What the import contracts in pyproject.toml cannot say about the packages' structure."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ["boosting", "features", "pipeline"]


def sources(package, pattern="*.py"):
    paths = sorted((ROOT / package).rglob(pattern))
    assert paths
    return {path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8")) for path in paths}


def test_no_modules_import_each_other():
    """The contracts miss a cycle through a package's own __init__.py. Late imports count."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


@pytest.mark.parametrize("package", PACKAGES)
def test_subpackages_only_export(package):
    definitions = [
        f"{path}: {node.name}"
        for path, tree in sources(package, "*/__init__.py").items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("__")
    ]
    assert definitions == []


@pytest.mark.parametrize("package", PACKAGES)
def test_a_class_name_means_one_thing(package):
    homes = defaultdict(list)
    for path, tree in sources(package).items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}

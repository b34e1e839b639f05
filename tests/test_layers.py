"""Imports run one way through the package's layers."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import robustsparse

PACKAGE = Path(robustsparse.__file__).parent
# A module may import from its own layer and from those before it.
LAYERS = [
    ["arrays", "checks", "exceptions", "records", "version"],
    ["archive"],
    ["runtime"],
    ["linalg"],
    ["penalties"],
    ["matrices"],
    ["data"],
    ["genomics"],
    ["losses"],
    ["path"],
    ["tuning"],
    ["inference", "mixed"],
    ["proofs"],
    ["robust", "subsets", "fitting"],
    ["report"],
    ["results"],
    ["models"],
    ["saving"],
    [""],  # The package's own `__init__`.
    ["sklearn", "rehearsals", "__main__"],
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for path in PACKAGE.rglob("*.py")
}


def imported(source):
    """Return the modules that a source imports, in functions and for typing too."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports must be absolute"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            found.update(name if name in FILES else node.module for name in members)
    return found


def rank(module):
    return RANK[f"{module}.".split(".")[1]]


def upward(module, targets):
    return {name for name in targets & FILES.keys() if rank(name) > rank(module)}


@pytest.fixture(scope="module")
def imports():
    return {module: imported(path.read_bytes()) for module, path in FILES.items()}


def test_no_module_imports_from_a_later_layer(imports):
    faults = {module: upward(module, targets) for module, targets in imports.items()}
    assert {module: names for module, names in faults.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import robustsparse",
        "from robustsparse import models",
        "def late():\n    from robustsparse.results.base import Results",
        "if TYPE_CHECKING:\n    import robustsparse.report.summary",
    ],
)
def test_an_import_from_a_later_layer_is_noticed(source):
    assert upward("robustsparse.path.engine", imported(source))


def test_no_imports_form_a_cycle(imports):
    order = list(TopologicalSorter(imports).static_order())
    assert FILES.keys() <= set(order)


def test_kernels_import_no_pandas(imports):
    kernels = [m for m in imports if "robustsparse.runtime.jit" in imports[m]]
    libraries = {name.split(".")[0] for module in kernels for name in imports[module]}
    assert "numpy" in libraries
    assert "pandas" not in libraries


def test_no_class_name_repeats():
    nodes = (n for path in FILES.values() for n in ast.parse(path.read_bytes()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_results_use_no_private_member_of_their_model():
    sources = [path.read_text("utf-8") for path in PACKAGE.glob("results/*.py")]
    assert any("model.design" in source for source in sources)
    assert not any("model._" in source for source in sources)


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in FILES.values())
    nodes = (node for tree in trees for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []

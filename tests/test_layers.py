"""Imports point down the layers and form no circle, but for the seams that are named here."""

import ast
import graphlib
import importlib.util
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"runtime"},
    {"ops"},
    {"regions"},
    {"compiler"},
    {"platforms", "statements"},
    {"engine"},
    {"streaming"},
    {"tensor"},
    {"functions"},
    {"transforms"},
    {"debug", "io", "interop"},
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}
# Each is an importer, and the start of the names that it imports when they are first needed.
SEAMS = {
    ("runtime.selector", "platforms"): "the platform loader",
    ("runtime.platform", "runtime.selector"): "Platform.available and Platform.select",
    ("ops.node", "engine.evaluation"): "Op.enqueue",
    ("ops.node", "regions.walker"): "Op.read_value",
    ("engine.tiling", "streaming.tiled"): "the route of a job that is tiled",
    ("tensor.above", ""): "Tensor's methods",
}
WHOLE_PACKAGE = "import_module('lazytensor')", "__import__('lazytensor')"


class Import(NamedTuple):
    importer: str
    module: str
    when: str
    """One of "load", "call" and "typing"."""


def rank(module):
    """The modules at the top of the package are its public face, above every layer."""
    return RANKS.get(module.partition(".")[0], len(LAYERS))


def modules_of(root):
    """Each file by its name inside the package, where `platforms/` is installed too."""
    found = {}
    for path in [*root.glob("lazytensor/**/*.py"), *root.glob("platforms/**/*.py")]:
        parts = path.relative_to(root).with_suffix("").parts
        found[".".join(part for part in parts if part not in ("lazytensor", "__init__"))] = path
    return found


def names_in(node, package, dynamic):
    """The full names that one piece of syntax imports."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        return [f"{base}.{alias.name}" for alias in node.names]
    # Where a file imports by name, any text that spells one of our modules may be that name.
    text = str(node.value) if dynamic and isinstance(node, ast.Constant) else ""
    if "." in text and text.replace(".", "").isidentifier():
        return [importlib.util.resolve_name(text, package)]
    if dynamic and isinstance(node, ast.Call) and ast.unparse(node).endswith(WHOLE_PACKAGE):
        return ["lazytensor"]
    return []


def pieces(node, when="load"):
    """All the syntax under a node, with when it runs."""
    yield node, when
    guard = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    called = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    for child in ast.iter_child_nodes(node):
        if guard and child in node.body:
            yield from pieces(child, "typing")
        else:
            yield from pieces(child, "call" if called and when == "load" else when)


def imports(root):
    modules, found = modules_of(root), set()
    for importer, path in modules.items():
        package = f"lazytensor.{importer}".rstrip(".")
        package = package if path.stem == "__init__" else package.rpartition(".")[0]
        text = path.read_text()
        dynamic = "import_module" in text or "__import__" in text
        for node, when in pieces(ast.parse(text)):
            for name in names_in(node, package, dynamic):
                top, _, module = name.partition(".")
                while module and module not in modules:
                    module = module.rpartition(".")[0]
                if top == "lazytensor" and module != importer:
                    by_name = isinstance(node, ast.Constant) and when == "load"
                    found.add(Import(importer, module, "call" if by_name else when))
    return found


def seams_of(each, seams):
    if each.when != "call":
        return set()
    return {seam for seam in seams if seam[0] == each.importer and each.module.startswith(seam[1])}


def binding(found, seams):
    """The imports that run, and that no seam excuses."""
    return sorted(each for each in found if each.when != "typing" and not seams_of(each, seams))


def upward(found, seams):
    return [each for each in binding(found, seams) if rank(each.module) > rank(each.importer)]


def circle(found, seams):
    """Some modules that import one another, if there are any."""
    order = graphlib.TopologicalSorter()
    for each in binding(found, seams):
        order.add(each.module, each.importer)
    try:
        order.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


@pytest.fixture(scope="module")
def ours():
    return imports(ROOT)


def test_every_folder_has_a_layer():
    folders = {name.partition(".")[0] for name in modules_of(ROOT) if "." in name}
    assert folders == set(RANKS)


def test_imports_point_down(ours):
    assert upward(ours, SEAMS) == []


def test_no_modules_form_a_circle(ours):
    assert circle(ours, SEAMS) == []


def test_every_seam_is_in_use(ours):
    assert {seam for each in ours for seam in seams_of(each, SEAMS)} == set(SEAMS)


def made_up(root, **files):
    for name, text in {"engine__high": "", "ops__low": "", **files}.items():
        path = root / "lazytensor" / f"{name.replace('__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        (path.parent / "__init__.py").touch()
        path.write_text(text)
    return imports(root)


@pytest.mark.parametrize(
    "text",
    [
        "import lazytensor.engine.high",
        "import os, lazytensor.engine.high as high",
        "from lazytensor.engine import high",
        "from lazytensor.engine.high import *",
        "from ..engine.high import name",
        "from .. import engine",
        "import lazytensor",
        "class A:\n  def f(self):\n    from ..engine import high",
        "try:\n  from ..engine import high\nexcept ImportError:\n  pass",
        "if TYPE_CHECKING:\n  pass\nelse:\n  from ..engine import high",
        "importlib.import_module('lazytensor.engine.high')",
        "import_module('..engine.high', __package__)",
        "def f(name):\n  importlib.import_module(f'lazytensor.engine.{name}')",
        "__import__('lazytensor.engine.high')",
        "importlib.import_module('lazytensor')",
    ],
)
def test_each_form_of_import_is_seen(tmp_path, text):
    assert [each.importer for each in upward(made_up(tmp_path, ops__low=text), {})] == ["ops.low"]


def test_a_seam_excuses_only_an_import_inside_a_function(tmp_path):
    early, late = "from ..engine import high\n", "def f():\n  from ..engine import high\n"
    seams = {("ops.low", "engine.high")}
    assert not upward(made_up(tmp_path, ops__low=late), seams)
    assert not upward(made_up(tmp_path, ops__low=f"if TYPE_CHECKING:\n  {early}"), {})
    for text in (early + late, late + early):
        assert upward(made_up(tmp_path, ops__low=text), seams) == [
            ("ops.low", "engine.high", "load")
        ]


def test_a_circle_inside_one_layer_is_found(tmp_path):
    chain = {"ops__a": "from . import b", "ops__b": "from .c import name", "ops__c": ""}
    assert not circle(made_up(tmp_path, **chain), {})
    chain["ops__c"] = "def f():\n  import lazytensor.ops.a"
    assert set(circle(made_up(tmp_path, **chain), {})) == {"ops.a", "ops.b", "ops.c"}

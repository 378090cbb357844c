"""Imports point down the layers, but for the few that are named here."""

import ast
import importlib.util
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"runtime"},
    {"ops"},
    {"compiler"},
    {"platforms"},
    {"engine"},
    {"streaming"},
    {"tensor", "functions", "fft", "linalg", "random"},
    {"transforms"},
    {"debug", "io", "interop", "__main__"},
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}
# Each of these is made inside a function, when it is first needed.
UPWARDS = {
    ("ops.node", "engine"): "Op.enqueue",
    ("engine.tiling", "streaming"): "the route of a job that is tiled",
    ("tensor.tensor", "debug"): "delegates on Tensor",
    ("tensor.tensor", "interop"): "delegates on Tensor",
    ("tensor.tensor", "io"): "delegates on Tensor",
    ("tensor.operands", "interop"): "asarray of another library's array",
    ("tensor.operands", "io"): "asarray of an array on disk",
    ("functions.arrays.creation", "interop"): "from_dlpack",
}


def imports():
    for path in [*ROOT.glob("lazytensor/**/*.py"), *ROOT.glob("platforms/**/*.py")]:
        parts = [p for p in path.relative_to(ROOT).with_suffix("").parts if p != "lazytensor"]
        package, tree = ".".join(["lazytensor", *parts[:-1]]), ast.parse(path.read_text())
        for node in ast.walk(tree):
            if not isinstance(node, ast.ImportFrom) or parts[0] not in RANKS:
                continue
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            if module.startswith("lazytensor"):
                for alias in node.names:
                    yield ".".join(parts), f"{module}.{alias.name}".split(".")[1], node in tree.body


def test_imports_point_down():
    upwards = {
        (module, layer): at_top
        for module, layer, at_top in imports()
        if RANKS.get(layer, 0) > RANKS[module.split(".")[0]]
    }
    assert set(upwards) == set(UPWARDS)
    assert not any(upwards.values())

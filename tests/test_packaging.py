"""The package as a user installs it: in a fresh environment, outside the checkout.

These need a package index. The wheel is checked by default, and the rest under `-m slow`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import jedi
import pytest

import lazytensor as lt

ROOT = Path(__file__).parent.parent

TYPED_PROGRAM = """
from typing import assert_type

import numpy as np

import lazytensor as lt


@lt.jit
def step(x: lt.Tensor, rate: float) -> lt.Tensor:
    return x - rate * lt.tanh(x)


x = lt.asarray(np.eye(3), dtype=lt.float32)
x[0] += 1
assert_type(step(x, 0.1), lt.Tensor)
assert_type(lt.sum(2 * x**2 + 1, axis=0), lt.Tensor)
assert_type(lt.where(x > 0, -x.T, x @ x)[1:].mean(), lt.Tensor)
assert_type(lt.linalg.solve(x, lt.ones(3)), lt.Tensor)
assert_type(lt.fft.rfft(x), lt.Tensor)
assert_type(lt.random.default_rng(0).normal(size=3), lt.Tensor)
assert_type(x.enqueue("host").wait().platform.name, str)
assert_type(x.shape, tuple[int, ...])
assert_type(lt.plan(x).kernels[0].source, str)
assert_type(lt.stats().compiles, int)
assert_type(x.op, lt.ops.Op)
with lt.use_platform(lt.Platform.select(1e3)):
    assert_type(lt.enqueue(x, x), list[lt.Buffer])
lt.sum(x, axes=0)  # type: ignore[call-arg]
"""


def run(*command, cwd):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["CFLAGS"] = "-O0 -g0"
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder):
    """The interpreter of a new environment that holds only this and what it depends on."""
    venv.create(folder / "environment", symlinks=True)
    python = folder / "environment/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", requirement, cwd=folder)
    return python


def run_first_snippet(python, folder):
    snippet = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (folder / "snippet.py").write_text(snippet)
    run(python, "snippet.py", cwd=folder)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the sources, with its sdist, and the wheel that is built from that."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("lazytensor", "platforms"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.so")
        )
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    run(sys.executable, "-m", "build", "--no-isolation", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def python(source, tmp_path_factory):
    return install(next(source.glob("dist/*.whl")), tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def packages(python):
    return next(python.parent.parent.glob("lib/*/site-packages"))


def test_wheel_runs_the_readme(python, tmp_path):
    run_first_snippet(python, tmp_path)


def test_wheel_holds_every_module_and_needs_only_numpy(source, packages):
    def modules(folder, prefix=""):
        return {prefix / path.relative_to(folder) for path in folder.rglob("*.py")}

    expected = modules(source / "lazytensor") | modules(source / "platforms", "platforms")
    assert modules(packages / "lazytensor") == expected
    installed = {re.split("[-.]", path.name)[0] for path in packages.iterdir()}
    assert installed == {"lazytensor", "numpy", "platformdirs"}
    assert (packages / f"lazytensor-{lt.__version__}.dist-info").exists()


def test_wheel_compiles_a_kernel(python, tmp_path):
    program = "import lazytensor as lt; print((lt.arange(5) * 2).sum().enqueue('native').numpy())"
    assert run(python, "-c", program, cwd=tmp_path) == "20\n"


def test_mypy_accepts_a_typed_program(python, tmp_path):
    (tmp_path / "program.py").write_text(TYPED_PROGRAM)
    options = "--strict", "--python-executable", python
    run(sys.executable, "-m", "mypy", *options, "program.py", cwd=tmp_path)


@pytest.mark.parametrize("prefix", ["lt", "lt.linalg", "lt.Tensor", "lt.exp(lt.zeros(3))[1:]"])
def test_editors_complete_public_names(prefix, packages, tmp_path):
    project = jedi.Project(tmp_path, sys_path=[str(packages)])
    script = jedi.Script(f"import lazytensor as lt\n{prefix}.", project=project)
    owner = eval(prefix)
    public = getattr(owner, "_defined", [name for name in dir(owner) if name[0] != "_"])
    assert set(public) - {completion.name for completion in script.complete()} == set()


def test_import_loads_no_code_generator_and_no_extra():
    program = "import json, sys, lazytensor; print(json.dumps(list(sys.modules)))"
    loaded = set(json.loads(run(sys.executable, "-c", program, cwd=ROOT)))
    late = r"lazytensor\.(compiler\.|platforms|interop)|(cupy|pyopencl|dask|zarr|ml_dtypes)$"
    keys = {f"lazytensor.compiler.plan{name}" for name in ("", ".graph", ".moving", ".structure")}
    assert {name for name in loaded if re.match(late, name)} == keys


@pytest.mark.slow
def test_sdist_runs_the_readme(source, tmp_path):
    run_first_snippet(install(next(source.glob("dist/*.tar.gz")), tmp_path), tmp_path)


@pytest.mark.slow
def test_git_url_runs_the_readme(source, tmp_path):
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Sources", cwd=source)
    run_first_snippet(install(f"git+{source.as_uri()}", tmp_path), tmp_path)

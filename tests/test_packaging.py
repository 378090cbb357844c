"""The package as a user installs it: in a fresh environment, outside the checkout.

These need a package index. The pure wheel is checked by default, and the rest under `-m slow`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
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


NO_COMPILER = {"CC": "no-such-compiler"}


def run(*command, cwd, **variables):
    ours = "PYTHONPATH", "LAZYTENSOR_PURE"
    inherited = {name: value for name, value in os.environ.items() if name not in ours}
    variables = inherited | {"CFLAGS": "-O0"} | variables
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder, **variables):
    """The interpreter of a new environment that holds only this and what it depends on."""
    venv.create(folder / "environment", symlinks=True)
    python = folder / "environment/bin/python"
    # pip would otherwise reuse the wheel that it has built of a commit, compiled or not.
    options = "--no-compile", "--cache-dir", folder / "cache"
    pip = sys.executable, "-m", "pip", "--python", python
    run(*pip, "install", *options, requirement, cwd=folder, **variables)
    return python


def run_main_job(python, modules, folder):
    """With a C compiler, and without."""
    snippet = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    run(python, "-c", snippet, cwd=folder)
    shutil.copy(ROOT / "tests/installed.py", folder)
    on_the_cpu = {"LAZYTENSOR_THRESHOLDS": "cuda=inf,opencl=inf"}
    run(python, "installed.py", modules, "native", cwd=folder, **on_the_cpu)
    run(python, "installed.py", modules, "host", cwd=folder, **on_the_cpu, **NO_COMPILER)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the sources, with their sdist, and the pure wheel that is built from that."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("lazytensor", "platforms"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.so")
        )
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Sources", cwd=folder)
    run(sys.executable, "-m", "build", "--no-isolation", cwd=folder, LAZYTENSOR_PURE="1")
    return folder


@pytest.fixture(scope="module")
def sdist(source):
    return next(source.glob("dist/*.tar.gz"))


@pytest.fixture(scope="module")
def python(source, tmp_path_factory):
    return install(next(source.glob("dist/*-none-any.whl")), tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def packages(python):
    return next(python.parent.parent.glob("lib/*/site-packages"))


def test_pure_wheel_runs_the_main_job(python, tmp_path):
    run_main_job(python, "plain", tmp_path)


def test_sdist_holds_all_that_is_compiled(source, sdist):
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    assert set(run("git", "ls-files", cwd=source).split()) - held == {".gitignore"}


def test_wheel_holds_every_module_and_needs_only_numpy(source, packages):
    def modules(folder, prefix=""):
        return {prefix / path.relative_to(folder) for path in folder.rglob("*.py")}

    expected = modules(source / "lazytensor") | modules(source / "platforms", "platforms")
    assert modules(packages / "lazytensor") == expected
    installed = {re.split("[-.]", path.name)[0] for path in packages.iterdir()}
    assert installed == {"lazytensor", "numpy", "platformdirs"}
    assert (packages / f"lazytensor-{lt.__version__}.dist-info").exists()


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
def test_compiled_wheel_runs_the_main_job(sdist, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist, cwd=tmp_path)
    wheel = next(tmp_path.glob("*.whl"))
    run_main_job(install(wheel, tmp_path, **NO_COMPILER), "compiled", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("modules", ["compiled", "plain"])
@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_sources_install_with_a_compiler_or_without(source, sdist, kind, modules, tmp_path):
    requirement = sdist if kind == "sdist" else f"git+{source.as_uri()}"
    python = install(requirement, tmp_path, **(NO_COMPILER if modules == "plain" else {}))
    run_main_job(python, modules, tmp_path)

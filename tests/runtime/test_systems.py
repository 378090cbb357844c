"""macOS and Windows, as far as Linux can stand in for them: with its own names taken away."""

import os
import subprocess
import sys

import pytest

import lazytensor as lt

from ..faults.processes import ROOT

# Other libraries are imported first, while they can still see where they are.
AS_WINDOWS = """
import ctypes, fcntl, importlib, mmap, os, pkgutil, signal, sys, sysconfig, types
import numpy as np, platformdirs, zarr

zarr.zeros(1)  # Its event loop is made at the first use.

def memory(status):
    assert status[0] == ctypes.sizeof(status) == 64
    status[1] = 6 << 30

def opening(path, flags, *others, dir_fd=None, real=os.open):
    assert dir_fd is None and not os.path.isdir(path)
    return real(path, flags, *others)

def syncing(descriptor):
    assert fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE

def replacing(new, path, real=os.replace):
    for descriptor in os.listdir("/dev/fd"):
        try:
            assert os.readlink(f"/dev/fd/{descriptor}") != os.path.abspath(path)
        except FileNotFoundError:
            pass  # Another thread has closed it.
    real(new, path)

ctypes.windll = types.SimpleNamespace(kernel32=types.SimpleNamespace(GlobalMemoryStatusEx=memory))
os.open, os.fsync, os.replace = opening, syncing, replacing
importlib.import_module("shutil")._use_fd_functions = False
importlib.import_module("shutil")._rmtree_impl = importlib.import_module("shutil")._rmtree_unsafe
missing = {
    os: "fork register_at_fork environb getuid uname sysconf sched_getaffinity killpg preadv "
    "pwritev pread pwrite posix_fallocate",
    mmap: "PROT_READ MADV_DONTNEED",
    signal: "SIGKILL SIGALRM pthread_sigmask",
}
for module, names in missing.items():
    for name in names.split():
        delattr(module, name)
optional = "cupy", "cupyx", "cupy_backends", "dask", "distributed", "pyopencl"
sys.modules.update(dict.fromkeys(("resource", "fcntl", "pwd", *optional)))
os.process_cpu_count = os.cpu_count
sysconfig.get_config_vars()
sys.platform = "win32"

import lazytensor as lt
from lazytensor.compiler import cache
from lazytensor.runtime import system

for module in pkgutil.walk_packages(lt.__path__, "lazytensor."):
    try:
        importlib.import_module(module.name)
    except ImportError as error:
        assert error.name.partition(".")[0] in optional, error
assert system._physical_memory() == 6 << 30 and lt.settings.threads >= 1
try:
    lt.ones(3).enqueue("native")
except lt.PlatformError as error:
    print(error)
cache.keep("key", b"kernel")
assert cache.find("key") == b"kernel"
lt.settings.cache_dir = "elsewhere"
cache.keep("key", b"kernel")
assert cache.find("key") is None

os.environ["LAZYTENSOR_MEMORY_LIMIT"] = "1MiB"
assert lt.settings.memory_limit == 1 << 20
values = np.arange(300_000.0).reshape(600, 500)
for name in ("x.npy", "x.zarr"):
    lt.save(name, values)
    x = lt.load(name)
    assert (x[::7, ::50].numpy() == values[::7, ::50]).all()
    lt.save(name, x[::-1] + 1)
    assert (lt.load(name).numpy() == values[::-1] + 1).all()
    try:
        float(x.sum())
    except OSError as error:
        assert "has been overwritten" in str(error)
        print("gone")
mapped = lt.asarray(np.load("x.npy", mmap_mode="r"))
assert float(mapped.max()) == values.size
"""
APPLES_CLANG = """#!/bin/sh
case "$*" in *=native*) {refusal};; esac
echo '#define __clang__ 1'; echo '#define __ARM_FEATURE_FMA 1'
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it takes away what Linux has")
def test_host_and_files_need_nothing_that_windows_lacks(tmp_path):
    pytest.importorskip("zarr")
    given = {"HOME": tmp_path / "home", "LAZYTENSOR_CACHE_DIR": tmp_path / "home/cache"}
    variables = os.environ | given | {"PYTHONPATH": ROOT, "LAZYTENSOR_PLATFORM": "host"}
    command = [sys.executable, "-c", AS_WINDOWS]
    ran = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.endswith("Use WSL, where they can\ngone\ngone\n")


@pytest.mark.skipif(sys.platform == "win32", reason="it runs a shell script")
@pytest.mark.parametrize(
    ("system", "machine", "refusal", "tuning"),
    [
        ("darwin", "arm64", "", "-arch arm64 -mcpu=native"),
        ("darwin", "arm64", "exit 1", "-arch arm64"),
        ("darwin", "x86_64", "", "-arch x86_64 -march=native"),
        ("linux", "aarch64", "", "-mcpu=native"),
    ],
)
def test_the_compiler_is_asked_for_this_cpu(
    system, machine, refusal, tuning, tmp_path, monkeypatch
):
    from lazytensor.platforms.native.toolchain import GCC_FLAGS, Toolchain

    (compiler := tmp_path / "cc").write_text(APPLES_CLANG.format(refusal=refusal))
    compiler.chmod(0o700)
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(os, "uname", lambda: os.uname_result([""] * 4 + [machine]))
    toolchain = Toolchain(str(compiler))
    assert toolchain.command[1:] == tuning.split() and not {*GCC_FLAGS} & {*toolchain.flags}
    assert "-mcpu=native" not in Toolchain(f"{compiler} -mcpu=cortex-a72").command


def test_a_long_run_of_a_file_is_moved_in_pieces(tmp_path, monkeypatch):
    """macOS refuses 2 GiB at once."""
    from lazytensor.io import raw

    monkeypatch.setattr(raw, "_MOST_MOVED", 1001)
    lt.save(tmp_path / "x.npy", lt.arange(9000.0))
    assert lt.load(tmp_path / "x.npy", "r").tolist() == list(range(9000))

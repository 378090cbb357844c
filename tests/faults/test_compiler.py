"""A C compiler that is missing, fails or hangs."""

import tempfile

import numpy as np
import pytest
from lazytensor.platforms.native import building
from lazytensor.platforms.native.toolchain import Toolchain

import lazytensor as lt

from .processes import run

VALUES = np.arange(2.0**16)
WRITE_JUNK = 'for last; do [ "$before" = -o ] && echo junk > "$last"; before=$last; done; exit 0'
KERNEL_FAULTS = {
    "echo 'out of cheese' >&2; exit 3": "failed:\nout of cheese",
    "kill -9 $$": "failed",
    "sleep 600": "stopped after 1 seconds",
    "exit 0": "could not be loaded",
    WRITE_JUNK: "could not be loaded",
}


@pytest.fixture
def compiler(rediscovered, monkeypatch, tmp_path):
    """Install a compiler that describes itself, and runs a command when it is given a kernel."""

    def install(command):
        path = tmp_path / "cc"
        path.write_text(f'#!/bin/sh\ncase "$*" in *-shared*) {command};; esac\nexec cc "$@"\n')
        path.chmod(0o700)
        monkeypatch.setenv("CC", str(path))
        assert "native" in lt.Platform.available()
        if "sleep 600" in command:
            monkeypatch.setattr(building, "TIMEOUT_SECONDS", 1)

    return install


def updated():
    """A large tensor with a pending write that will be made in place."""
    x = lt.asarray(VALUES)
    x[1:] += 1
    return x, VALUES + (VALUES > 0)


def test_a_compiler_that_crashes_while_vectorising(compiler):
    crash = "echo 'internal compiler error: in extract_insn' >&2; exit 1"
    compiler(f'case "$*" in *-fno-tree-vectorize*) ;; *) {crash};; esac')
    x, expected = updated()
    np.testing.assert_array_equal(x.enqueue("native").numpy(), expected)


def test_no_compiler(rediscovered, settings, monkeypatch):
    monkeypatch.setenv("CC", "/no/such/compiler")
    settings.thresholds = {"native": 0}
    x, expected = updated()
    with pytest.raises(lt.PlatformError, match=r"(?s)/no/such/compiler.*Install a C compiler"):
        x.enqueue("native")
    assert "native" not in lt.Platform.available()
    assert x.enqueue().platform.name == "host"
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("command", KERNEL_FAULTS)
def test_a_named_platform_reports_its_compiler_and_loses_nothing(compiler, command):
    compiler(command)
    x, expected = updated()
    with pytest.raises(lt.CompileError, match=KERNEL_FAULTS[command]):
        x.enqueue("native")
    np.testing.assert_array_equal(x.enqueue("host"), expected)


def test_automatic_selection_warns_once_and_carries_on(compiler, settings):
    compiler("exit 1")
    settings.thresholds = {"native": 0}
    with pytest.warns(RuntimeWarning, match="not using native: the C compiler") as caught:
        for _ in range(3):
            x, expected = updated()
            assert x.enqueue().platform.name == "host"
            np.testing.assert_array_equal(x, expected)
    assert len(caught) == 1


def test_a_compiler_that_recovers_is_used_again(compiler, tmp_path):
    compiler(f"[ -e {tmp_path}/mended ] || {{ {WRITE_JUNK}; }}")
    x, expected = updated()
    with pytest.raises(lt.CompileError):
        x.enqueue("native")
    (tmp_path / "mended").touch()
    np.testing.assert_array_equal(x.enqueue("native"), expected)


def test_jit_keeps_its_argument_when_the_compiler_fails(compiler):
    compiler("exit 1")

    @lt.jit
    def advance(u):
        u[1:] += 1

    x = lt.asarray(VALUES)
    with lt.use_platform("native"), pytest.raises(lt.CompileError):
        advance(x)
    np.testing.assert_array_equal(x.enqueue("host"), VALUES)


def test_no_folder_to_compile_in(rediscovered, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    x, expected = updated()
    with pytest.raises(lt.CompileError, match="gone"):
        x.enqueue("native")
    np.testing.assert_array_equal(x.enqueue("host"), expected)


def test_a_build_goes_on_beside_the_program_and_is_found_on_disk(compiler, tmp_path):
    compiler(f"until [ -e {tmp_path}/go ]; do sleep 0.01; done")
    source = "int answer(void) { return 42; }"
    build = Toolchain().build(source)
    assert not any(build.ready() for _ in range(50))
    (tmp_path / "go").touch()
    assert build.library().answer() == 42
    assert Toolchain().build(source).ready()


def test_a_fork_and_the_exit_leave_a_build_whole(tmp_path):
    script = """
        import os, sys
        from lazytensor.platforms.native.toolchain import Toolchain

        first, second = (Toolchain().build(f"int answer(void) {{ return {k}; }}") for k in (1, 2))
        lt.settings.threads = 3
        print(first.ready(), second.ready(), flush=True)
        if not (child := os.fork()):
            sys.exit(first.library().answer())
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1, first.library().answer())
    """
    (scratch := tmp_path / "scratch").mkdir()
    given = {"LAZYTENSOR_CACHE_DIR": tmp_path / "cache", "TMPDIR": scratch}
    quiet = {"PYTHONWARNINGS": "ignore::DeprecationWarning"}
    assert run(script, **given, **quiet) == "False False\nTrue 1\n"
    assert run(script, **given, **quiet).startswith("True")
    assert list(scratch.iterdir()) == []

"""No state of the disk cache costs more than a compile."""

import errno
import os

import numpy as np
import pytest
from lazytensor.platforms.native import Native

import lazytensor as lt
from lazytensor.compiler import cache

from .processes import finish, start

pytestmark = pytest.mark.usefixtures("rediscovered")


def compiles(platform=None):
    """How many kernels a platform that has just started builds, for one that gives right values."""
    before, values = lt.stats().compiles, np.arange(5.0)
    found = (lt.asarray(values) * 3 + 1).enqueue(platform or Native())
    np.testing.assert_array_equal(found, values * 3 + 1)
    return lt.stats().compiles - before


def entries():
    return list(lt.settings.cache_dir.iterdir())


def test_a_kernel_is_built_once_into_a_private_folder():
    assert [compiles(), compiles()] == [1, 0]
    assert lt.settings.cache_dir.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[: len(b) // 2],
        lambda b: b[:-900] + bytes([b[-900] ^ 1]) + b[-899:],
    ],
    ids=["emptied", "truncated", "flipped"],
)
def test_a_damaged_entry_is_replaced(damage):
    compiles()
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [1, 0]


def test_a_folder_that_cannot_be_made(settings, tmp_path):
    (tmp_path / "file").touch()
    settings.cache_dir = tmp_path / "file" / "cache"
    assert [compiles(), compiles()] == [1, 1]


def test_a_read_only_folder_is_still_read(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    compiles()
    monkeypatch.setattr(cache.tempfile, "mkstemp", refuse)
    monkeypatch.setattr(cache.Path, "touch", refuse)
    assert compiles() == 0
    assert cache.cached("another", lambda: b"binary") == b"binary"
    assert len(entries()) == 1


def test_a_full_disk_leaves_no_partial_entry(monkeypatch):
    class Full:
        def __init__(self, descriptor, mode):
            os.write(descriptor, b"part")
            os.close(descriptor)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache, "open", Full, raising=False)
    assert compiles() == 1
    assert entries() == []


def test_a_folder_that_others_can_write_is_not_trusted():
    compiles()
    lt.settings.cache_dir.chmod(0o777)
    assert compiles() == 1


def test_kernels_for_another_cpu_are_not_loaded(monkeypatch, tmp_path):
    """The same command stands for another machine, where `-march=native` means something else."""
    path = tmp_path / "cc"
    monkeypatch.setenv("CC", str(path))
    for flag in ("", "-D__ANOTHER_INSTRUCTION_SET__"):
        path.write_text(f'#!/bin/sh\nexec cc {flag} "$@"\n')
        path.chmod(0o700)
        assert [compiles(), compiles()] == [1, 0]


def test_the_folder_keeps_to_its_cap_and_keeps_what_is_used(settings):
    settings.cache_limit = 100_000
    for number in range(300):
        cache.cached(str(number), lambda: bytes(1000))
        assert sum(entry.stat().st_size for entry in entries()) <= 100_000
    assert cache.cached("299", pytest.fail) == bytes(1000)


def test_processes_write_and_trim_at_once(tmp_path):
    script = """
        from lazytensor.compiler.cache import cached

        for number in range(400):
            binary = bytes([number % 40]) * 20_000
            assert cached(str(number % 40), lambda: binary) == binary
        print((lt.arange(4.0) * 3).enqueue("native").numpy())
    """
    shared = {"LAZYTENSOR_CACHE_DIR": tmp_path / "shared", "LAZYTENSOR_CACHE_LIMIT": 400_000}
    processes = [start(script, **shared) for _ in range(3)]
    assert [finish(process) for process in processes] == ["[0. 3. 6. 9.]\n"] * 3


@pytest.mark.parametrize(
    "loss",
    [
        "del os.environ['HOME']; pwd.getpwuid = {}.__getitem__",
        "os.environ['HOME'] = '/dev/null'",
        "os.environ['HOME'] = '/' + 'x' * 300",
    ],
    ids=["unknown", "no folder", "unreadable"],
)
def test_without_a_home_only_the_cache_is_lost(loss):
    script = f"""
        import os, pwd
        from lazytensor.__main__ import report
        {loss}
        x = lt.arange(10**6)
        print(int(x.sum()), int((x * 2).sum().enqueue("native").numpy()), len(list(report())) > 9)
        assert not os.path.exists("~")
    """
    unset = dict.fromkeys(["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "LAZYTENSOR_CACHE_DIR"], "")
    assert finish(start(script, **unset)).split() == ["499999500000", "999999000000", "True"]


def test_a_miss_leaves_no_cycle_that_holds_a_buffer(tmp_path):
    script = """
        import gc
        gc.disable()
        x = lt.asarray(np.ones(2**20)) + 1
        x.enqueue("native")
        x[5] = 0
        print(sum(kernel.bytes_moved for kernel in lt.plan(x, platform="native").kernels))
    """
    assert int(finish(start(script, LAZYTENSOR_CACHE_DIR=tmp_path))) < 1000

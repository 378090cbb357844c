"""`python -m lazytensor` describes the machine."""

import os
import subprocess
import sys
from pathlib import Path

import lazytensor as lt


def run(**variables):
    return subprocess.run(
        [sys.executable, "-m", "lazytensor"],
        cwd=Path(lt.__file__).parents[1],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


def test_platforms_thresholds_and_cache_are_listed(tmp_path):
    (tmp_path / "kernel").write_bytes(bytes(2048))
    text = run(LAZYTENSOR_CACHE_DIR=str(tmp_path), LAZYTENSOR_THRESHOLDS="native=123").stdout
    assert all(platform.description in text for platform in lt.Platform.available())
    assert "native=123" in text and f"{tmp_path} (1 file, 2.0 KiB)" in text


def test_a_missing_platform_says_why():
    lines = run(CC="no-such-compiler").stdout.splitlines()
    (native,) = [line for line in lines if line.startswith("  native")]
    assert "not available" in native and "no-such-compiler" in native


def test_a_bad_setting_is_one_line():
    finished = run(LAZYTENSOR_MEMORY_LIMIT="plenty")
    assert finished.returncode == 1
    assert finished.stderr.startswith("lazytensor: LAZYTENSOR_MEMORY_LIMIT='plenty'")

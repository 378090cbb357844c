"""Fixtures that give a test platforms and a cache of its own to break."""

import pytest

import lazytensor as lt
from lazytensor.runtime import selector


@pytest.fixture
def rediscovered(monkeypatch, settings, tmp_path):
    """Platforms are found afresh and chosen automatically, with an empty disk cache."""
    monkeypatch.setattr(selector, "_found", {"host": selector.devices("host")})
    monkeypatch.setattr(selector, "_faulty", {})
    settings.platform = "auto"
    settings.cache_dir = tmp_path / "cache"
    return selector._found


@pytest.fixture
def gpu(rediscovered, settings):
    """An OpenCL device with memory of its own, to which automatic selection sends all work."""
    from tests.fuzz.targets import gpu_schedules

    try:
        device = gpu_schedules()
    except lt.PlatformError as error:
        pytest.skip(str(error))
    rediscovered["opencl"] = [device]
    settings.thresholds = {"opencl": 0, "cuda": float("inf")}
    return device

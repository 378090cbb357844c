"""Fixtures that run a test once on each platform."""

import functools
import os
import sys
import threading
import zlib

import pytest

import lazytensor as lt
from lazytensor.engine.history import history
from lazytensor.engine.recurrence import recurrence
from lazytensor.engine.retention import past
from lazytensor.runtime import places, selector
from lazytensor.runtime.sites import sites
from lazytensor.transforms.passages import outcomes, trie

os.environ["SCIPY_ARRAY_API"] = "1"

COMPILED = ["native", "opencl", "cuda"]
# CI names the platforms that it must not skip.
REQUIRED = os.environ.get("REQUIRED_PLATFORMS", "").split(",")
# An OpenCL kernel takes half a second to build, so by default one in so many of its cases runs.
SAMPLED = {"opencl": 5, "gpu-schedules": 2}


def pytest_addoption(parser):
    parser.addoption("--all-opencl", action="store_true", help="run every case on OpenCL")


def pytest_collection_modifyitems(config, items):
    def is_sampled(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        names = [given.get(f"{kind}platform") for kind in ("", "compiled_", "scheduled_")]
        return zlib.crc32(item.nodeid.encode()) % max(SAMPLED.get(n, 1) for n in names) == 0

    if not config.getoption("--all-opencl"):
        config.hook.pytest_deselected(items=[item for item in items if not is_sampled(item)])
        items[:] = filter(is_sampled, items)


@pytest.fixture(autouse=True)
def cold(monkeypatch):
    """No place is hot at the start of a test, or NumPy would be tested in place of the graph."""
    monkeypatch.setattr("lazytensor.runtime.settings._history_bytes", 64 << 20)
    places.cool()
    places.known.clear()
    sites.clear()
    trie.forget()
    recurrence.family = None
    places.known.grace = 0
    # Nor has an earlier test's work paid for a checkpoint.
    past._is_over = True
    history.trim()


@pytest.fixture
def recorded(monkeypatch):
    """Every pass of a loop builds its nodes."""
    monkeypatch.setattr(outcomes, "outcome_of", lambda *call: True)
    places.cool(sys.maxsize)


def using(name):
    """A platform runs all of a test's work: on `host` too, no loop becomes hot."""
    places.cool(sys.maxsize)
    try:
        with lt.use_platform(name):
            pass
    except lt.PlatformError as error:
        (pytest.fail if name in REQUIRED else pytest.skip)(str(error))
    with lt.use_platform(name) as chosen:
        yield chosen


@pytest.fixture(params=["host", *COMPILED])
def platform(request):
    """Each platform in turn, in use for the whole test."""
    yield from using(request.param)


@pytest.fixture(params=COMPILED)
def compiled_platform(request):
    """Each platform that runs generated kernels."""
    yield from using(request.param)


@functools.cache
def gpu_schedules():
    """The first OpenCL device driven as a GPU, so that machines without one test those kernels."""
    from lazytensor.platforms.opencl.devices import OnGpu

    return OnGpu(selector.named("opencl").handle, 9)


@pytest.fixture(params=[*COMPILED, "gpu-schedules"])
def scheduled_platform(request):
    """Each compiled platform, and OpenCL with a GPU's schedules and memory."""
    simulated = request.param not in COMPILED
    for chosen in using("opencl" if simulated else request.param):
        if simulated and chosen.memory != "host":
            pytest.skip("opencl itself is a GPU here")
        with lt.use_platform(gpu_schedules() if simulated else chosen) as platform:
            yield platform


@pytest.fixture
def settings():
    """`lt.settings`, with every assignment undone afterwards."""
    yield lt.settings
    for name in dir(type(lt.settings)):
        if not name.startswith("_"):
            setattr(lt.settings, name, None)


@pytest.fixture
def in_four_threads():
    """Runs a function of 0 to 3, each in a thread of its own, which Python switches often."""

    def run(work):
        threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        finally:
            sys.setswitchinterval(interval)

    return run

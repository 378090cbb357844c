"""A seeded sample of random programs, and proof that such a sample can fail."""

import inspect
import random
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings, strategies

import lazytensor as lt
from lazytensor.compiler import cpu, gpu, index, memory
from lazytensor.engine import planned

from ..faults.processes import ROOT
from . import targets
from .programs import random_program
from .running import Disagreement, verify


def target(name):
    try:
        return targets.named(name)
    except (lt.PlatformError, ImportError) as error:
        pytest.skip(str(error))


def sample(platform, seeds, large_share, most_checks=1):
    for seed in seeds:
        statements, expected = random_program(
            random.Random(seed).randrange, large_share, most_checks
        )
        try:
            verify(statements, platform, expected)
        except Exception as error:
            error.add_note("\n".join(statements))
            raise


@settings(
    max_examples=200,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(strategies.data())
def test_host_under_hypothesis(source):
    def choose(count):
        return source.draw(strategies.integers(0, count - 1))

    statements, expected = random_program(choose, large_share=0)
    try:
        verify(statements, "host", expected)
    except Exception as error:
        error.add_note("\n".join(statements))
        raise


def test_host():
    sample("host", range(500), large_share=3, most_checks=3)


def test_compiled(compiled_platform):
    sample(compiled_platform, range(8 if compiled_platform.name == "opencl" else 25), 50)


@pytest.mark.parametrize(("name", "count"), [("emulated", 30), ("gpu-schedules", 4), ("nvrtc", 15)])
def test_gpu_code_without_a_gpu(name, count):
    sample(target(name), range(100, 100 + count), large_share=70)


def test_the_long_run_reports_its_count():
    command = [sys.executable, "-m", "tests.fuzz", "--programs", "20", "--jobs", "2"]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "host: 20 programs, 0 failed" in finished.stdout


# Each is a function, a piece of its source, the fault that replaces it, and where to look for it.
PLANTED = {
    "index algebra": (
        index.Index,
        "__mod__",
        "rest.high < divisor",
        "rest.high <= divisor",
        "emulated",
    ),
    "in-place rule": (
        memory._Planner,
        "_reads_are_harmless",
        "if not sharing:",
        "if True:",
        "host",
    ),
    "tail of a fold on a CPU": (
        cpu.CpuWriter,
        "across_lanes",
        "tree[count - 1] = level[count - 1];",
        "",
        "native",
    ),
    "tail of a fold on a GPU": (
        gpu.GpuWriter,
        "across_lanes",
        "if self.lanes.guard",
        "if False",
        "emulated",
    ),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_caught(fault, monkeypatch):
    owner, name, right, wrong, platform = PLANTED[fault]
    function = getattr(owner, name)
    source, scope = textwrap.dedent(inspect.getsource(function)), {}
    assert source.count(right) == 1
    exec(
        "from __future__ import annotations\n" + source.replace(right, wrong),
        function.__globals__,
        scope,
    )
    monkeypatch.setattr(owner, name, scope[name])
    monkeypatch.setattr(planned.records, "_records", type(planned.records._records)())
    monkeypatch.setattr(planned.records, "_weight", 0)
    with pytest.raises(Disagreement):
        sample(
            target(platform),
            range(3000 if platform == "host" else 300),
            0 if platform == "host" else 50,
        )

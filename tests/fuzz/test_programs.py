"""A seeded sample of random programs, and proof that such a sample can fail."""

import inspect
import random
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings, strategies

import lazytensor as lt
from lazytensor.compiler.codegen import cpu, gpu
from lazytensor.compiler.plan import memory
from lazytensor.engine import planned
from lazytensor.regions import index

from ..faults.processes import ROOT
from . import targets
from .programs import random_program
from .running import Disagreement, verify


def target(name):
    try:
        return targets.named(name)
    except (lt.PlatformError, ImportError) as error:
        pytest.skip(str(error))


def sample(platform, seeds, large_share, most_checks=1, first="pass"):
    for seed in seeds:
        statements, expected = random_program(
            random.Random(seed).randrange, large_share, most_checks
        )
        try:
            verify([first, *statements], platform, expected)
        except Exception as error:
            error.add_note("\n".join(statements))
            raise


@settings(
    max_examples=100,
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
    sample("host", range(400), large_share=3, most_checks=3)


def test_compiled(compiled_platform):
    sample(compiled_platform, range(8 if compiled_platform.name == "opencl" else 25), 50)


@pytest.mark.parametrize(("name", "count"), [("emulated", 30), ("gpu-schedules", 4), ("nvrtc", 15)])
def test_gpu_code_without_a_gpu(name, count):
    sample(target(name), range(100, 100 + count), large_share=70)


def test_the_long_run_reports_its_count():
    command = [sys.executable, "-m", "tests.fuzz", "--programs", "20", "--jobs", "2"]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "host: 20 programs, 0 failed" in finished.stdout


def plant(monkeypatch, owner, name, right, wrong):
    """Replace a piece of a method's source, and forget the plans that were made without that."""
    function, scope = getattr(owner, name), {}
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(right) == 1
    faulty = "from __future__ import annotations\n" + source.replace(right, wrong)
    exec(faulty, function.__globals__, scope)
    monkeypatch.setattr(owner, name, scope[name])

    monkeypatch.setattr(planned, "records", type(planned.records)(10_000))


def test_a_fault_in_the_index_algebra_is_caught(monkeypatch):
    plant(monkeypatch, index.Index, "__floordiv__", "rest.high < divisor", "rest.high <= divisor")
    with pytest.raises(Disagreement):
        sample(target("emulated"), range(210, 510), large_share=0)


def test_a_fault_in_the_in_place_rule_is_caught(monkeypatch):
    plant(monkeypatch, memory.Layout, "_reads_are_harmless", "if not sharing:", "if True:")
    with pytest.raises(Disagreement):
        sample("host", range(2000), 0, first="lower('in_place', 'planned', 'blocks')")


def test_a_fault_in_the_tail_of_a_cpu_reduction_is_caught(monkeypatch):
    plant(monkeypatch, cpu.CpuWriter, "across_lanes", "lanes.used}", "lanes.used} / 2 * 2")
    with pytest.raises(Disagreement):
        sample(target("native"), range(300), large_share=50)


def test_a_fault_in_the_tail_of_a_gpu_reduction_is_caught(monkeypatch):
    plant(monkeypatch, gpu.GpuWriter, "across_lanes", "if guard", "if False")
    with pytest.raises(Disagreement):
        sample(target("emulated"), range(300), large_share=50)

"""Work goes where its size, its repeats and its data say."""

import math
import subprocess
import sys

import numpy as np
import pytest
from lazytensor.platforms.native import Native

import lazytensor as lt
from lazytensor.engine import patience, planned, policy
from lazytensor.ops import Op
from lazytensor.runtime import selector
from lazytensor.runtime.counters import counters


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch, settings):
    monkeypatch.setattr(selector, "_faulty", {})
    monkeypatch.setattr(planned, "records", type(planned.records)(10_000))
    settings.thresholds = {"cuda": math.inf, "opencl": math.inf, "native": 1e8}


@pytest.fixture
def gpu(monkeypatch, scheduled_platform):
    """A device with memory of its own, which automatic selection finds under its name."""
    if scheduled_platform.memory == "host":
        pytest.skip("it works on host memory")
    monkeypatch.setitem(selector._found, scheduled_platform.name, [scheduled_platform])
    with lt.use_platform("auto"):
        yield scheduled_platform


def where(tensor):
    return tensor.enqueue().platform.name


def test_select_walks_up_the_ladder(settings):
    assert [lt.Platform.select(size).name for size in (0, 1e6, 1e12)] == ["host", "host", "native"]
    with pytest.raises(ValueError, match="0 or more"):
        lt.Platform.select(-1)


def test_size_is_work_rather_than_the_result():
    assert where(lt.arange(2 * 10**8).sum()) == "native"
    assert where(lt.arange(2 * 10**8)[:5] * 2) == "host"


def test_a_hot_loop_moves_up_and_a_small_one_never_does(monkeypatch):
    monkeypatch.setattr(Native, "has_compiled", lambda self, source: True)
    for size, last in ((10**6, "native"), (100, "host")):
        x = lt.asarray(np.ones(size))
        places = [where(x * k + x) for k in range(60)]
        assert (places[0], places[-1]) == ("host", last)


def test_small_work_starts_no_compiler_and_no_device():
    program = (
        "import sys, lazytensor as lt; print(float((lt.ones(1000) * 2).sum()), "
        "[m for m in sys.modules if m.endswith(('native', 'cupy', 'pyopencl'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2000.0 []\n"


def test_precedence(settings):
    settings.platform = "native"
    assert where(lt.ones(3) + 1) == "native"
    with lt.use_platform("host"):
        assert where(lt.ones(3) + 1) == "host"
        assert where(lt.ones(3, device="native") + 1) == "native"
        assert (lt.ones(3, device="native") + 1).enqueue("host").platform.name == "host"
    with pytest.raises(ValueError, match="unknown platform 'tpu'"):
        lt.ones(3).enqueue("tpu")


def test_data_is_uploaded_once_and_keeps_its_work(gpu):
    x = lt.asarray(np.ones(1000))
    before = lt.stats().transferred_bytes
    y = x + 1
    y.enqueue(gpu)
    assert where(y * x) == where(y.sum()) == gpu.name
    assert lt.stats().transferred_bytes - before == 8000
    assert y.read_value(3) == 2 and lt.stats().transferred_bytes - before == 8008


@pytest.mark.parametrize("is_read", [False, True])
def test_a_loop_moves_once_unless_the_host_reads_its_state(gpu, settings, is_read):
    settings.thresholds = {"native": math.inf, gpu.name: 3e7}
    u, before = lt.asarray(np.ones(1 << 20)), lt.stats().transferred_bytes
    for step in range(60):
        u = u * 0.5 + 1
        u[0] = step
        place = where(u)
        assert not is_read or u.numpy()[0] == step
    # History may also fetch a count.
    arrays = (lt.stats().transferred_bytes - before) // u.nbytes
    assert (place, arrays) == (("host", 0) if is_read else (gpu.name, 1))


def test_thresholds_set_by_hand_walk_the_ladder(gpu, settings):
    settings.thresholds = {**settings.thresholds, "native": 1e4, gpu.name: 1e6}
    places = [where(lt.asarray(np.ones(size)) * 2) for size in (10, 10**5, 10**7)]
    assert places == ["host", "native", gpu.name]


def test_work_that_does_not_fit_a_device_runs_on_the_cpu_with_one_warning(
    gpu, settings, monkeypatch
):
    settings.thresholds = {**settings.thresholds, "native": 1e4, gpu.name: 1e5}
    monkeypatch.setattr(gpu, "capacity", 1 << 20)
    x = lt.asarray(np.ones(10**6))
    with pytest.warns(RuntimeWarning, match="doesn't fit") as caught:
        assert where(x * 2) == where(x * 3) == "native"
    assert len(caught) == 1


def test_calibrate_saves_thresholds_that_later_processes_use(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    subprocess.run([sys.executable, "-m", "lazytensor", "calibrate"], check=True)
    saved = (tmp_path / "lazytensor/thresholds").read_text()
    measured = float(dict(pair.split("=") for pair in saved.split(","))["native"])
    program = "import lazytensor as lt; print(lt.runtime.selector.thresholds()['native'])"
    assert float(subprocess.check_output([sys.executable, "-c", program])) == measured > 0


def passes(step, count):
    """Where each pass of a loop runs."""
    x = lt.asarray(np.ones(2**19))
    return [where(step(x, k)) for k in range(count)]


def test_an_exact_loop_runs_in_numpy_until_its_kernels_are_ready(monkeypatch):
    monkeypatch.setattr(Native, "has_compiled", lambda self, source: False)
    assert set(passes(lambda x, k: (x - k) * x / 3 - x * x, 40)) == {"host"}
    monkeypatch.setattr(Native, "has_compiled", lambda self, source: True)
    assert passes(lambda x, k: (x - k) * x / 3 - x * x, 2)[-1] == "native"


def test_inexact_loops_switch_at_a_count_whatever_the_compiler_does(monkeypatch):
    def switches(is_quick):
        monkeypatch.setattr(Native, "has_compiled", lambda self, source: is_quick)
        monkeypatch.setattr(planned, "records", type(planned.records)(10_000))
        monkeypatch.setattr(patience, "_model", type(patience._model)())
        monkeypatch.setattr(counters, "operations", 0.0)
        functions = lt.exp, lt.log, lt.cos, lt.sin
        monkeypatch.setattr(patience, "FIRST_WAIT", patience.COMPILE_KERNEL)
        steps = [lambda x, k, f=f: f(x + k) for f in functions]
        return [passes(step, 24).index("native") for step in steps]

    counts = switches(False)
    assert counts == switches(True)
    # Only the first kernel is waited for at once.
    assert counts[0] < 5 < max(counts)


def test_a_graph_that_has_come_before_is_not_weighed_again(monkeypatch):
    def step(k):
        u[1:-1] += k * (u[2:] - u[:-2])
        return float(abs(u).max())

    u = lt.asarray(np.zeros(2**18))
    with lt.use_platform("native"):
        for k in range(8):
            if k == 4:
                for name in ("_worth_storing", "_exposed"):
                    monkeypatch.setattr(policy, name, None)
                monkeypatch.setattr(Native, "prepare", None)
                monkeypatch.setattr(Op, "demands", None)
            assert step(k) == 0


def test_a_machine_without_a_gpu_starts_no_driver(monkeypatch, settings):
    settings.thresholds = None
    monkeypatch.setattr(selector, "_found", {"host": selector.devices("host")})
    monkeypatch.setattr(selector, "_lacks_gpu", lambda: True)
    assert lt.Platform.select(1e15).name == "native"
    assert set(selector._found) == {"host", "native"}

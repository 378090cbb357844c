"""Automatic selection passes over what a machine lacks, and naming it says what to do."""

import gc
import re
import sys
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

from .processes import run

WITHOUT = """
    import sys
    {preparation}
    lt.settings.thresholds = {{"{name}": 0}}
    x = lt.arange(5.0) * 2
    try:
        x.enqueue("{name}")
    except lt.PlatformError as error:
        print(error)
    assert "{name}" not in lt.Platform.available()
    assert lt.Platform.select(1e15).name != "{name}"
    assert x.enqueue().platform.name == "host"
    assert x.numpy().tolist() == [0, 2, 4, 6, 8]
"""


@pytest.mark.parametrize(("name", "library"), [("opencl", "pyopencl"), ("cuda", "cupy")])
def test_a_missing_library(rediscovered, settings, monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    settings.thresholds = {name: 0}
    x = lt.arange(5.0) * 2
    with pytest.raises(lt.PlatformError, match=f'pip install "?{library}'):
        x.enqueue(name)
    assert x.enqueue().platform.name == "host"
    np.testing.assert_array_equal(x, [0, 2, 4, 6, 8])


def test_looking_for_a_missing_platform_keeps_no_array_alive(rediscovered, settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    settings.thresholds = {"cuda": 0}
    x = lt.arange(5.0) * 2
    result = weakref.ref(x.enqueue())
    del x
    gc.collect()
    assert result() is None


def test_opencl_with_no_driver(tmp_path):
    pytest.importorskip("pyopencl")
    # PyOpenCL's wheel has a folder of its own for drivers, which it names when it is imported.
    preparation = (
        "import os, pyopencl; os.environ.pop('PYOPENCL_CTX', 0); "
        "os.environ.pop('OCL_ICD_FILENAMES', 0); "
        f"os.environ['PYOPENCL_HOME'] = '{tmp_path}'"
    )
    said = run(WITHOUT.format(name="opencl", preparation=preparation), OCL_ICD_VENDORS=tmp_path)
    assert re.search("'opencl' is not available.*Install your GPU's OpenCL driver", said)


@pytest.fixture
def discovered(monkeypatch):
    """The names of the devices that are found, given those that some drivers of one name list."""
    cl = pytest.importorskip("pyopencl")
    from lazytensor.platforms.opencl import discover

    limits = "max_parameter_size max_mem_alloc_size max_work_group_size"
    limits += " global_mem_size local_mem_size single_fp_config double_fp_config"

    def driver(kind, names):
        own = SimpleNamespace(name="A driver")
        facts = dict.fromkeys(limits.split(), 1024)
        facts |= {"type": kind, "platform": own, "extensions": ""}
        devices = [SimpleNamespace(name=n, version=f"x86_64-linux-{n}", **facts) for n in names]
        own.get_devices = lambda: devices
        return own

    def names(kind, *lists):
        drivers = [driver(getattr(cl.device_type, kind), each) for each in lists]
        monkeypatch.setattr(cl, "get_platforms", lambda: drivers)
        return [platform.handle.name for platform in discover()]

    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    return names


def test_a_pocl_that_does_not_know_the_cpu(discovered):
    with pytest.raises(lt.PlatformError, match=r"too old.*pocl-opencl-icd"):
        discovered("CPU", ["generic"])
    assert discovered("CPU", ["generic"], ["znver3"], ["cpu-znver3"]) == ["znver3"]


def test_drivers_of_one_name_may_have_a_gpu_each(discovered):
    assert discovered("GPU", ["UHD"], ["Arc", "Arc"], ["Arc", "Arc"]) == ["UHD", "Arc", "Arc"]


def test_a_gpu_that_nvrtc_does_not_know(settings, tmp_path):
    pytest.importorskip("cupy")
    from lazytensor.platforms.cuda.toolchain import compiled

    settings.cache_dir = tmp_path
    source = 'extern "C" __global__ void run(float* x) { x[0] = x[1] * x[2] + x[3]; }'
    assert compiled(source, 90).startswith(b"\x7fELF")
    # The driver may fuse a product and a sum, unless they say how to round.
    assert re.search(rb"\.target sm_.*mul\.rn\.f32.*add\.rn\.f32", compiled(source, 990), re.S)
    with pytest.raises(lt.CompileError, match=r"capability 2\.1.*older version of CUDA"):
        compiled(source, 21)


def test_cupy_with_no_driver_or_no_device():
    pytest.importorskip("cupy")
    said = run(WITHOUT.format(name="cuda", preparation=""), CUDA_VISIBLE_DEVICES="")
    assert re.search("CuPy found no GPU.*Install NVIDIA's driver", said)


def test_a_device_without_float64(gpu):
    gpu.target = replace(gpu.target, has_float64=False)
    values = np.arange(7, dtype=np.float32) / 3
    single = lt.asarray(values) * 3 + 1
    assert "double" not in lt.plan(single).kernels[0].source
    assert single.enqueue().platform is gpu
    double = (single.astype(np.float64) / 3).astype(np.float32)
    with pytest.raises(lt.PlatformError, match=r"can't compute in float64.*another platform"):
        double.enqueue(gpu)
    assert "lacks float64" in str(lt.plan(double))
    assert double.enqueue().platform.name == "host"
    np.testing.assert_array_equal(double, ((values * 3 + 1).astype(float) / 3).astype(np.float32))


def test_functions_that_use_float64_on_the_way_run_without_it(gpu):
    gpu.target = replace(gpu.target, has_float64=False)
    values = np.arange(60, dtype=np.float32).reshape(6, 10) ** 2
    for function in (
        lambda xp, x: xp.nanmean(xp.where(x % 3 == 0, np.nan, x), 1),
        lambda xp, x: xp.percentile(x, 37.5, axis=1),
        lambda xp, x: xp.nanquantile(x, 0.3),
        lambda xp, x: xp.linspace(0.1, 7, 10, dtype=np.float32) * x,
        lambda xp, x: xp.histogram(x, 7, (0, 3000))[0],
    ):
        result = function(lt, lt.asarray(values))
        assert not any("double" in each.source for each in lt.plan(result, platform=gpu).kernels)
        found = result.enqueue(gpu)
        assert found.platform is gpu
        np.testing.assert_allclose(found.numpy(), function(np, values), 1e-6, strict=True)


def test_float32_kernels_need_no_float64(gpu):
    x = lt.asarray(np.ones((40, 50), np.float32))
    results = [x.mean(), x.var(0), lt.exp(x) ** 1.5, x // 0.3, x.astype(np.float16), lt.sort(x)]
    results += [lt.nanmean(x)]
    results += [lt.logaddexp(x, 2), lt.deg2rad(x), abs(x * 1j), x.cumsum(1), x @ x.T, x.argmax(1)]
    results += [lt.random.counter_rng(0).standard_normal(9, dtype=np.float32)]
    gpu.target = replace(gpu.target, has_float64=False)
    for result in results:
        kernels = lt.plan(result, platform=gpu).kernels
        assert not any("double" in each.source or "lacks" in each.reason for each in kernels)
        assert gpu in [each.platform for each in kernels]

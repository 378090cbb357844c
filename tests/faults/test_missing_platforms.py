"""Automatic selection passes over what a machine lacks, and naming it says what to do."""

import gc
import re
import sys
import weakref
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


def test_a_pocl_that_does_not_know_the_cpu(monkeypatch):
    cl = pytest.importorskip("pyopencl")
    from lazytensor.platforms.opencl import discover

    def pocl(cpu):
        driver = SimpleNamespace(name="Portable Computing Language")
        device = SimpleNamespace(name=cpu, platform=driver, type=cl.device_type.CPU)
        device.version = f"OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-{cpu}"
        device.double_fp_config, device.max_parameter_size = 1, 1024
        driver.get_devices = lambda: [device]
        return driver

    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(cl, "get_platforms", lambda: [pocl("generic")])
    with pytest.raises(lt.PlatformError, match=r"too old.*pocl-opencl-icd"):
        discover()
    monkeypatch.setattr(cl, "get_platforms", lambda: [pocl("generic"), pocl("znver3")])
    assert [platform.handle.name for platform in discover()] == ["znver3"]


def test_cupy_with_no_driver_or_no_device():
    pytest.importorskip("cupy")
    said = run(WITHOUT.format(name="cuda", preparation=""), CUDA_VISIBLE_DEVICES="")
    assert re.search("CuPy found no GPU.*Install NVIDIA's driver", said)


def test_a_device_without_float64(gpu):
    gpu.has_float64 = False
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


def test_float32_kernels_need_no_float64(gpu):
    x = lt.asarray(np.ones((40, 50), np.float32))
    results = [x.mean(), x.var(0), lt.exp(x) ** 1.5, x // 0.3, x.astype(np.float16), lt.sort(x)]
    results += [lt.logaddexp(x, 2), lt.deg2rad(x), abs(x * 1j), x.cumsum(1), x @ x.T, x.argmax(1)]
    results += [lt.random.counter_rng(0).standard_normal(9, dtype=np.float32)]
    gpu.has_float64 = False
    for result in results:
        assert not any(
            "double" in kernel.source for kernel in lt.plan(result, platform=gpu).kernels
        )

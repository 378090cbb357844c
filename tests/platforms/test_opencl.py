"""What is particular to the `opencl` platform."""

import os
import subprocess
import sys

import numpy as np
import pytest

import lazytensor as lt


@pytest.mark.parametrize("platform", ["opencl"], indirect=True)
def test_it_works_without_a_home(platform, tmp_path):
    kept = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    program = "import lazytensor as lt; print(lt.arange(9).sum().enqueue('opencl').numpy())"
    homeless = kept | {"HOME": os.devnull, "TMPDIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", program], env=homeless) == b"36\n"
    assert not list(tmp_path.glob("lazytensor-*"))


@pytest.mark.parametrize("scheduled_platform", ["opencl", "gpu-schedules"], indirect=True)
def test_no_buffer_passes_the_drivers_limit(scheduled_platform, monkeypatch):
    import pyopencl as cl

    platform = scheduled_platform
    assert platform.largest == platform.handle.max_mem_alloc_size
    sizes, make = [], cl.Buffer

    def noting(context, flags, size=0, hostbuf=None):
        sizes.append(size or hostbuf.nbytes)
        return make(context, flags, size, hostbuf)

    monkeypatch.setattr(platform, "largest", 1 << 19)
    monkeypatch.setattr(cl, "Buffer", noting)
    values = np.arange(2**18, dtype=np.int32)
    np.testing.assert_array_equal((lt.asarray(values) * 3).enqueue().numpy(), values * 3)
    assert max(sizes, default=0) <= 1 << 19 and (sizes or platform.memory != "host")

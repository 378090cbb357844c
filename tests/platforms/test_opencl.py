"""What is particular to the `opencl` platform."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("platform", ["opencl"], indirect=True)
def test_it_works_without_a_home(platform, tmp_path):
    kept = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    program = "import lazytensor as lt; print(lt.arange(9).sum().enqueue('opencl').numpy())"
    homeless = kept | {"HOME": os.devnull, "TMPDIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", program], env=homeless) == b"36\n"
    assert not list(tmp_path.glob("lazytensor-*"))

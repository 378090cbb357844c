"""The main job, for an installed package: installed.py compiled|plain native|host

The arguments say whether the modules for hot work should be compiled, and where large work runs.
"""

import sys

import numpy

import lazytensor
from lazytensor.tensor.core import IS_COMPILED


def diffuse(np, cells, steps):
    u = np.zeros((cells, cells))
    u[1] = 1
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return u


def main(modules, platform):
    assert "site-packages" in lazytensor.__file__
    assert modules == ("compiled" if IS_COMPILED else "plain")
    for size in ((20, 200), (1000, 20)):
        assert numpy.array_equal(diffuse(lazytensor, *size).numpy(), diffuse(numpy, *size))

    n = lazytensor.arange(20_000)
    total = (n[:, None] + n).sum().enqueue()
    assert (total.platform.name, total.numpy()) == (platform, 20_000**2 * 19_999)

    with lazytensor.errstate(invalid="ignore"):
        roots = lazytensor.sqrt(0.5 - diffuse(lazytensor, 20, 1))
    birth = lazytensor.find_nonfinite(roots.sum())
    assert (birth.op, birth.index) == ("sqrt", (1, 0))
    assert lazytensor.grad(lambda x: x**3)(2.0) == 12


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The benchmark's programs are right on every platform, and fuse as they should."""

import numpy as np
import pytest

import lazytensor as lt
from benchmarks.workloads import WORKLOADS
from lazytensor.engine import costs

# Large enough for blocks on the host and for split reductions, and ragged in every axis.
SIZE = 600_011
ONE_KERNEL = """polynomial gelu black_scholes haversine softmax residual_layer_norm stencil
transpose_add rope_repeat_kv image_to_planes game_of_life""".split()  # noqa: SIM905


def check(name, platform):
    function, arrays = WORKLOADS[name].function, WORKLOADS[name].inputs(SIZE)
    expected = function(np, *arrays)
    margin = 1e-5 * np.abs(expected).max() if expected.dtype == np.float32 else 0
    result = function(lt, *map(lt.asarray, arrays))
    last, kernels = result.read_value(-1), len(lt.plan(result).kernels)
    launches = lt.stats().launches
    buffer = result.enqueue()
    assert buffer.platform is platform and lt.stats().launches - launches == kernels
    np.testing.assert_allclose(buffer.numpy(), expected, rtol=1e-12, atol=margin, strict=True)
    np.testing.assert_allclose(last, expected.flat[-1], rtol=1e-12, atol=margin)
    assert kernels == 1 or name not in ONE_KERNEL


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_on_host(name, monkeypatch):
    monkeypatch.setattr(costs, "CACHED_SIZE", 0)
    monkeypatch.setattr(costs, "PLAN_NODE", 0)
    with lt.use_platform("host") as host:
        check(name, host)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_compiled(name, scheduled_platform):
    check(name, scheduled_platform)

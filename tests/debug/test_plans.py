"""plan describes an evaluation without running it, and profile one that ran."""

import time

import numpy as np
import pytest

import lazytensor as lt

SIDE = 512


def layer():
    x = lt.asarray(np.ones((SIDE, SIDE), np.float32))
    product = (x * 2) @ x
    return lt.tanh(product).mean(axis=1)


def test_plan_runs_nothing_and_names_the_users_ops(platform):
    result = layer()
    before = lt.stats()
    plan = lt.plan(result)
    assert lt.stats() == before and result.op.buffer is None
    ops = [op for kernel in plan.kernels for op in kernel.ops]
    assert list(dict.fromkeys(ops)) == ["multiply", "matmul", "tanh", "mean"]
    assert plan.platform is platform and plan.reason in repr(plan)
    assert plan.transferred_bytes == (0 if platform.memory == "host" else 4 * SIDE**2)
    assert "product = (x * 2) @ x" in repr(plan)
    for kernel in plan.kernels:
        assert kernel.reason in repr(plan) and kernel.source.strip().splitlines()[-1] in str(plan)


def test_fused_ops_are_one_kernel(compiled_platform):
    x = lt.asarray(np.ones(SIDE**2))
    (kernel,) = lt.plan(lt.exp(x) + 1, platform=compiled_platform.name).kernels
    assert kernel.platform == kernel.platform.name == compiled_platform.name
    assert kernel.ops == ("exp", "add") and kernel.bytes_moved >= 2 * x.nbytes


def test_stored_values_need_no_kernel():
    plan = lt.plan(lt.asarray([1.0]))
    assert plan.kernels == () and "Nothing to run" in str(plan)


def test_plan_refuses_what_is_not_a_tensor():
    with pytest.raises(TypeError, match="at least one tensor"):
        lt.plan()
    with pytest.raises(TypeError, match="not list"):
        lt.plan([lt.ones(3)])


def test_profile_adds_up_the_launches_of_each_planned_kernel(platform):
    planned = lt.plan(layer()).kernels
    with lt.profile() as outer, lt.profile() as profile:
        for _ in range(3):
            layer().enqueue()
    layer().enqueue()
    assert len(profile.kernels) == len(outer.kernels) == len(planned)
    for timed, kernel in zip(profile.kernels, planned, strict=True):
        assert (timed.ops, timed.lines, timed.launches) == (kernel.ops, kernel.lines, 3)
        assert timed.bytes_moved == 3 * kernel.bytes_moved
        assert timed.gigabytes_per_second == timed.bytes_moved / timed.seconds / 1e9
    assert "lt.tanh(product).mean(axis=1)" in str(profile)


def test_an_empty_profile_says_why():
    with lt.profile() as profile:
        layer()
    assert profile.kernels == () and "enqueue" in str(profile)


def test_a_profile_has_all_the_time_by_line_and_activity():
    with lt.use_platform("native"), lt.profile() as profile:
        x = lt.asarray(np.ones((300, 300)))
        time.sleep(0.02)
        y = lt.tanh(x) * 1.25
        y.enqueue("native")
        lt.polyder(y[0])
    lines = {line.source: line for line in profile.lines}
    assert lines["time.sleep(0.02)"].activities.keys() == {"python"}
    assert lines["y = lt.tanh(x) * 1.25"].activities.keys() >= {"recording", "kernels"}
    assert lines['y.enqueue("native")'].activities.keys() >= {"planning", "compiling"}
    assert "forwarded" in lines["lt.polyder(y[0])"].activities
    assert profile.seconds == pytest.approx(sum(line.seconds for line in profile.lines))
    assert profile.activities["kernels"] == pytest.approx(sum(k.seconds for k in profile.kernels))

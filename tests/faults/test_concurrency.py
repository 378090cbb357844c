"""Threads, tasks and processes."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime import selector

from .processes import run


@pytest.fixture
def restless():
    """Threads take turns as often as they can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def in_threads(work, count=4):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


def test_threads_share_pending_nodes(platform, restless):
    values = np.arange(2.0**15) % 11
    shared = [lt.asarray(values) * 2 + turn for turn in range(15)]
    double = lt.jit(lambda u: u * 2)

    def work(number):
        with lt.use_platform(platform):
            for turn, tensor in enumerate(shared):
                own = tensor.copy()
                own[:100] += number
                expected = values * 2 + turn
                assert tensor.read_value(77) == expected[77]
                np.testing.assert_array_equal(double(tensor), expected * 2)
                expected[:100] += number
                np.testing.assert_array_equal(own, expected)

    in_threads(work)
    for turn, tensor in enumerate(shared):
        np.testing.assert_array_equal(tensor, values * 2 + turn)


def test_readers_see_whole_updates_while_a_thread_writes_in_place(platform, restless):
    x, done = lt.asarray(np.zeros(2**15, np.int32)), threading.Event()

    def work(number):
        with lt.use_platform(platform):
            if number == 0:
                try:
                    for _ in range(150):
                        x[:4000] += 1
                        x.enqueue()
                finally:
                    done.set()
            while not done.is_set():
                seen = x if number == 1 else x + 0
                first = seen.read_value(0)
                values = seen.numpy()[:4000]
                assert values.min() == values.max() and (number == 1 or values[0] == first)

    in_threads(work, 3)
    assert x.read_value(3999) == 150


def own(x, number):
    """Which elements one of four threads writes."""
    return np.arange(x.size).reshape(x.shape) % 4 == number


def _rows(x, number):
    x[number::4] += 1


_jitted_rows = lt.jit(_rows)
WRITES = {
    "slices": "x[number::4] = turn + 1",
    "+=": "x[:, number::4] += 1",
    "masks": "x[own(x, number)] = turn + 1",
    "mask +=": "x[lt.asarray(own(x, number))] += 1",
    "indices": "x[np.arange(number, len(x), 4)] += 1",
    "at": "lt.add.at(x, np.arange(number, len(x), 4), 1)",
    "out": "lt.add(x[number::4], 1, out=x[number::4])",
    "where": "lt.add(x, 1, out=x, where=own(x, number))",
    "copyto": "lt.copyto(x, turn + 1, where=own(x, number))",
    "put": "lt.put(x, np.flatnonzero(own(x, number)), turn + 1)",
    "flat": "x.flat[number::4] = turn + 1",
    "fill": "x[number::4].fill(turn + 1)",
    "loans": "np.asarray(x[number::4])[:] = turn + 1",
    "jit": "_jitted_rows(x, number)",
    "jit on views": "_jitted_rows(x[number::4][None], 0)",
    "mixed": "exec(WRITES[['slices', 'out', 'indices', 'jit'][number]])",
    "in numpy": "lt.place(x[number::4], np.ones(x[::4].shape, bool), turn + 1)",
    "beside numpy": "exec(WRITES[['in numpy', 'slices'][number % 2]])",
}


@pytest.mark.parametrize("shape", [(8, 8), (64, 512)], ids=["small", "large"])
@pytest.mark.parametrize("write", WRITES)
def test_threads_that_write_different_elements_lose_no_write(restless, write, shape):
    x, turns, start, finished = lt.asarray(np.zeros(shape)), 12, threading.Barrier(6), []
    reads = lt.Tensor.numpy, np.array, lambda x: (x[1:] * 1).numpy(), lambda x: x.read_value(3)

    def work(number):
        start.wait(60)
        if number >= 4:
            while len(finished) < 4:
                assert all(0 <= read(x).min() <= turns for read in reads)
            return
        try:
            for turn in range(turns):
                exec(WRITES[write], globals() | {"x": x, "number": number, "turn": turn})
                if turn % 3 == number:
                    x.enqueue()
        finally:
            finished.append(number)

    in_threads(work, 6)
    np.testing.assert_array_equal(x, turns)


def test_a_write_by_numpy_is_not_lost_to_another_threads(restless):
    x, done = lt.asarray(np.zeros((2, 2**15))), threading.Event()

    def work(number):
        while number and not done.is_set():
            x[1] += 1
        try:
            for turn in range(0 if number else 150):
                lt.place(x[0], np.ones(2**15, bool), turn)
                assert x[0].min() == turn
        finally:
            done.set()

    in_threads(work, 2)


def test_use_platform_is_local_to_a_thread(settings):
    settings.platform = "auto"
    meeting = threading.Barrier(2)

    def work(number):
        with lt.use_platform(["host", "native"][number]):
            meeting.wait(60)
            name = (lt.arange(3.0) * 3).enqueue().platform.name
            meeting.wait(60)
        return name, selector.requested()

    assert in_threads(work, 2) == [("host", None), ("native", None)]


def test_use_platform_is_local_to_a_task():
    async def work(name):
        with lt.use_platform(name):
            await asyncio.sleep(0)
            return (lt.arange(3.0) * 3).enqueue().platform.name

    async def both():
        return await asyncio.gather(work("native"), work("host"))

    assert asyncio.run(both()) == ["native", "host"]


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_child_processes_work_on_the_cpu(method):
    said = run(
        f"""
        import multiprocessing, operator

        x = lt.asarray(np.ones(2**20))
        assert (x * 2).sum().enqueue("native").numpy() == 2**21
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            print(pool.apply(lt.sum, (x * 3,)))
            if "{method}" == "fork":
                pool.close(); pool.join()
        def child():
            for name in ("host", "native"):
                assert (x * 3 + 1).sum().enqueue(name).numpy() == 2**22
        if "{method}" == "fork":
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start(); process.join()
            assert process.exitcode == 0
    """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert float(said) == 3 * 2**20


def test_a_fork_while_another_thread_updates_in_place():
    run(
        """
        import os, threading

        x, done = lt.asarray(np.zeros(2**22, np.int32)), threading.Event()
        def write():
            while not done.is_set():
                x[:] += 1
                x.enqueue("native")
        x[:] += 1
        x.enqueue("native")
        writer = threading.Thread(target=write)
        writer.start()
        codes = []
        for _ in range(12):
            done.wait(0.01)
            if not (child := os.fork()):
                values = x.numpy()
                os._exit(int(values.min() != values.max()))
            codes.append(os.waitpid(child, 0)[1])
        done.set()
        assert not any(codes), codes
    """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )


def test_a_forked_child_is_told_to_use_spawn_for_device_data(gpu):
    said = run(
        """
        import os
        from tests.fuzz.targets import gpu_schedules

        gpu = gpu_schedules()
        x = lt.asarray(np.ones(9, np.float32)) * 2
        x.enqueue(gpu).wait()
        if not (child := os.fork()):
            reads = x.numpy, (x + 1).numpy, lambda: x.read_value(3)
            for touch in (*reads, lambda: (x + 1).enqueue("opencl")):
                try:
                    touch()
                except lt.PlatformError as error:
                    print(error, flush=True)
            assert (lt.arange(4) * 2).enqueue("host").numpy().sum() == 12
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert x.numpy().sum() == 18
    """,
        PYTHONWARNINGS="ignore",
    )
    assert said.count('get_context("spawn")') == 4


def test_the_interpreter_exits_cleanly_with_work_in_flight(platform):
    run(f"""
        import threading

        x, begun = lt.asarray(np.ones(2**21, np.float32)), threading.Event()
        def work():
            while True:
                (x * 2 + 1).enqueue("{platform}")
                begun.set()
        threading.Thread(target=work, daemon=True).start()
        begun.wait()
        y = (x * 3 + 1).enqueue("{platform}")
    """)

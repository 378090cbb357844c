"""Ctrl-C stops long work, and never leaves an update half done."""

import itertools
import signal
import sys

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime import buffer

from .processes import run
from .storms import KINDS

ENDLESS = """
    import os, signal, threading
    from lazytensor.engine.evaluation import preview

    signal.signal(signal.SIGINT, signal.default_int_handler)
    x = lt.asarray(np.ones(2**16))
    x[1:] += 1
    with lt.use_platform("{platform}"):
        total = (lt.arange(10**13) % 7 * x[5]).sum()
        preview([total.op])[1].get_ready()
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {action}
        except KeyboardInterrupt:
            print("stopped")
    assert x.numpy().sum() == 2**17 - 1
"""


@pytest.mark.parametrize("name", ["host", "native", "opencl"])
def test_hours_of_work_are_stopped(name):
    if name not in lt.Platform.available() or lt.runtime.selector.named(name).memory != "host":
        pytest.skip("a GPU can't be stopped in the middle of a kernel")
    assert run(ENDLESS.format(platform=name, action="total.numpy()")) == "stopped\n"


def test_a_long_read_is_stopped():
    assert run(ENDLESS.format(platform="host", action="total.read_value(0)")) == "stopped\n"


def test_a_long_conversion_is_stopped():
    assert run(ENDLESS.format(platform="host", action="np.asarray(total)")) == "stopped\n"


def interrupted_at(count, action):
    """Whether an action is still running when Ctrl-C comes, at its `count`th Python call."""

    def watch(frame, event, argument):
        nonlocal count
        if event == "call" and frame.f_code.co_name != "__del__":
            count -= 1
            if count < 0:
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, handler)
    return count < 0


def advance(u):
    u[: len(u) // 16] += 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["host", "native"])
@pytest.mark.parametrize("step", [advance, lt.jit(advance)], ids=["plain", "jit"])
def test_an_update_is_whole_wherever_the_interrupt_lands(settings, name, step):
    settings.history_limit = 0
    size = 2**15

    def update():
        step(x)
        lt.enqueue(x, x[::2] * 2)

    with lt.use_platform(name):
        x = lt.asarray(np.zeros(size, np.int32))
        update()
        for count in range(0, 3000, 3):
            before = int(x.read_value(0))
            stopped = interrupted_at(count, update)
            values = np.array(x)
            assert values[0] in ((before, before + 1) if stopped else (before + 1,))
            assert (values[: size // 16] == values[0]).all() and not values[size // 16 :].any()
            if not stopped:
                break
    assert 50 < count < 2997


def test_signals_at_random_moments():
    assert run("from tests.faults.storms import storm; storm(12)") == "864 signals\n"


@pytest.mark.parametrize("style", ["plain", "jit"])
@pytest.mark.parametrize("platform", ["host", "native"])
def test_a_signal_at_every_moment_loses_no_value_and_leaves_errstate_alone(platform, style):
    script = f"from tests.faults.storms import comb; comb({platform!r}, 'small', {style!r})"
    assert run(script) == ""


def test_planning_leaves_no_finaliser_in_which_an_interrupt_would_be_lost():
    script = """
        import gc, sys
        x, picks = lt.asarray(np.ones((300, 300))), lt.asarray(np.arange(0, 300, 2))
        with lt.use_platform("native"):
            (x + 1).numpy()
            gc.collect()
            calls = set()
            sys.setprofile(lambda frame, event, _: calls.add(frame.f_code.co_qualname))
            (x[picks, 1:] * x[::2, :-1]).sum(axis=0).numpy()
            del picks
            gc.collect()
            sys.setprofile(None)
        print("Value.__new__" in calls, [name for name in calls if name.endswith(">.remove")])
    """
    assert run(script) == "True []\n"


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_a_signal_at_every_moment_of_every_kind_of_loop(kind):
    assert run(f"from tests.faults.storms import comb; comb(*{kind})") == ""


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_a_thousand_signals_in_every_kind_of_loop(kind):
    assert run(f"from tests.faults.storms import storm; storm(1000, [{kind}])") == "6000 signals\n"


class Alarm:
    def __call__(self, number, frame):
        raise ValueError("rung")


def ring_once(number, frame):
    signal.signal(number, signal.SIG_IGN)
    raise TimeoutError("rung")


@pytest.mark.parametrize("handler", [Alarm(), ring_once], ids=["object", "once"])
@pytest.mark.parametrize("stage", ["discover", "compile", "launch"])
def test_a_handlers_error_is_not_taken_for_a_platforms(
    rediscovered, settings, monkeypatch, stage, handler
):
    from lazytensor.platforms import native

    def ring(*arguments):
        monkeypatch.setattr(*place, original)
        signal.raise_signal(signal.SIGUSR1)

    place = {"discover": (native, "discover"), "compile": (native.Native, "compile")}.get(
        stage, (native.Native, "inside")
    )
    original, earlier = getattr(*place), signal.signal(signal.SIGUSR1, handler)
    monkeypatch.setattr(*place, ring)
    settings.thresholds = {"native": 0}
    x = lt.arange(5.0) * 2
    try:
        with pytest.raises((ValueError, TimeoutError), match="rung"):
            x.enqueue()
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert x.enqueue().platform.name == "native"


def test_what_a_handler_keeps_while_the_same_is_being_taken_never_changes(monkeypatch):
    u, kept, tracked = lt.asarray(np.zeros(2**18)), [], buffer.tracked

    def interrupted(*args, **kwargs):
        monkeypatch.setattr(buffer, "tracked", tracked)
        kept.append(u.numpy())
        return tracked(*args, **kwargs)

    monkeypatch.setattr(buffer, "tracked", interrupted)
    u.numpy()
    u += 1
    u.enqueue()
    assert not kept[0].any()


def test_a_handlers_write_into_an_input_of_a_passage_is_not_lost():
    def step(u, w):
        (found := u + 1 + 0 * w).enqueue()
        return found

    def hear(frame, event, function):
        if event in ("call", "c_return") and next(moments) == moment:
            w[...] += 1

    with lt.use_platform("native"):
        for moment in itertools.count():
            u, w, moments = *(lt.asarray(np.zeros(6)) * 1 for _ in "uw"), itertools.count()
            lt.enqueue(u, w)
            for k in range(5):
                sys.setprofile(hear if k == 4 else None)
                try:
                    u = step(u, w)
                finally:
                    sys.setprofile(None)
            if next(moments) <= moment:
                break
            assert (w.numpy()[0], u.numpy()[0]) == (1, 5), moment
    assert moment > 20

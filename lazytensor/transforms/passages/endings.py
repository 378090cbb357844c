"""Decides whether a passage ends by building its nodes or by replaying a scene.

A scene stores every tensor that outlives the passage, where the engine might leave some pending.
So it is played only if that costs less than the nodes would.
The build compiles this module if it can.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...engine.evaluation import choose_target, evaluate
from ...engine.policy import is_affordable
from ...engine.recurrence import recurrence
from ...ops.graph import pending
from ...ops.leaves import External
from ...ops.node import LARGE_SIZE, MINOR, Op, graph_lock
from ...runtime import selector
from ...runtime.errors import HalfWrittenError
from ...runtime.interrupts import let_through, uninterrupted
from ...runtime.platform import Platform
from ...runtime.selector import PlatformLike
from ...runtime.sites import rehearsed
from ...tensor.deferral import Passage, living, remains, state
from ...tensor.tensor import Tensor
from ..encore import is_undisturbed
from . import trie
from .building import build
from .drift import Drift
from .outcomes import apart
from .scenes import Overtaken, Scene
from .steps import Step

# Cython would take this builtin exactly, and endings.pxd gives a C type in its place.
Flag = bool

# A passage is recorded when it has come this many times, with nothing new varying in the last.
SIGHTINGS = 2
# A platform stores this many times its `overhead` in elements while one call's nodes are built ...
_CALL = 64
# ... and the engine takes as long as this many calls to evaluate any graph.
_EVALUATION = 8
# Beside an array that takes this many calls' time to store, Python's time is nothing.
_MOST_CALLS_A_RESULT = 256
_LEAST_CUT, _MOST_ENDINGS = 4, 8
# On a CPU, storing all that is alive at a cut undoes what replaying this many calls has saved.
_CUT_CALLS = 64


class _Ending:
    """What is known of the passages that have the same calls, and leave the same tensors."""

    def __init__(self, passage: Passage) -> None:
        self.drift = Drift(passage)
        self.scene: Scene | None = None
        self.patience = SIGHTINGS
        # The nodes of a ragged loop would need a plan of their own, which nothing else would use.
        self.wait = 0 if passage.turn.step.is_ragged else SIGHTINGS
        self.is_refused = False
        self.rent = 0.0
        """What it has lost, in elements, for want of its inputs' values."""

    def is_due(self, passage: Passage) -> Flag:
        """Count a sighting. Each scene that has proved too narrow doubles the wait for the next."""
        if not self.drift.allows(passage):
            self.drift.widen(passage)
            if self.scene is not None:
                self.scene, self.wait, self.patience = None, self.patience, 2 * self.patience
        self.wait -= 1
        return self.wait <= 0


def cut(passage: Passage) -> None:
    """End a passage of which no value has been asked for."""
    recurrence.earn(-_CUT_CALLS)
    # The nodes that this makes are no run of the call that comes next.
    with rehearsed():
        if passage.turn.step.calls >= _LEAST_CUT:
            finish(passage, ())
        build(passage)


def finish(
    passage: Passage | None, asked: Sequence[Tensor], platform: PlatformLike | None = None
) -> None:
    """Replay a passage, if it is time. Otherwise it is left as it is."""
    if passage is None or not is_undisturbed():
        return
    with graph_lock:
        if passage.is_torn:
            return
        # A signal's handler must not add to it. That, or a thread, may still end it at any time.
        passage.is_torn = True
        inputs = passage.inputs
    target = _target(passage, inputs, platform) if passage.ended_at is None else None
    if target is not None:
        _replay(passage, inputs, asked, target, platform is not None)
    passage.is_torn = False


def _replay(
    passage: Passage, inputs: list[Any], asked: Any, target: Platform, is_named: Flag
) -> None:
    step, made = passage.turn.step, living(passage)
    key = remains(inputs, made, asked)
    ending = step.endings.get(key)
    if ending is None:
        if len(step.endings) >= _MOST_ENDINGS:
            step.endings.clear()
        ending = step.endings[key] = _Ending(passage)
        ending.is_refused = None in [each._fields[2] for each in made.values()]
    if ending.is_refused or not ending.is_due(passage):
        return
    try:
        if ending.scene is None:
            with graph_lock, uninterrupted():
                ending.scene = apart(Scene, passage, ending.drift, *key)
            trie.grown(ending.scene.nodes)
        scene, call, calls = ending.scene, _CALL * target.overhead, step.calls
        saving = call * (calls + (_EVALUATION if asked else -1))
        pays = scene.surplus <= saving and scene.largest <= _MOST_CALLS_A_RESULT * call
        waiting = [inputs[k][1] for k in scene.arrays if inputs[k][1].buffer is None]
        # Giving those values takes an evaluation, beside which a replay costs a few calls.
        saving = call * max(calls + 1 - _LEAST_CUT, 0)
        if pays and (not waiting or _gets_values(waiting, ending, target, saving)):
            is_chosen = is_named or step.pin or selector.requested()
            scene.play(passage, inputs, [*made.values()], target if is_chosen else None)
            recurrence.earn(calls)
            state.is_away = target.memory != "host"
    except Overtaken:
        pass
    except Exception as error:
        let_through(error)
        # A warning that a filter has made an error comes only once.
        if passage.ended_at is not None or isinstance(error, HalfWrittenError | Warning):
            raise
        # If the error is the work's own, its nodes will raise it when they are read.
        ending.is_refused, ending.scene = True, None


def _target(passage: Passage, inputs: list[Any], platform: PlatformLike | None) -> Platform | None:
    """The compiled platform that the engine would send the passage's work to, if that is plain."""
    step = passage.turn.step
    pin = step.pin
    if platform == "auto":
        return None
    named = selector.named(platform or pin) if platform or pin else selector.requested()
    named = named or _likeliest(step, inputs)
    return named if named and named.overhead and (not pin or named is selector.named(pin)) else None


def _likeliest(step: Step, inputs: list[Any]) -> Platform | None:
    """The device that has one of the inputs, or else the CPU, if recording gains there."""
    sources = [source for _, source, _ in inputs]
    waiting = pending([each for each in sources if each.buffer is None])
    buffers = (each.buffer for each in (*sources, *waiting))
    found = next((b.platform for b in buffers if b and b.platform.memory != "host"), None)
    if not found and recurrence.family and _gains_on_a_cpu(step):
        return selector.candidate("native")
    return found


def _gains_on_a_cpu(step: Step) -> Flag:
    """Hot work is far quicker on elements and rows, and a ragged passage's plan is used once.

    Building such passages uses up their loop's credit, which ends the recording.
    """
    return MINOR * step.large_calls >= step.calls and not step.is_ragged


def _gets_values(waiting: list[Op], ending: _Ending, target: Platform, saving: float) -> Flag:
    """Whether some inputs get their values, which they do once the lack has cost as much."""
    ending.rent += saving
    if not all(map(is_affordable, waiting)) or sum(node.size for node in waiting) > ending.rent:
        return False
    with graph_lock:
        if any(isinstance(node, External) and not node.buffer for node in pending(waiting)):
            return False
        ending.rent = 0
        is_small = all(node.state.reach < LARGE_SIZE for node in waiting)
        evaluate(waiting, choose_target(waiting, None) if is_small else target, unasked=True)
    return True

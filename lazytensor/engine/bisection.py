"""Finds the reruns about a birth with their own kernels, so that NumPy has only those to replay."""

from __future__ import annotations

from typing import Any

from ..runtime import flags
from .checkpoints import count_nonfinite
from .journal import RERUN
from .recall import Replay, Step, ancestry, needs, on_host
from .retention import past

_SAMPLES = 16
_MOST_OPENED = 1


@flags.quiet
def approached(number: int) -> tuple[list[Step], dict[int, Any]]:
    """The steps to about the first run to leave a value more NaNs and infinities, `opened`."""
    known: dict[int, Any] = {}
    least, counts = None, past.counts()
    while True:
        steps = ancestry([number], needs, known, is_whole=True)
        reruns, last = {step.number for step in steps if step.kind == RERUN}, steps[-1]
        if not (reruns or known):
            return steps, known
        is_result = not reruns.isdisjoint(last.operands)
        selves = [step.number for step in steps if is_result and step.how is last.how]
        if len(selves) <= _MOST_OPENED:
            return opened([number], known)
        samples = [*selves[: -1 : -(-len(selves) // _SAMPLES)], number]
        replay, clean, place = Replay(steps), 0, 0
        end = samples[-2] if number in counts else number
        for step, value in replay:
            if step.number in samples:
                count = counts[step.number] = count_nonfinite(value)
                least = count if least is None else least
                clean = samples.index(step.number) + 1 if count <= least else 0
            if clean and not replay.is_amid_results:
                place, known, clean = clean, replay.alive(), 0
            if step.number >= end and not clean:
                break
        if least is not None and counts[number] <= least:
            return opened(samples[:1], {})
        number = samples[place]


@flags.quiet
def opened(numbers: list[int], known: dict[int, Any]) -> tuple[list[Step], dict[int, Any]]:
    """The steps to some others, with only the latest reruns looked into, and their known values."""
    steps = ancestry(numbers, needs, known, is_whole=True)
    reruns = [k for k, step in enumerate(steps) if step.kind == RERUN]
    if len(reruns) > _MOST_OPENED:
        replay, edge = Replay(steps), steps[reruns[-_MOST_OPENED] - 1]
        known = known | next(replay.alive() for step, _ in replay if step is edge)
    elif not (reruns or known):
        return steps, known
    known = {number: on_host(value) for number, value in known.items()}
    return ancestry(numbers, needs, known), known

"""A loop's past in a notebook: a slider over an array's, and a plot of an element's."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import numpy as np

from ..engine.recall import MOST_REPLAYED, Step, as_node
from ..engine.retention import past
from ..ops.movement import Mapped
from ..ops.node import Op, graph_lock
from ..regions.walker import read
from ..runtime.errors import OverwrittenError
from ..tensor.handle import Handle
from .heatmap import NAN_COLOUR, RAMP, HeatMap, heat_map
from .inspector import Element
from .markup import faint, rgb, tag
from .nonfinite import find_nonfinite
from .timeline import Runs
from .wording import Line, is_repeated, subscript

_FRAMES = 32
# Element-operations that showing a tensor may replay: a second or two of NumPy's.
_MOST_WORK = 2**31
_WIDTH, _HEIGHT, _MARGIN = 360, 110, 8
_MARK = rgb(NAN_COLOUR)

# The frames are the slider's siblings. Where scripts are not allowed, the last stays on show.
_SHOW = (
    "var runs=JSON.parse(this.dataset.runs),at=runs.reduce((best,run,k)=>"
    "Math.abs(run-this.value)<Math.abs(runs[best]-this.value)?k:best,0);"
    "[...this.parentNode.firstChild.children].forEach((frame,k)=>frame.hidden=k!=at)"
)


def _past_of(node: Op) -> Runs | None:
    has_past = node.state.forgotten or is_repeated(node.origin) or isinstance(node, Mapped)
    return Runs(node) if has_past and node.reach <= MOST_REPLAYED else None


def _affordable(steps: list[Step]) -> list[Step]:
    """The latest of some runs, as far back as they are quick to replay."""
    work, epochs = 0, set()
    for epoch in reversed(past.epochs.copy().values()):
        if steps and epoch.start <= steps[-1].number and (work := work + epoch.work) <= _MOST_WORK:
            epochs.add(epoch)
    return [step for step in steps if past.epoch_of(step.number) in epochs]


def slider(tensor: Handle, figure: Callable[[HeatMap], str]) -> str | None:
    """Pictures of some of a tensor's runs, of which a slider picks one, unless it has no past."""
    with graph_lock:
        node = tensor._cell.current()
        if not (earlier := _past_of(node)) or len(quick := _affordable(steps := earlier.steps)) < 2:
            return None
        chosen = {quick[round(k)].run for k in np.linspace(0, len(quick) - 1, _FRAMES)}
        birth = find_nonfinite(tensor)
        spoilt = _first_after(steps, birth._step) if birth else None
        chosen |= {steps[k].run for k in (spoilt - 1, spoilt)} if spoilt else set()
        shown = [step for step in steps if step.run in chosen]
        try:
            maps = [
                heat_map(tensor._through(as_node(value))) if value.shape == node.shape else None
                for value in earlier.frames(shown, "showing it")
            ]
        except (OverwrittenError, ValueError):
            return None
    pictures = {step.run: each for step, each in zip(shown, maps, strict=True) if each}
    if len(pictures) < 2:
        return None
    first, *_, last = runs = list(pictures)
    place = Line.of(earlier.origin).place
    parts = [
        f"<div{' hidden' * (run != last)}>{figure(each)}"
        f"{faint(f'after run {run:,} of {place}')}</div>"
        for run, each in pictures.items()
    ]
    bar = (
        f'<input type="range" aria-label="run" min="{first}" max="{last}" value="{last}" '
        f'data-runs="{json.dumps(runs)}" oninput="{escape(_SHOW)}" '
        'style="display:block;width:192px;margin:4px 0 0">'
    )
    mark = ""
    if birth and spoilt is not None and steps[spoilt].run >= first:
        left = round(3 + 176 * (steps[spoilt].run - first) / (last - first))
        text = f"born in {birth.op}{subscript(birth.index or ())}, run {birth.run:,}"
        mark = tag("div", f"color:{_MARK};line-height:1;margin-left:{left}px", "▲")
        mark += tag("div", f"color:{_MARK}", escape(text))
    return f"<div><div>{''.join(parts)}</div>{bar}{mark}</div>"


def _first_after(steps: Sequence[Step], number: int) -> int | None:
    return next((k for k, step in enumerate(steps) if step.number >= number > 0), None)


def plot(element: Element) -> str:
    """An element's timeline as a picture, or nothing if it has no past."""
    node, at = element
    with graph_lock:
        if not (earlier := _past_of(node)) or len(steps := _affordable(earlier.steps)) < 2:
            return ""
        try:
            values = [
                read(value, at) if isinstance(value, Op) else value[at]
                for value in earlier.frames(steps, "showing it")
                if value.shape == node.shape
            ]
        except (OverwrittenError, ValueError):
            return ""
    if len(values) < len(steps):
        return ""
    series = np.abs(values) if np.iscomplexobj(values) else np.array(values, np.float64)
    return _drawn(series, [step.run for step in steps], Line.of(earlier.origin).place)


def _drawn(series: Any, runs: list[int], place: str) -> str:
    finite = np.isfinite(series)
    low, high = (series[finite].min(), series[finite].max()) if finite.any() else (0.0, 0.0)
    xs = np.rint(np.linspace(_MARGIN, _WIDTH - _MARGIN, len(series))).astype(int)
    # Halves, since the difference of two finite numbers can overflow.
    levels = (np.where(finite, series, low) / 2 - low / 2) / (high / 2 - low / 2 or 1)
    ys = _HEIGHT - _MARGIN - levels * (_HEIGHT - 2 * _MARGIN)
    # Each column of pixels needs only its extremes, in their order.
    points = []
    for column in np.split(np.arange(len(xs)), np.flatnonzero(np.diff(xs)) + 1):
        seen = column[finite[column]]
        ends = sorted({seen[ys[seen].argmin()], seen[ys[seen].argmax()]}) if len(seen) else []
        points += [f"{xs[k]},{ys[k]:.1f}" for k in ends]
    shapes = f'<polyline points="{" ".join(points)}" fill="none" stroke="{rgb(RAMP[1])}" '
    shapes += 'stroke-width="1.5"/>'
    caption = faint(
        f"runs {runs[0]:,} to {runs[-1]:,} of {place}, between {low:.4g} and {high:.4g}"
    )
    if not finite.all():
        first = int(finite.argmin())
        shapes += f'<path d="M{xs[first]} 0V{_HEIGHT}" stroke="{_MARK}" stroke-dasharray="3"/>'
        caption += tag("div", f"color:{_MARK}", f"{series[first]} from run {runs[first]:,}")
    size = f'width="{_WIDTH}" height="{_HEIGHT}"'
    return f'<div><svg role="img" aria-label="timeline" {size}>{shapes}</svg><br>{caption}</div>'

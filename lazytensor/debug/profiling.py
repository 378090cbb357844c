"""Accounts for the time that a block of code takes, by the user's lines and by kernel."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from html import escape
from typing import NamedTuple

from ..engine.routes import Launch, observer
from .markup import CARD, MONO, RULE, bold, faint, stacked, tag
from .plans import Kernel
from .stopwatch import ACTIVITIES, Place, Stopwatch
from .wording import Line, counted

_MOST_LISTED = 20


class TimedLine(NamedTuple):
    """A line of the user's program, with the seconds that each activity took for it."""

    filename: str
    lineno: int
    source: str
    activities: dict[str, float]

    @property
    def seconds(self) -> float:
        return sum(self.activities.values())


@dataclass(frozen=True, repr=False)
class TimedKernel(Kernel):
    """A kernel, with the totals of its launches."""

    launches: int
    seconds: float

    @property
    def gigabytes_per_second(self) -> float:
        """The rate at which it reads and writes memory."""
        return self.bytes_moved / self.seconds / 1e9 if self.seconds else 0.0

    def _figures(self) -> tuple[str, str, str]:
        return _ms(self.seconds), f"{self.launches:,}", f"{self.gigabytes_per_second:.2f}"


class Profile:
    """Where the time inside `with lt.profile()` went. It prints as two tables, slowest first."""

    def __init__(self) -> None:
        self._kernels: dict[tuple[object, ...], TimedKernel] = {}
        self._times: defaultdict[tuple[Place, str], float] = defaultdict(float)

    @property
    def kernels(self) -> tuple[TimedKernel, ...]:
        """Each kernel in order of first launch, with repeats from the same lines added up."""
        return tuple(self._kernels.values())

    @property
    def lines(self) -> tuple[TimedLine, ...]:
        """Each line, slowest first. A kernel's time goes to the lines that wrote its ops."""
        found: defaultdict[Place, dict[str, float]] = defaultdict(dict)
        for (place, activity), seconds in self._times.copy().items():
            found[place][activity] = max(seconds, 0)
        lines = (TimedLine(*Line.at(*place), times) for place, times in found.items())
        return tuple(sorted(lines, key=lambda line: -line.seconds))

    @property
    def activities(self) -> dict[str, float]:
        """The seconds of each activity, over all lines."""
        times = [line.activities for line in self.lines]
        return {name: sum(each.get(name, 0) for each in times) for name in ACTIVITIES}

    @property
    def seconds(self) -> float:
        """All the time that the block took."""
        return sum(self._times.copy().values())

    def _record(self, launch: Launch, seconds: float) -> None:
        kernel = Kernel._of(launch)
        key = kernel.platform.device, kernel.source, kernel.lines
        timed = TimedKernel(**vars(kernel), launches=1, seconds=seconds)
        if earlier := self._kernels.get(key):
            timed = replace(
                earlier,
                launches=earlier.launches + 1,
                seconds=earlier.seconds + seconds,
                bytes_moved=earlier.bytes_moved + kernel.bytes_moved,
            )
        self._kernels[key] = timed

    def _summary(self) -> str:
        spent = [f"{name} {_ms(seconds)}" for name, seconds in self.activities.items() if seconds]
        return f"{_ms(self.seconds)} ms: {', '.join(spent)}"

    def _line_table(self) -> list[tuple[Sequence[str], Sequence[str]]]:
        """A heading and rows, each as its figures and its text."""
        names, lines = [name for name, seconds in self.activities.items() if seconds], self.lines
        rows: list[tuple[Sequence[str], Sequence[str]]] = [(["ms", *names], ["line"])]
        for line in lines[:_MOST_LISTED]:
            parts = [_ms(line.activities[n]) if n in line.activities else "" for n in names]
            rows.append(([_ms(line.seconds), *parts], [f"{Line(*line[:3]).place}  {line.source}"]))
        if rest := lines[_MOST_LISTED:]:
            total = _ms(sum(line.seconds for line in rest))
            rows.append(([total, *[""] * len(names)], [counted(len(rest), "more line")]))
        return rows

    def _kernel_table(self) -> list[tuple[Sequence[str], Sequence[str]]]:
        slowest = sorted(self.kernels, key=lambda kernel: -kernel.seconds)[:_MOST_LISTED]
        return [(["ms", "launches", "GB/s"], [counted(len(self._kernels), "kernel")])] + [
            (k._figures(), [f"{k.platform.device}: {k._listed_ops}", *k._listed_lines()])
            for k in slowest
        ]

    def __repr__(self) -> str:
        kernels = _text(self._kernel_table()) if self._kernels else _NO_KERNEL
        return "\n\n".join([self._summary(), _text(self._line_table()), kernels])

    def _repr_html_(self) -> str:
        kernels = _html(self._kernel_table()) if self._kernels else faint(_NO_KERNEL)
        return tag("div", CARD, bold(self._summary()), _html(self._line_table()), kernels)


_NO_KERNEL = "No kernel of a graph ran. Tensors are lazy: call enqueue() or numpy() in the block."


@contextmanager
def profile() -> Iterator[Profile]:
    """Time all that this thread does inside the block, waiting for each kernel."""
    found, outer = Profile(), observer.get()
    with Stopwatch.running(found._times, sys._getframe(2)) as stopwatch:

        def record(launch: Launch, seconds: float) -> None:
            found._record(launch, seconds)
            work: Counter[Place] = Counter()
            for node in launch.nodes:
                work[node.origin.filename, node.origin.lineno] += node.work + 1
            stopwatch.move(found._times, {k: seconds * w / work.total() for k, w in work.items()})
            if outer is not None:
                outer(launch, seconds)

        token = observer.set(record)
        try:
            yield found
        finally:
            observer.reset(token)


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3f}"


def _text(rows: Iterable[tuple[Sequence[str], Sequence[str]]]) -> str:
    lines = []
    for figures, (first, *others) in rows:
        columns = "".join(f"{figure:>11}" for figure in figures)
        lines += [f"{columns}  {first}", *(f"{'':{len(columns)}}    {each}" for each in others)]
    return "\n".join(map(str.rstrip, lines))


def _html(rows: Iterable[tuple[Sequence[str], Sequence[str]]]) -> str:
    cell = f"padding:2px 8px;vertical-align:top;border-top:{RULE};text-align:"
    lines: list[str] = []
    for figures, (first, *others) in rows:
        shown = escape if lines else bold
        cells = [tag("td", f"{cell}right", shown(figure)) for figure in figures]
        cells.append(tag("td", f"{cell}left", stacked([shown(first), *map(faint, others)])))
        lines.append(tag("tr", "background:none", *cells))
    return tag("table", f"margin:4px 0;border-collapse:collapse;color:inherit;{MONO}", *lines)

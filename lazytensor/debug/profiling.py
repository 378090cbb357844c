"""Times each kernel that a block of code runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from html import escape

from ..engine.routes import Launch, observer
from ..runtime import places
from .markup import CARD, MONO, RULE, bold, faint, stacked, tag
from .plans import Kernel
from .wording import counted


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
        return f"{self.seconds * 1e3:.3f}", f"{self.launches:,}", f"{self.gigabytes_per_second:.2f}"


class Profile:
    """The kernels that ran inside `with lt.profile()`. It prints as a table, slowest first."""

    def __init__(self) -> None:
        self._kernels: dict[tuple[object, ...], TimedKernel] = {}

    @property
    def kernels(self) -> tuple[TimedKernel, ...]:
        """Each kernel in order of first launch, with repeats from the same lines added up."""
        return tuple(self._kernels.values())

    @property
    def seconds(self) -> float:
        """The time in all the kernels."""
        return sum(kernel.seconds for kernel in self.kernels)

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

    def _slowest_first(self) -> list[TimedKernel]:
        return sorted(self.kernels, key=lambda kernel: -kernel.seconds)

    def _summary(self) -> str:
        if not self._kernels:
            return "No kernel ran. Tensors are lazy: call enqueue() or numpy() inside the block."
        return f"{self.seconds * 1e3:.3f} ms in {counted(len(self._kernels), 'kernel')}"

    def __repr__(self) -> str:
        row = "{:>10}  {:>8}  {:>7}  {:<9} {}".format
        lines = [self._summary()]
        if self._kernels:
            lines.append(row("ms", "launches", "GB/s", "platform", "ops"))
        for kernel in self._slowest_first():
            lines.append(row(*kernel._figures(), kernel.platform.device, kernel._listed_ops))
            lines += [row("", "", "", "", f"  {line}") for line in kernel._listed_lines()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return _profile_table(self)


@contextmanager
def profile() -> Iterator[Profile]:
    """Time every kernel that this thread or task runs inside the block, waiting for each."""
    found, outer = Profile(), observer.get()

    def record(launch: Launch, seconds: float) -> None:
        found._record(launch, seconds)
        if outer is not None:
            outer(launch, seconds)

    token = observer.set(record)
    places.cool()
    try:
        yield found
    finally:
        observer.reset(token)


def _profile_table(profile: Profile) -> str:
    """A profile's kernels, slowest first."""
    cell = f"padding:2px 8px;vertical-align:top;border-top:{RULE};text-align:"

    def row(figures: Iterable[str], *texts: str) -> str:
        cells = [tag("td", f"{cell}right", figure) for figure in figures]
        cells += [tag("td", f"{cell}left", text) for text in texts]
        return tag("tr", "background:none", *cells)

    rows = [row(map(bold, ("ms", "launches", "GB/s")), bold("platform"), bold("ops"))]
    for kernel in profile._slowest_first():
        ops = stacked([escape(kernel._listed_ops), *map(faint, kernel._listed_lines())])
        rows.append(row(kernel._figures(), escape(kernel.platform.device), ops))
    table = tag("table", f"margin:4px 0;border-collapse:collapse;color:inherit;{MONO}", *rows)
    return tag("div", CARD, bold(profile._summary()), table if profile.kernels else "")

"""Keeps the journal within `history_limit`: when an epoch ends, and which ones are given up.

Checkpoints go first, every other one at a time, since replay can make them again. Then the oldest
epochs go. One in which a NaN or an infinity was born is kept whole while later ones still show it.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from ..ops.node import MINOR
from ..runtime import flags, places
from ..runtime.faults import noted
from ..runtime.settings import settings, widen_history
from .checkpoints import Kept
from .costs import fits_history, is_roomy
from .journal import KEPT, STEP_BYTES, Epoch, Head

_EPOCH_BITS = 32
"""A step's number is its epoch's, followed by this many bits of its place there."""
_LEAST_STEPS, _MOST_STEPS = 256, 8192
"""Epochs start short, so that replaying one is always a small share of the work so far."""
_MOST_TABLED = 1 << 22
_WORK_PER_BYTE = 64
"""An epoch does this many element-operations for each byte of its checkpoint."""
_CACHED_BYTES, _UNCACHED = 12 << 20, 4
"""A larger one is copied at the speed of memory, and takes this many times as long a byte."""
_MOST_UNPAID, _LEAST_PASSES, _LONE_PASSES = 3 << 20, 4, 32
"""The first is taken if it has this few bytes, or before this many passes over it: more, if it is
an input, which may be written only once."""
_SLOW_WORK = 1 << 26
"""NumPy takes a tenth of a second over this many element-operations."""
_ALLOWANCE = 1 << 16
"""The steps of a new loop that are recorded, however little they cost without that."""
_MOST_BIRTHS, _MOST_LINKS = 4, 6
_KEPT_BYTES, _EPOCH_BYTES = 512, 1024
_maker = operator.attrgetter("maker")


class Past(Head):
    """The epochs that are kept, oldest first."""

    def __init__(self) -> None:
        super().__init__(Epoch(1 << _EPOCH_BITS, _LEAST_STEPS))
        self.epochs = {1: self.epoch}
        self.length = _LEAST_STEPS
        self.pauses = 0
        self._is_free = self._is_over = False
        self._bytes = 0
        """All that is kept, but for the rows of the present epoch."""
        self._held = [0, 0]
        """The bytes of its inputs, and of its checkpoint."""

    def epoch_of(self, step: int) -> Epoch | None:
        return self.epochs.get(step >> _EPOCH_BITS)

    def kept_at(self, step: int) -> Kept | None:
        """What a step has, if it is a `KEPT` one."""
        epoch = self.epoch_of(step)
        return epoch and epoch.kept.get(step)  # type: ignore[return-value]

    def reused(self, step: int) -> Kept | None:
        """The same, for one more epoch to start from. An opaque step gets a checkpoint instead."""
        if (kept := self.kept_at(step)) is None or kept.is_opaque:
            return None
        kept.is_constant = True
        return kept

    def keep(self, kept: Kept, operands: Sequence[int] = ()) -> int:
        """A step for a value that the epoch starts from. `hold` gives it the values."""
        epoch = self.epoch
        site = None if kept.maker or kept.is_constant or kept.is_unknown else kept.origin.site
        step = epoch.join(KEPT, kept, site, kept.origin.run, list(operands))
        epoch.kept[step], epoch.last_kept = kept, step
        self._bytes += _KEPT_BYTES
        return step

    def has_room(self, kept: Kept) -> bool:
        """Whether to hold a value."""
        total = self._held[bool(kept.maker)] + kept.size * kept.dtype.itemsize
        if kept.maker and not is_roomy(total):
            widen_history(2 * settings.memory_limit)
        return kept.held is None and fits_history(total)

    def is_worth_copying(self, kept: Kept, work: float) -> bool:
        """Whether a value is copied before some work overwrites it. A lone write is in place."""
        nbytes, maker = kept.size * kept.dtype.itemsize, self.epoch_of(kept.maker)
        is_paid = maker is not None and maker.work >= _WORK_PER_BYTE * nbytes
        passes = _LEAST_PASSES if kept.maker else _LONE_PASSES
        is_worth = is_paid or nbytes <= _MOST_UNPAID or work >= passes * kept.size
        # Should it be written again, a new epoch can start from what this work makes of it.
        self._is_over |= not is_worth and work >= _LEAST_PASSES * kept.size
        return is_worth

    def hold(self, kept: Kept, values: Any) -> None:
        kept.held = values
        self._held[bool(kept.maker)] += kept.nbytes
        self._bytes += kept.nbytes
        self._shrink_if_full()

    def unshare(self, kept: Kept) -> None:
        """Let hot work write the memory that a value is on."""
        if kept.is_shared:
            is_copied = kept.held is not None and self.is_worth_copying(kept, 0)
            kept.held, kept.owner = kept.held.copy("K") if is_copied else None, None
            kept.is_shared = False
            noted.is_needed[0] |= not (is_copied or self.is_paused)

    def trim(self, limit: int) -> None:
        """Begin a new epoch, if it is time. No call is half recorded."""
        epoch, (inputs, checkpoint), share = self.epoch, self._held, limit // 4
        is_paid = epoch.count + epoch.tabled // MINOR**2 >= self.length
        if is_paid:
            slowness = _UNCACHED if checkpoint > _CACHED_BYTES else 1
            is_paid = epoch.work >= _WORK_PER_BYTE * checkpoint * slowness
        is_full = inputs > share or 4 * (epoch.count * STEP_BYTES + epoch.attached) > share
        # NumPy would replay the work between reruns in each search.
        is_slow = epoch.between >= max(_SLOW_WORK, MINOR * checkpoint)
        if is_paid or is_full or is_slow or self._is_over or epoch.tabled > _MOST_TABLED:
            self._bytes += epoch.count * STEP_BYTES + epoch.attached
            self.credit = min(self.credit - epoch.count, _ALLOWANCE)
            epoch.given.clear()
            most = min(_MOST_STEPS, share // (8 * STEP_BYTES) + 1)
            self.length = min(self.length + self.length // MINOR + 1, most)
            number, rows = (epoch.start >> _EPOCH_BITS) + 1, max(self.length, epoch.count)
            fresh = Epoch(number << _EPOCH_BITS, rows + 16)
            # A signal's handler may have been first, and can't run between these lines.
            if self.epoch is epoch:
                self.epochs[number], fresh.attached = fresh, _EPOCH_BYTES
                self.epoch, self._held, self._is_over = fresh, [0, 0], False
            self._shrink_if_full()

    def restart(self) -> None:
        """Give a new loop short epochs, and its allowance."""
        self.length, self.credit, self._is_free = _LEAST_STEPS, _ALLOWANCE, False
        self.epoch.due = noted.is_needed[0] = 0
        # It doesn't pay for the checkpoint of the loop before, which may have been larger.
        self.epoch.work = max(self.epoch.work, _WORK_PER_BYTE * min(self._held[1], _MOST_UNPAID))
        self.resume(False)

    @property
    def is_in_debt(self) -> bool:
        """Whether hot work is on scalars, and so quick that recording would slow it much."""
        return not settings.history_limit or (self.credit < self.epoch.count and not self._is_free)

    def pause(self) -> None:
        """Stop recording hot work, until its ops on arrays have paid for a long stretch."""
        self.is_paused = True
        noted.is_fresh[0], noted.is_needed[0] = False, bool(settings.history_limit)
        self.pauses += bool(settings.history_limit)
        for epoch in self.epochs.copy().values():
            for kept in epoch.kept.copy().values():
                self.unshare(kept)
        self.credit = -MINOR * _ALLOWANCE if settings.history_limit else -(1 << 60)

    def resume(self, is_free: bool) -> None:
        self._is_free |= bool(is_free)
        if not settings.history_limit:
            self.pause()
        elif self.is_paused:
            places.count_runs()
            self.is_paused, self.credit = False, _ALLOWANCE

    def _is_full(self, limit: int) -> bool:
        return self._bytes > limit - limit // 8

    def _shrink_if_full(self) -> None:
        if self._is_full(limit := settings.history_limit):
            self._shrink(limit)

    def _shrink(self, limit: int) -> None:
        # A flag is put down to a step while that is on record.
        flags.collect()
        *closed, _ = epochs = [*self.epochs.copy().values()]
        self._trace(_newest(epochs))
        # Later checkpoints will inherit their births by way of these epochs' steps.
        links = [e for e in epochs if any(kept.birth for kept in _carried(e))][-_MOST_LINKS:]
        births = [epoch for epoch in self._births(links) if epoch in closed]
        # The last epoch may have a birth that no checkpoint has shown yet.
        wanted = [*dict.fromkeys(births[:2] + closed[-1:] + births)]
        spare = [epoch for epoch in closed if epoch not in wanted]
        self._bytes = self._total()
        full = [epoch for epoch in spare if _checkpoint(epoch) and self.epoch_of(epoch.start - 1)]
        while len(full) > 1 and 4 * self._bytes > 3 * limit:
            if MINOR * _weight(kept for epoch in full for kept in _checkpoint(epoch)) < limit:
                break
            for epoch in full[-2::-2]:
                self._release(_checkpoint(epoch))
            full = full[::-2][::-1]
        # But for a link, an epoch without its checkpoint is of no use once the one before has gone.
        for epoch in spare:
            carried = _carried(epoch)
            is_thinned = any(kept.held is None for kept in carried)
            is_thinned &= fits_history(sum([kept.size * kept.dtype.itemsize for kept in carried]))
            if 4 * self._bytes <= 3 * limit and (epoch is spare[0] or not is_thinned):
                break
            if epoch in links:
                self._release([k for k in epoch.kept.copy().values() if not k.is_constant])
            else:
                self._drop(epoch)
        self._bytes = self._total()
        # The checkpoint after a birth can be made again.
        for place, epoch in enumerate(wanted):
            if self._is_full(limit) and self.epoch_of(epoch.start - 1) in wanted[:place]:
                self._release(_checkpoint(epoch))
        for epoch in reversed(wanted + spare):
            if self._is_full(limit):
                self._drop(epoch)
                self._bytes = self._total()

    def _release(self, values: list[Kept]) -> None:
        for kept in values:
            self._bytes -= kept.nbytes
            kept.held = None

    def _drop(self, epoch: Epoch) -> None:
        self.epochs.pop(epoch.start >> _EPOCH_BITS, None)
        own = (kept for kept in epoch.kept.values() if not kept.is_constant)
        self._bytes -= _weight(own) + epoch.count * STEP_BYTES + epoch.attached

    def _total(self) -> int:
        epochs = self.epochs.copy().values()
        rows = sum(e.count * STEP_BYTES + e.attached for e in epochs if e is not self.epoch)
        every = {kept for epoch in epochs for kept in epoch.kept.copy().values()}
        return rows + _weight(every)

    def _births(self, links: list[Epoch]) -> list[Epoch]:
        """The epochs about the births that some others have, the most wanted first.

        That is the earliest of those in the latest, since a program may be run again and again.
        """
        latest, found = [*self.epochs.copy().values()][-2:], list[int]()
        for epoch in reversed(links):
            for number in sorted(
                kept.birth.maker >> _EPOCH_BITS
                for kept in _carried(epoch)
                # What one checkpoint alone has had was about to be discarded.
                if kept.birth and (kept.birth is not kept or epoch in latest)
            ):
                found += number, number + 1
        return [*filter(None, map(self.epochs.get, dict.fromkeys(found)))][: 2 * _MOST_BIRTHS]

    def _trace(self, checkpoints: Iterable[Kept]) -> None:
        """Give a `birth` to each that is not all finite, and to those that it comes from."""
        todo, tainted = list(checkpoints), []
        for kept in todo:
            if kept.maker and kept.nonfinite is None and kept.count():
                tainted.append(kept)
                todo += self.starts(kept.maker)
        for kept in sorted(tainted, key=_maker):
            kept.birth = self._birth(kept)

    def acquit(self, birth: Kept) -> None:
        """Note that a checkpoint's NaNs have come to nothing."""
        birth.nonfinite, birth.birth = 0, None
        for epoch in self.epochs.copy().values():
            for kept in _carried(epoch):
                if kept.birth is birth or (kept.birth and self.epoch_of(kept.maker)):
                    kept.birth = self._birth(kept)

    def _birth(self, kept: Kept) -> Kept:
        starts = self.starts(kept.maker)
        sources = [each for each in starts if each.birth]
        alike = [
            each for each in starts if each.size == kept.size and (each.birth or not each.maker)
        ]
        same = [each for each in alike if each.count() == kept.count()]
        kept.is_steady = bool(same)
        # NaNs that have stayed put, such as a mask's, don't explain others.
        if any(each.birth for each in alike):
            moving = [each for each in alike if each.birth and not each.is_steady]
            sources = [each for each in same if each.birth] or moving
        return first_birth(sources) if sources else kept

    def counts(self) -> dict[int, int]:
        """How many NaNs and infinities some steps have, of those whose checkpoints have any."""
        every = [kept for epoch in self.epochs.copy().values() for kept in _carried(epoch)]
        return {kept.maker: kept.nonfinite for kept in every if kept.nonfinite}

    def tainted_sources(self, step: int) -> list[Kept]:
        """The part of its epoch's checkpoint that a step comes from, and that is not all finite."""
        self._trace(starts := self.starts(step))
        return [kept for kept in starts if kept.birth]

    def starts(self, step: int) -> list[Kept]:
        """The values that a step comes from at the start of its epoch, unless they never change."""
        if (epoch := self.epoch_of(step)) is None:
            return []
        marks, kept = epoch.ancestry([step]), epoch.kept.copy().items()
        return [each for at, each in kept if marks[at - epoch.start] and not each.is_constant]


def first_birth(tainted: Iterable[Kept]) -> Kept:
    return min((kept.birth or kept for kept in tainted), key=_maker)


def _carried(epoch: Epoch) -> list[Kept]:
    """What an epoch has taken over from earlier steps, unless it never changes."""
    return [kept for kept in epoch.kept.copy().values() if kept.maker and not kept.is_constant]


def _newest(epochs: list[Epoch]) -> list[Kept]:
    """The checkpoints that are new since the last call, and that no later one comes from."""
    found, makers = [], list[int]()
    for epoch in reversed(epochs):
        new = {n: k for n, k in epoch.kept.copy().items() if k.maker and not k.is_passed}
        own = [step for step in makers if step >> _EPOCH_BITS == epoch.start >> _EPOCH_BITS]
        marks = epoch.ancestry(own) if own and new else None
        found += [kept for n, kept in new.items() if not (marks and marks[n - epoch.start])]
        makers = [kept.maker for kept in new.values() if kept.is_known]
        for kept in new.values():
            kept.is_passed = True
    return [kept for kept in found if not kept.is_constant]


def _checkpoint(epoch: Epoch) -> list[Kept]:
    """Those that are still held, and that the epoch before it can make again."""
    before = (epoch.start >> _EPOCH_BITS) - 1
    return [k for k in _carried(epoch) if k.nbytes and k.maker >> _EPOCH_BITS == before]


def _weight(values: Iterable[Kept]) -> int:
    return sum([kept.nbytes + _KEPT_BYTES for kept in values])


past = Past()

"""GPU schedules whose threads carry something from step to step: scans, and tallies into bins."""

from __future__ import annotations

from ...ops.coordinates import unravel
from ...regions.index import Index, Var, trips
from ..kernel.form import Kernel, Store
from ..kernel.nesting import next_power_of_two
from ..kernel.values import Value
from ..plan.target import Target
from .gpu import GpuWriter, scanning_threads
from .text import Names
from .writer import Lanes

# A thread's lanes in a scan, and in a tally or a scan that passes through local memory.
_SCAN_LANES, _FEW_LANES = 8, 4
# A tally's groups: about as many as a large GPU runs at once.
_MOST_GROUPS = 1024
# A group makes at least this many writes for each bin that it has to clear and to pass on.
_WRITES_A_BIN = 4


class Scans(GpuWriter):
    """Some threads of one warp sweep each lane of the scans, and all of them keep its carry."""

    def write(self) -> None:
        kernel, (axis,) = self.kernel, self.kernel.serial
        rows = [each for each in kernel.axes if each != axis]
        self._threads = threads = min(scanning_threads(kernel), self.group_size)
        wanted = _SCAN_LANES if self.target.shuffles or threads == 1 else _FEW_LANES
        self._width = width = min(self._lanes(wanted), next_power_of_two(axis.extent / threads))
        self.cooperative = False
        self._place_rows(trips(rows), 1)
        self.text.line(f"const idx held = smaller(row, {self.text.number(trips(rows) - 1)});")
        self.decode(rows, "held")
        self.start_scans()
        self.compute(kernel.roots)
        # A short piece takes as many steps as the others, so that all threads meet each barrier.
        with self.loop("k", "0", self.text.number(axis.extent), threads * width):
            whole = axis.stop is None and axis.extent % (threads * width) == 0
            self.spread(self._strided(axis, "k + x", None if whole else self.stop(axis), width))
            self.write_stores(kernel)

    def store_guards(self) -> list[str]:
        return ["row == held", *super().store_guards()]

    def write_scan(self, scan: Value) -> None:
        """Threads swap the totals of ever larger halves. The later half adds the earlier's."""
        if self._threads == 1:
            return super().write_scan(scan)
        type, line, carry = scan.type, self.text.line, self.carries[scan]
        own, total = self.declare(type, True), self.declare(type, True)
        with self.each_lane():
            line(f"{own} = {total} = {self.names[scan.operands[0]]};")
        shuffles, shared = self.target.shuffles and type[0] != "c", f"halves_{type}"
        declaration = f"LOCAL {type} {shared}[{self._width}][{self.group_size}];"
        if not shuffles and declaration not in self.text.declarations:
            self.text.declarations.append(declaration)
        pragma = "UNROLL" if shuffles else "ROLLED"
        with self.text.block(f"{pragma} for (int step = 1; step < {self._threads}; step *= 2)"):
            if not shuffles:
                line("BARRIER;")
                with self.each_lane():
                    line(f"{shared}[l][THREAD] = {total};")
                line("BARRIER;")
            with self.each_lane():
                other = f"SHUFFLE({total}, step)" if shuffles else f"{shared}[l][THREAD ^ step]"
                line(f"const {type} other = {other};")
                line(f"if (x & step) {own} = {scan.detail.text('other', own)};")
                self.absorb(scan, total, "other")
        with self.each_lane():
            line(f"{own} = {scan.detail.text(carry, own)};")
            self.absorb(scan, carry, total)
        self.names[scan] = own
        return None


def is_tally(kernel: Kernel, target: Target) -> bool:
    """Whether a kernel makes many atomic writes into an array that fits in local memory."""
    bins = kernel.stores[0].array
    fits = next_power_of_two(bins.nbytes) <= target.local_bytes
    crowded = kernel.size >= _WRITES_A_BIN * max(bins.size, target.group_size)
    return kernel.stores[0].combine is not None and fits and crowded


class Tally(GpuWriter):
    """Each group combines its share of the writes in local memory, then passes on its bins."""

    looks_first = False

    def write(self) -> None:
        kernel, first, size = self.kernel, self.kernel.stores[0], self.group_size
        assert first.combine is not None
        type, bins, width = first.value.type, first.array.size, self._lanes(_FEW_LANES)
        least = max(_WRITES_A_BIN * bins, size * width)
        self.tasks, self.cooperative = min(-(-kernel.size // least), _MOST_GROUPS), False
        self.text.declarations.append(f"LOCAL {type} bins[{next_power_of_two(bins)}];")
        each_bin = f"for (idx b = THREAD; b < {self.text.number(bins)}; b += {size})"
        self.text.line(f"{each_bin} bins[b] = {first.combine.identity};", "BARRIER;")
        stop, step = self.text.number(kernel.size), self.text.number(self.tasks * size * width)
        with self.scope(f"for (idx k = GROUP * {size * width} + THREAD; k < {stop}; k += {step})"):
            flat, position = Var("flat", kernel.size), f"k + l * {size}"
            at = unravel(Index.of(flat), tuple(axis.extent for axis in kernel.axes))
            names: Names = {flat: f"smaller({position}, {stop} - 1)"}
            held = {v: self.text.index(c, names) for v, c in zip(kernel.axes, at, strict=True)}
            self.spread(Lanes(held, width, str(width), f"{position} < {stop}"))
            self.write_stores(kernel)
        place = self.text.element(first.array, Index.of(b := Var("b", bins)), {b: "b"}, write=True)
        passed = self.storing(first, place, "bins[b]")
        self.text.line("BARRIER;", f"{each_bin} if (bins[b] != {first.combine.identity}) {passed};")

    def place_of(self, store: Store) -> str:
        if store.combine is None:
            return super().place_of(store)
        return f"bins[{self.text.index(store.offset, self.terms(store.given))}]"

"""GPU schedules for matrix products, whose factors pass through local memory."""

from __future__ import annotations

from ...ops.table import ADD, MULTIPLY
from ...regions.index import Var
from ..kernel.arithmetic import type_size
from ..kernel.form import Kernel, loads_in
from ..kernel.pieces import split_folds
from ..kernel.values import APPLY, FOLD, Value, ordered
from ..plan.products import THIN_COLUMNS, THIN_ROWS, THIN_SIZE
from ..plan.target import Target
from . import gpu, gpu_tiles
from .gpu import GROUP_SIZE, WARP, GpuWriter
from .gpu_tiles import Tiled
from .text import Text

# The depth of a product's slices, and the local memory that they take with their padding.
_DEPTH, _SLICE_BYTES = 8, 20 << 10
# From this many elements, a float32 product has enough tiles for each thread to sum 8 by 8.
_LARGE_PRODUCT = 1 << 20
# In a thin product, the columns of a thread, and the bytes that it loads before it uses any.
_THIN_LANES, _THIN_BYTES = 2, 64


def divided(kernel: Kernel, target: Target) -> list[Kernel]:
    """A GPU's kernel in stages. A thin product's pieces have a term for each thread of a group."""
    schedule = _schedule(kernel, target)
    if schedule is _Thin:
        found = split_folds(kernel, kernel.folds[0].over.extent, GROUP_SIZE)
        return [found[0], *gpu.divided(found[1])] if found else [kernel]
    return [kernel] if schedule else gpu.divided(kernel)


def writer_for(kernel: Kernel, text: Text, target: Target) -> GpuWriter:
    """The schedule that suits one of those stages."""
    schedule = _schedule(kernel, target)
    if schedule is _Thin and kernel.folds[0].over.extent > GROUP_SIZE:
        schedule = None
    return (schedule or gpu_tiles.writer_for)(kernel, text, target)


def _schedule(kernel: Kernel, target: Target) -> type[Tiled] | None:
    if target.group_size != GROUP_SIZE or not (factors := _factors(kernel)):
        return None
    (fold,), (row, column) = kernel.folds, kernel.axes[-2:]
    if min(row.extent, column.extent) >= WARP:
        return _Square if not fold.over.stop and target.local_bytes >= _SLICE_BYTES else None
    is_large = column.extent >= THIN_COLUMNS and kernel.work >= THIN_SIZE
    fits = row.extent <= THIN_ROWS and row.extent * GROUP_SIZE * 8 <= target.local_bytes
    is_along_rows = all(load.offset.stride(column) in (0, 1) for load in loads_in(factors[1:]))
    is_even = not (fold.over.stop and {row, column} & fold.over.stop.free)
    return _Thin if is_large and fits and is_along_rows and is_even else None


def _factors(kernel: Kernel) -> tuple[Value, ...]:
    """If a kernel sums `a[i, k] * b[k, j]` for its last two axes, those two values."""
    if len(kernel.axes) < 2 or len(kernel.folds) != 1 or kernel.serial:
        return ()
    (fold,), (row, column) = kernel.folds, kernel.axes[-2:]
    (body,) = fold.operands
    if (fold.row, body.kind, body.row, fold.type[0]) != (ADD, APPLY, MULTIPLY, "f"):
        return ()
    if fold.over in kernel.axes or not {row, column} <= fold.free:
        return ()
    if any(value.kind == FOLD for value in ordered(body.operands)):
        return ()
    pairs = body.operands, body.operands[::-1]
    return next(((a, b) for a, b in pairs if column not in a.free and row not in b.free), ())


class _Thin(Tiled):
    """Each thread sums all the rows of a few columns, so the right factor is read only once."""

    def write(self) -> None:
        (fold,), (row, column), line = self.kernel.folds, self.kernel.axes[-2:], self.text.line
        (left, right), type, rows, width = _factors(self.kernel), fold.type, row.extent, _THIN_LANES
        steps = _THIN_BYTES // (width * type_size(type))
        self.text.declarations.append(f"LOCAL {type} factors[{GROUP_SIZE}][{rows}] ALIGNED;")
        self._place_tile({row: rows, column: GROUP_SIZE * width})
        stop, own = self.stop(fold.over), f"left + THREAD + l % {width} * {GROUP_SIZE}"
        with self.scope(""):
            self._on_tile({row: "l", fold.over: "THREAD"}, rows)
            self.compute([left])
            with self.each_lane():
                line(f"factors[THREAD][l] = THREAD < {stop} ? {self.names[left]} : 0;")
        line("BARRIER;", f"{type} sums[{rows * width}] = {{0}};")
        with self.scope(f"ROLLED for (idx k = 0; k < {stop}; k += {steps})"):
            self._on_tile({fold.over: (step := f"k + l / {width}"), column: own}, steps * width)
            self.compute([right])
            with self.each_lane():
                line(
                    f"const {type} term = {step} < {stop} ? {self.names[right]} : 0;",
                    f"UNROLL for (int m = 0, n = l % {width}; m < {rows}; m++, n += {width})",
                    f"  sums[n] = fma(factors[{step}][m], term, sums[n]);",
                )
        self._on_tile({row: f"l / {width}", column: own}, rows * width)
        self.names[fold] = "sums[l]"
        self.write_stores(self.kernel)


class _Square(Tiled):
    """Each thread sums a block of the square in registers, while the next slice is being loaded."""

    def write(self) -> None:
        (fold,), (row, column), line = self.kernel.folds, self.kernel.axes[-2:], self.text.line
        type = fold.type
        large = type_size(type) == 4 and self.kernel.size >= _LARGE_PRODUCT
        block = 8 if large else 4
        side = 16 * block
        self.text.declarations.append(f"LOCAL {type} slices[2][2][{_DEPTH}][{side + 4}] ALIGNED;")
        self._place_tile({row: side, column: side})
        share = side * _DEPTH // GROUP_SIZE
        line(f"{type} sums[{block * block}], fetched[2][{share}];")
        line(f"UNROLL for (int l = 0; l < {block * block}; l++) sums[l] = 0;")
        # A thread's rows and columns come in fours, which one instruction reads from local memory.
        down, along = (f"THREAD {op} 16 * 4 + {{0}} / 4 * 64 + {{0}} % 4" for op in "/%")
        stop = self.stop(fold.over)
        places = self._fetch(fold.over, "0", side, share)
        with self.scope(f"for (idx k = 0, turn = 0; k < {stop}; k += {_DEPTH}, turn ^= 1)"):
            for which, place in enumerate(places):
                line(
                    f"UNROLL for (int l = 0; l < {share}; l++)",
                    f"  slices[turn][{which}]{place} = fetched[{which}][l];",
                )
            line("BARRIER;")
            self._fetch(fold.over, f"k + {_DEPTH}", side, share)
            with self.text.block(f"UNROLL for (int step = 0; step < {_DEPTH}; step++)"):
                line(f"{type} a[{block}], b[{block}];")
                with self.text.block(f"UNROLL for (int l = 0; l < {block}; l++)"):
                    line(f"a[l] = slices[turn][0][step][{down.format('l')}];")
                    line(f"b[l] = slices[turn][1][step][{along.format('l')}];")
                line(f"UNROLL for (int l = 0; l < {block * block}; l++)")
                line(f"  sums[l] = fma(a[l / {block}], b[l % {block}], sums[l]);")
        # The ops that follow take a line of the block at a time, to spare registers.
        with self.scope(f"UNROLL for (int m = 0; m < {block}; m++)"):
            self._on_tile(
                {row: f"top + {down.format('m')}", column: f"left + {along.format('l')}"}, block
            )
            self.names[fold] = f"sums[m * {block} + l]"
            self.write_stores(self.kernel)

    def _fetch(self, variable: Var, start: str, side: int, share: int) -> list[str]:
        """Load this thread's share of a slice of each factor, returning where each one goes."""
        places = []
        corners = zip(_factors(self.kernel), self.kernel.axes[-2:], ("top", "left"), strict=True)
        for which, (factor, axis, corner) in enumerate(corners):
            number = f"(THREAD + l * {GROUP_SIZE})"
            if any(load.offset.stride(variable) in (1, -1) for load in loads_in([factor])):
                step, across = f"{number} % {_DEPTH}", f"{number} / {_DEPTH}"
            else:
                step, across = f"{number} / {side}", f"{number} % {side}"
            places.append(f"[{step}][{across}]")
            with self.scope(""):
                self._on_tile({variable: f"{start} + {step}", axis: f"{corner} + {across}"}, share)
                self.compute([factor])
                with self.each_lane():
                    within = f"{start} + {step} < {self.stop(variable)}"
                    self.text.line(f"fetched[{which}][l] = {within} ? {self.names[factor]} : 0;")
        return places

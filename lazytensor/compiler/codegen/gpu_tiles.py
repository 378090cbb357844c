"""GPU schedules that pass values through local memory: short rows, transposes and products."""

from __future__ import annotations

from ...ops.table import ADD, MULTIPLY
from ...regions.index import Index, Var, trips
from ..kernel.arithmetic import type_size
from ..kernel.form import Kernel, loads_in
from ..kernel.nesting import next_power_of_two, transposed
from ..kernel.values import APPLY, FOLD, LOAD, Value, ordered
from ..plan.target import Target
from .gpu import GROUP_SIZE, WARP, GpuWriter
from .gpu_sweeps import Scans, Tally, is_tally
from .text import Text
from .writer import Lanes

# A transposed tile. A long row has few ends, where two warps store into one sector of memory.
_HEIGHT, _WIDTH = 32, 128
# The depth of a product's slices.
_DEPTH = 8
# The local memory that a transposed tile and a product's slices take, with their padding.
_TILE_BYTES, _SLICE_BYTES = 17 << 10, 20 << 10
# From this many elements, a float32 product has enough tiles for each thread to sum 8 by 8.
_LARGE_PRODUCT = 1 << 20


def writer_for(kernel: Kernel, text: Text, target: Target) -> GpuWriter:
    """The schedule that suits a kernel."""
    if kernel.serial:
        return Scans(kernel, text, target)
    if is_tally(kernel, target):
        return Tally(kernel, text, target)
    if len(kernel.axes) >= 2 and target.group_size == GROUP_SIZE:
        if found := transposed(kernel):
            return _Transpose(kernel, text, target, *found)
        if factors := product_factors(kernel, target):
            return _Product(kernel, text, target, *factors)
    if _interleaves(kernel, target):
        return _Interleaved(kernel, text, target)
    return GpuWriter(kernel, text, target)


def product_factors(kernel: Kernel, target: Target) -> tuple[Value, Value] | None:
    """If a kernel sums `a[i, k] * b[k, j]` for its last two axes, those two values."""
    if (
        len(kernel.axes) < 2
        or len(kernel.folds) != 1
        or kernel.serial
        or target.group_size != GROUP_SIZE
    ):
        return None
    (fold,), (row, column) = kernel.folds, kernel.axes[-2:]
    (body,) = fold.operands
    if (fold.row, body.kind, body.row, fold.type[0]) != (ADD, APPLY, MULTIPLY, "f"):
        return None
    if min(row.extent, column.extent) < WARP or fold.over.stop or fold.over in kernel.axes:
        return None
    if not {row, column} <= fold.free or any(v.kind == FOLD for v in ordered(body.operands)):
        return None
    for left, right in (body.operands, body.operands[::-1]):
        if column not in left.free and row not in right.free and target.local_bytes >= _SLICE_BYTES:
            return left, right
    return None


def _interleaves(kernel: Kernel, target: Target) -> bool:
    """Whether each step of a kernel's only loop stores the next few elements of one array."""
    first, count = kernel.stores[0], len(kernel.stores)
    if len(kernel.axes) != 1 or kernel.folds or count < 3 or kernel.size < WARP * GROUP_SIZE:
        return False
    expected = [(first.array, first.offset + k, None, None) for k in range(count)]
    return (
        first.offset.stride(kernel.axes[0]) == count
        and [(s.array, s.offset, s.condition, s.combine) for s in kernel.stores] == expected
        and count * type_size(first.value.type) * target.group_size <= target.local_bytes // 2
    )


class _Interleaved(GpuWriter):
    """A group gathers its short rows, so that neighbouring threads store neighbouring elements."""

    def write(self) -> None:
        (axis,), stores, size = self.kernel.axes, self.kernel.stores, self.group_size
        first, count, stop = stores[0], len(stores), self.stop(axis)
        self.tasks, self.cooperative = -(-axis.extent // size), False
        self.text.declarations.append(f"LOCAL {first.value.type} rows[{size * count}];")
        self.text.line(f"const idx top = GROUP * {size};")

        def gather() -> None:
            for k, store in enumerate(stores):
                self.text.line(f"rows[THREAD * {count} + {k}] = {self.names[store.value]};")

        with self.scope():
            self.spread(Lanes({axis: f"smaller(top + THREAD, {stop} - 1)"}, 1, "1"))
            self.compute(self.kernel.roots, gather)
        self.text.line("BARRIER;")
        flat = Var("flat", axis.extent * count)
        offset = first.offset - Index({axis: count}) + Index.of(flat)
        place = self.text.element(first.array, offset, {flat: f"top * {count} + k"}, write=True)
        with self.text.block(f"UNROLL for (int l = 0; l < {count}; l++)"):
            self.text.line(
                f"const idx k = THREAD + l * {size};",
                f"if (k < ({stop} - top) * {count}) {place} = rows[k];",
            )


class _Tiled(GpuWriter):
    """A group takes one tile of two axes, whose corner is at `top` and `left`."""

    def _place_tile(self, sides: dict[Var, int]) -> None:
        tiles = {Var(f"tile{k}", -(-a.extent // n)): n for k, (a, n) in enumerate(sides.items())}
        axes = [*(axis for axis in self.kernel.axes if axis not in sides), *tiles]
        self.tasks = trips(axes)
        self.cooperative = False
        self.decode(axes, "GROUP")
        top, left = (f"{self.variables[tile]} * {side}" for tile, side in tiles.items())
        self.text.line(f"const idx top = {top}, left = {left};")

    def _on_tile(self, positions: dict[Var, str], width: int) -> None:
        held = {v: f"smaller({at}, {self.stop(v)} - 1)" for v, at in positions.items()}
        guard = " && ".join(f"{at} < {self.stop(v)}" for v, at in positions.items())
        self.spread(Lanes(held, width, str(width), guard))


def _walk(length: int) -> tuple[str, str]:
    """Which of a tile's lines a lane is on, and where. One warp covers the whole of a line."""
    threads = min(length, WARP)
    steps = length // threads
    return (
        f"quotient(THREAD, {threads}) + l / {steps} * {GROUP_SIZE // threads}",
        f"residue(THREAD, {threads}) + l % {steps} * {threads}",
    )


class _Transpose(_Tiled):
    def __init__(
        self, kernel: Kernel, text: Text, target: Target, across: Var, loads: list[Value]
    ) -> None:
        super().__init__(kernel, text, target)
        self._across = across
        self._loads = loads[: max(target.local_bytes // _TILE_BYTES, 1)]

    def write(self) -> None:
        across, last = self._across, self.kernel.axes[-1]
        height = width = WARP
        if all(type_size(load.type) <= 4 for load in self._loads):
            most = self._lanes(_HEIGHT * _WIDTH // GROUP_SIZE) * GROUP_SIZE // _HEIGHT
            height, width = _HEIGHT, max(next_power_of_two(min(last.extent, most)), WARP)
        lanes = height * width // GROUP_SIZE
        (line, place), (row, column) = _walk(height), _walk(width)
        staged = {load: self.text.fresh("tile") for load in self._loads}
        for load, name in staged.items():
            self.text.declarations.append(f"LOCAL {load.type} {name}[{width}][{height + 1}];")
        self._place_tile({across: height, last: width})
        with self.scope():
            self._on_tile({across: f"top + {place}", last: f"left + {line}"}, lanes)
            self.compute(list(staged))
            arrays = {load: self.names[load] for load in staged}
        self._on_tile({across: f"top + {row}", last: f"left + {column}"}, lanes)
        # The other loads are under way while the group waits for the tile.
        others = [load for load in self.kernel.of_kind(LOAD) if load not in staged]
        self.compute([load for load in others if load.free <= set(self.kernel.axes)])
        with self.each_lane():
            self.names |= arrays
            for load, name in staged.items():
                self.text.line(f"{name}[{line}][{place}] = {self.names[load]};")
        self.text.line("BARRIER;")
        self.names |= {load: f"{name}[{column}][{row}]" for load, name in staged.items()}
        self.write_stores(self.kernel)


class _Product(_Tiled):
    """Each thread sums a block of the square in registers, while the next slice is being loaded."""

    def __init__(
        self, kernel: Kernel, text: Text, target: Target, left: Value, right: Value
    ) -> None:
        super().__init__(kernel, text, target)
        self._factors = left, right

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
        corners = zip(self._factors, self.kernel.axes[-2:], ("top", "left"), strict=True)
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

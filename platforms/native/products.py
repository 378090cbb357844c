"""Matrix products on our own threads.

A BLAS leaves its threads spinning after each call, on the cores that the next kernel needs. So a
plan that mixes products with kernels makes both itself. Each element adds up its terms in order, a
run at a time, so its bits depend on neither the blocks nor the threads.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Container

from lazytensor.compiler.codegen.dialect import Dialect, macros
from lazytensor.compiler.codegen.rendering import Rendered
from lazytensor.compiler.kernel.arithmetic import stored_type
from lazytensor.compiler.plan.moving import Moved
from lazytensor.compiler.plan.products import dense_strides
from lazytensor.compiler.plan.steps import Call, Group, Operand, Step
from lazytensor.compiler.program import Program
from lazytensor.ops.library import MatMul, Routine
from lazytensor.ops.movement import AxisMap
from lazytensor.runtime.settings import settings
from lazytensor.runtime.types import DType, Shape

# The rows of a tile, whose sums stay in registers, and the bytes of a row in the widest tile.
_ROWS, _TILE_BYTES = 6, 256
# The same for the largest task, which stays in the second cache.
_BLOCK_ROWS, _BLOCK_BYTES = 64 * _ROWS, 8 * _TILE_BYTES
# The terms that are added up in registers. Their part of the right factor stays in the first cache.
_RUN = 128
# A kernel takes this many axes of a batch, and as many offsets that move.
_MOST_AXES = 4
# A BLAS copies both factors, which repays its spinning once no extent is less than this.
_LARGE = 1024
# The multiply-adds that take as long as one operation of another kernel.
_SPEED = 8

_BODY = """  const idx blocks = arguments.down * arguments.across;
  for (idx task = first; task < last; task++) {
    const idx top = task % blocks / arguments.across * arguments.height;
    const idx left = task % arguments.across * arguments.width;
    Matrix a = arguments.a, b = arguments.b;
    a.start += top * a.row, b.start += left * b.column;
    for (idx axis = arguments.rank, rest = task / blocks; axis--;) {
      const Axis batch = arguments.batch[axis];
      a.start += rest % batch.extent * batch.a, b.start += rest % batch.extent * batch.b;
      rest /= batch.extent;
    }
    for (idx k = 0; k < MOST_AXES; k++) {
      a.start += arguments.distances[k] * arguments.moves[k].a;
      b.start += arguments.distances[k] * arguments.moves[k].b;
    }
    block(p0 + a.start, a.row, a.column, p1 + b.start, b.row, b.column,
          p2 + (task / blocks * arguments.rows + top) * arguments.columns + left, arguments.columns,
          smaller(arguments.height, arguments.rows - top),
          smaller(arguments.width, arguments.columns - left), arguments.terms);
  }"""

_FUNCTIONS = """#ifdef __clang__
#pragma STDC FP_CONTRACT ON
#define WIDE __attribute__((min_vector_width(512)))
#define SHUFFLE __builtin_shufflevector
#else
#pragma GCC optimize("fp-contract=fast")
#define WIDE
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Picks){__VA_ARGS__})
#endif
typedef Real Vector __attribute__((vector_size(LANES * sizeof(Real)), aligned(1)));
typedef Pick Picks __attribute__((vector_size(LANES * sizeof(Real))));
typedef struct { i64 start, row, column; } Matrix;
typedef struct { i64 extent, a, b; } Axis;
typedef struct {
  i64 rows, columns, terms, height, width, down, across, rank;
  Matrix a, b;
  Axis batch[MOST_AXES], moves[MOST_AXES];
  i64 distances[MOST_AXES];
} Arguments;

/* Copies some columns of b, a vector at a time. Spare lanes repeat the last, and raise no flag. */
ROUTINE WIDE void pack(Vector (*panel)[VECTORS], const Real* b, idx row, idx column, idx terms,
                       idx columns) {
  const idx whole = columns / LANES;
  idx done = 0;
  if (column == 1)
    for (; done < terms; done++)
      for (idx v = 0; v < whole; v++) panel[done][v] = *(const Vector*)(b + done * row + v * LANES);
  else if (row == 1)
    for (idx v = 0; v < whole; v++)
      for (done = 0; done + LANES <= terms; done += LANES) {
        Vector x[2 * LANES];
        UNROLL for (int l = 0; l < LANES; l++)
          x[l] = *(const Vector*)(b + (v * LANES + l) * column + done);
        UNROLL for (int pass = 1; pass < LANES; pass *= 2) {
          UNROLL for (int l = 0; l < LANES / 2; l++) {
            x[LANES + 2 * l] = SHUFFLE(x[l], x[l + LANES / 2], LOW_HALVES);
            x[LANES + 2 * l + 1] = SHUFFLE(x[l], x[l + LANES / 2], HIGH_HALVES);
          }
          UNROLL for (int l = 0; l < LANES; l++) x[l] = x[LANES + l];
        }
        UNROLL for (int l = 0; l < LANES; l++) panel[done + l][v] = x[l];
      }
  for (idx j = 0; j < (columns + LANES - 1) / LANES * LANES; j++)
    for (idx k = j < whole * LANES ? done : 0; k < terms; k++)
      ((Real*)panel[k])[j] = b[k * row + smaller(j, columns - 1) * column];
}

ROUTINE void put(Real* c, idx stride, const Real* sums, idx rows, idx columns, int adding) {
  for (idx i = 0; i < rows; i++, c += stride, sums += VECTORS * LANES)
    VECTORISE for (idx j = 0; j < columns; j++) c[j] = adding ? c[j] + sums[j] : sums[j];
}

FUNCTION WIDE void tile(const int vectors, Vector (*panel)[VECTORS], const Real* a, idx row,
                        idx column, Real* c, idx stride, idx rows, idx columns, idx terms,
                        int adding) {
  Vector sums[ROWS][VECTORS] = {0};
  const Real* starts[ROWS];
  UNROLL for (int i = 0; i < ROWS; i++) starts[i] = a + smaller(i, rows - 1) * row;
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int v = 0; v < vectors; v++) __builtin_prefetch(c + i * stride + v * LANES, 1);
  for (idx k = 0; k < terms; k++) {
    __builtin_prefetch(a + (k + 8) * column + ROWS - 1);  /* A transpose's terms lie far apart. */
    UNROLL for (int i = 0; i < ROWS; i++)
      UNROLL for (int v = 0; v < vectors; v++) sums[i][v] += starts[i][k * column] * panel[k][v];
  }
  if (rows >= ROWS && columns == vectors * LANES) {
    UNROLL for (int i = 0; i < ROWS; i++)
      UNROLL for (int v = 0; v < vectors; v++) {
        Vector* place = (Vector*)(c + i * stride) + v;
        *place = adding ? *place + sums[i][v] : sums[i][v];
      }
    return;
  }
  Vector edge[ROWS][VECTORS];
  UNROLL for (int i = 0; i < ROWS; i++)
    UNROLL for (int v = 0; v < vectors; v++) edge[i][v] = sums[i][v];
  put(c, stride, (const Real*)edge, smaller(rows, ROWS), columns, adding);
}

ROUTINE WIDE void block(const Real* a, idx a_row, idx a_column, const Real* b, idx b_row,
                        idx b_column, Real* c, idx stride, idx rows, idx columns, idx terms) {
  Vector panel[RUN][VECTORS] __attribute__((aligned(64)));
  for (idx k = 0; k < terms; k += RUN)
    for (idx j = 0; j < columns; j += VECTORS * LANES) {
      const idx run = smaller(RUN, terms - k), width = smaller(VECTORS * LANES, columns - j);
      pack(panel, b + k * b_row + j * b_column, b_row, b_column, run, width);
      for (idx i = 0; i < rows; i += ROWS) {
#define TILE(vectors) tile(vectors, panel, a + i * a_row + k * a_column, a_row, a_column, \\
                           c + i * stride + j, stride, rows - i, width, run, k > 0)
        if (width <= LANES) TILE(1);
        else if (VECTORS > 2 && width <= 2 * LANES) TILE(2);
        else TILE(VECTORS);
      }
    }
}"""


def vector_bytes(defined: Container[str]) -> int:
    """The width of the CPU's vectors, given its compiler's macros. Other CPUs keep their BLAS."""
    return 64 if "__AVX512F__" in defined else 32 if "__FMA__" in defined else 0


@functools.cache
def _source(dialect: Dialect, dtype: DType, width: int) -> str:
    real, lanes = stored_type(dtype), width // dtype.itemsize
    low = [each for k in range(lanes // 2) for each in (k, lanes + k)]
    numbers = {"LANES": lanes, "VECTORS": width // 16, "ROWS": _ROWS, "RUN": _RUN}
    named = macros(
        **{name: str(number) for name, number in numbers.items()},
        MOST_AXES=str(_MOST_AXES),
        LOW_HALVES=str(low)[1:-1],
        HIGH_HALVES=str([k + lanes // 2 for k in low])[1:-1],
        Real=real,
        Pick=f"i{real[1:]}",
    )
    entry = dialect.entry(["const Real* p0", "const Real* p1", "Real* p2"], _BODY, 0)
    return dialect.source("\n".join([*named.values(), _FUNCTIONS, entry]), 64)


@functools.lru_cache(1)
def suits(steps: tuple[Step, ...]) -> bool:
    """Whether a plan has kernels, and nothing for which it is worth waking the BLAS's threads."""
    ours = theirs = 0
    for call in (step for step in steps if isinstance(step, Call)):
        node = call.results[0]
        if isinstance(node, Routine) and node.starts_threads:
            return False
        if isinstance(node, MatMul):
            extents, (left, right) = (*node.shape[-2:], node.inner), call.operands
            # For a matrix times its own transpose, a BLAS does half of the work.
            large = _LARGE // 4 if left.node is right.node else _LARGE
            if 1 in extents[:2] or min(extents) >= large or node.dtype.kind == "c":
                theirs += node.work
            else:
                ours += node.work
    return ours > 4 * theirs and any(isinstance(step, Group) for step in steps)


def rendered(call: Call, program: Program, dialect: Dialect, width: int) -> Rendered | None:
    """The kernel for a call, if that is a product of real matrices."""
    node = call.results[0]
    if not (isinstance(node, MatMul) and node.dtype.char in "fd" and node.inner):
        return None
    *batch, rows, columns = node.shape
    (a_start, *a), (b_start, *b) = (
        _strides(operand, (*batch, *factor.shape[-2:]))
        for operand, factor in zip(call.operands, node.inputs, strict=True)
    )
    axes = [axis for axis in zip(batch, a, b, strict=False) if axis[0] > 1]
    scalars, moves = [], []
    for side, (source, shift, _) in enumerate(call.operands):
        if isinstance(shift, Moved):
            scalars += [program.slots[scalar] for scalar in shift.scalars]
            strides = [dense_strides(source.shape)[axis] for axis, _ in shift.moves]
            moves += [(0, 0, stride) if side else (0, stride, 0) for stride in strides]
    if max(len(axes), len(moves)) > _MOST_AXES:
        return None
    tall, wide = _block(math.prod(batch), rows, columns, node.dtype.itemsize)
    down, across = -(-rows // tall), -(-columns // wide)
    numbers = [rows, columns, node.inner, tall, wide, down, across, len(axes)]
    numbers += a_start, *a[-2:], b_start, *b[-2:]
    for listed in (axes, moves):
        numbers += [n for each in listed for n in each] + [0, 0, 0] * (_MOST_AXES - len(listed))
    result = program.slots[node]
    return Rendered(
        _source(dialect, node.dtype, width),
        [*(program.slots[operand.node] for operand in call.operands), result],
        {result},
        struct.pack(f"{len(numbers)}q", *numbers),
        scalars,
        bytes(8 * (_MOST_AXES - len(scalars))),
        math.prod(batch) * down * across,
        0,
        node.size * node.inner // _SPEED,
    )


def _strides(operand: Operand, shape: Shape) -> list[int]:
    """Where an operand starts in its array, then its strides when it is broadcast to a shape."""
    source, shift, view = operand
    stored = dense_strides(source.shape)
    view = view or AxisMap.broadcasting((shift or source).shape, (shift or source).shape)
    view = view.then(AxisMap.broadcasting(view.shape, shape))
    start = sum(first * n for (first, _, _), n in zip(view.sources, stored, strict=True))
    return [start, *view.strides(stored)]


def _block(count: int, rows: int, columns: int, itemsize: int) -> tuple[int, int]:
    """The shape of a task: as large as leaves each thread two, since each copies its own part."""
    tile = _TILE_BYTES // itemsize
    down, across = -(-rows // _BLOCK_ROWS), -(-columns * itemsize // _BLOCK_BYTES)
    while count * down * across < 2 * settings.threads > 2:
        if columns >= 2 * across * tile and 2 * columns * down > rows * across:
            across *= 2
        elif rows >= 8 * down * _ROWS:
            down *= 2
        else:
            break
    return -(-rows // (down * _ROWS)) * _ROWS, -(-columns // (across * tile)) * tile

"""Any region of any graph equals the same elements of NumPy's result, and costs what it needs."""

import math

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.ops import table
from lazytensor.ops.coordinates import along, spread
from lazytensor.ops.indexed import Gather, Scatter
from lazytensor.ops.leaves import External, Linear
from lazytensor.ops.library import MatMul, Routine
from lazytensor.ops.movement import (
    AxisMap,
    RangeSlice,
    Roll,
    Windows,
    broadcast_to,
    crop,
    reshape,
    transpose,
)
from lazytensor.ops.patchwork import Concat, Pad, Update
from lazytensor.ops.pointwise import Cond, Dual
from lazytensor.ops.reduction import ArgReduce, Reduce, Scan
from lazytensor.regions import recipes
from lazytensor.regions.sets import Box, Points, merge, offsets, tiles
from lazytensor.regions.walker import Restriction, blocks, read
from lazytensor.streaming.cropping import Cropping
from lazytensor.tensor.intake import constant, snapshot

INT = np.dtype(np.int64)
MILLION = 10**6


def add(left, right):
    return Dual(table.ADD, INT, left, right)


def some_range(rng, extent, backwards=True):
    start = int(rng.integers(extent))
    span = range(start, int(rng.integers(start, extent)) + 1, int(rng.choice([1, 1, 1, 2, 3])))
    span = range(extent) if rng.random() < 0.4 else span
    return span[::-1] if backwards and rng.random() < 0.3 else span


def some_shape(rng, size):
    shape = []
    for _ in range(rng.integers(3)):
        shape.append(int(rng.choice([n for n in range(1, size + 1) if size % n == 0])))
        size //= shape[-1]
    return (*shape, size)


def leaf(rng, shape):
    """Stored, external, generated or broadcast values."""
    array = rng.integers(-9, 9, shape)
    match rng.integers(4):
        case 0:
            return External(shape, INT, lambda axes: array[np.ix_(*axes)]), array
        case 1:
            return reshape(Linear(array.size), shape), np.arange(array.size).reshape(shape)
        case 2:
            thin = array[tuple(slice(rng.choice([1, None])) for _ in shape)]
            return broadcast_to(snapshot(np.array(thin)), shape), np.broadcast_to(thin, shape)
    return snapshot(array), array


def sort(xp, array):
    return xp.sort(array)


def sliced(rng, node, array, axis):
    spans = [some_range(rng, n) for n in array.shape]
    return RangeSlice(node, AxisMap.slicing(spans)), array[np.ix_(*spans)]


def transposed(rng, node, array, axis):
    order = rng.permutation(array.ndim).tolist()
    return transpose(node, order), array.transpose(order)


def reshaped(rng, node, array, axis):
    shape = some_shape(rng, array.size)
    return reshape(node, shape), array.reshape(shape)


def stencil(rng, node, array, axis):
    shift = int(rng.integers(-3, 4))
    return add(node, Roll(node, shift, axis)), array + np.roll(array, shift, axis)


def mirrored(rng, node, array, axis):
    spans = [range(n)[:: -1 if k == axis else 1] for k, n in enumerate(array.shape)]
    return add(node, crop(node, spans)), array + np.flip(array, axis)


def windowed(rng, node, array, axis):
    width = int(rng.integers(min(array.shape[axis], 3))) + 1
    windows = np.lib.stride_tricks.sliding_window_view(array, width, axis)
    return Windows(node, width, axis), windows


def padded(rng, node, array, axis):
    widths = rng.integers(3, size=(array.ndim, 2)).tolist()
    return Pad(node, widths, constant(7, INT)), np.pad(array, widths, constant_values=7)


def joined(rng, node, array, axis):
    other, values = leaf(rng, array.shape)
    return Concat([node, other, node], axis), np.concatenate([array, values, array], axis)


def chosen(rng, node, array, axis):
    other, values = leaf(rng, array.shape[axis:])
    less = Dual(table.LESS, np.dtype(bool), node, other)
    return Cond(less, node, other), np.where(array < values, array, values)


def updated(rng, node, array, axis):
    window = tuple(some_range(rng, n, backwards=False) for n in array.shape)
    value, values = leaf(rng, tuple(map(len, window))[axis:])
    result = array.copy()
    result[np.ix_(*window)] = values
    return Update(node, window, value), result


def gathered(rng, node, array, axis):
    shape = some_shape(rng, 6)
    indices = [rng.integers(n, size=shape[k:]) for k, n in enumerate(array.shape[axis:][:2])]
    picked = array[(*[slice(None)] * axis, *indices)]
    return Gather(node, axis, [snapshot(np.asarray(index)) for index in indices]), picked


def scattered(rng, node, array, axis):
    targets, (value, values) = rng.integers(array.size, size=9), leaf(rng, (9,))
    ufunc, result = rng.choice([None, np.add]), array.flatten()
    for target, each in zip(targets, values, strict=True):
        result[target] = each if ufunc is None else result[target] + each
    return Scatter(node, snapshot(targets), value, ufunc), result.reshape(array.shape)


def centred(rng, node, array, axis):
    axes = tuple({axis, int(rng.integers(array.ndim))})
    return add(node, Reduce(table.ADD, node, axes, True)), array + array.sum(axes, keepdims=True)


def reduced(rng, node, array, axis):
    keep = array.ndim == 1
    if rng.random() < 0.5:
        return ArgReduce(table.MAXIMUM, node, [axis], keep), array.argmax(axis, keepdims=keep)
    return Reduce(table.MINIMUM, node, [axis], keep), array.min(axis, keepdims=keep)


def scanned(rng, node, array, axis):
    return Scan(table.ADD, node, axis), array.cumsum(axis)


def ordered(rng, node, array, axis):
    return Routine(sort, [node], [1], array.shape[-1:], INT), np.sort(array)


def multiplied(rng, node, array, axis):
    if array.ndim == 1:
        node, array = reshape(node, (1, array.size)), array[None]
    other, values = leaf(rng, (*array.shape[axis:-2], array.shape[-1], int(rng.integers(1, 5))))
    return MatMul(node, other), array @ values


MOVES = [
    *(sliced, transposed, reshaped, stencil, mirrored, windowed, padded, joined, chosen),
    *(updated, gathered, scattered, centred, reduced, scanned, ordered, multiplied),
]


def random_graph(rng):
    node, array = leaf(rng, tuple(rng.integers(1, 14, rng.integers(1, 4)).tolist()))
    for _ in range(rng.integers(1, 9)):
        grown = rng.choice(MOVES)(rng, node, array, int(rng.integers(array.ndim)))
        if grown[1].size < 20_000 and grown[1].ndim < 6:
            node, array = grown
    return node, array


def random_regions(rng, shape):
    """One element, everything, a grid of ranges, a grid of lists and some points."""
    rank = len(shape)
    yield tuple(int(rng.integers(n)) for n in shape)
    yield Box.whole(shape).at
    yield tuple(along(some_range(rng, n), rank - k) for k, n in enumerate(shape))
    yield tuple(along(rng.integers(n, size=3), k + 1) for k, n in enumerate(shape))
    yield tuple(rng.integers(n, size=5) for n in shape)


@pytest.mark.parametrize("chunk_size", [recipes.CHUNK_SIZE, 16])
@pytest.mark.parametrize("seed", range(4))
def test_regions_of_random_graphs_match_numpy(seed, chunk_size, monkeypatch):
    monkeypatch.setattr(recipes, "CHUNK_SIZE", chunk_size)
    rng = np.random.default_rng([seed, chunk_size])
    for _ in range(60):
        node, array = random_graph(rng)
        regions = list(random_regions(rng, array.shape))
        together = blocks([(node, at) for at in regions])
        shared = Restriction()
        for at, block in zip(regions, together, strict=True):
            expected = array[tuple(map(np.asarray, at))]
            np.testing.assert_array_equal(read(node, at), expected, strict=True)
            np.testing.assert_array_equal(shared.read(node, at), expected, strict=True)
            np.testing.assert_array_equal(spread(block, expected.shape), expected, strict=True)


@pytest.mark.parametrize("seed", range(4))
def test_windows_cut_from_random_graphs_match_numpy(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        node, array = random_graph(rng)
        for room in (None, rng.choice([1, 1e9])):
            window = tuple(some_range(rng, n, backwards=False) for n in array.shape)
            (node,), array = Cropping([(node, window)], {}, room).build(), array[np.ix_(*window)]
        np.testing.assert_array_equal(node.read(), array, strict=True)


def test_known_blocks_stand_in_for_their_nodes():
    source = Linear(100)
    total = add(crop(source, [range(99)]), crop(source, [range(1, 100)]))
    known = {source: (Box((range(10, 21),)), np.arange(11) * 100)}
    (block,) = blocks([(total, (along(range(10, 20), 1),))], known)
    np.testing.assert_array_equal(block, np.arange(10) * 200 + 100)


@pytest.mark.parametrize("shape", [(7,), (5, 6), (3, 1, 8), ()])
@pytest.mark.parametrize("elements", [1, 4, 13, 1000])
def test_tiles_are_row_major_runs(shape, elements):
    runs = [offsets(Box(tile), shape) for tile in tiles(shape, elements)]
    assert max(map(len, runs)) <= elements
    np.testing.assert_array_equal(np.concatenate(runs), np.arange(math.prod(shape)))


def test_the_last_tile_is_no_remnant():
    assert [len(rows) for rows, _ in tiles((1728, 3), 4096)] == [864, 864]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_block_across_a_short_axis_is_made_in_planes(axis):
    points = np.random.default_rng(0).random((200, 3))
    left, right = (np.moveaxis(each, 2, axis) for each in (points[:, None], points[None]))
    node = (2 * (lt.asarray(left) - lt.asarray(right)))._node
    (block,) = blocks([(node, Box.whole(node.shape).at)])
    np.testing.assert_array_equal(block, 2 * (left - right))
    assert block.strides[axis] == max(block.strides)


def test_scattered_elements_do_not_merge_into_a_grid():
    diagonal = [Box((range(k, k + 1), range(k, k + 1))) for k in range(100)]
    (cover,) = set(merge(diagonal, (100, 100)))
    assert isinstance(cover, Points) and cover.size == 100


class Counting(Restriction):
    """Counts the regions that are computed, and their elements."""

    parts = elements = 0

    def recipe(self, node, region):
        self.parts += 1
        self.elements += region.size
        return super().recipe(node, region)


def vast():
    return reshape(Linear(MILLION**2), (MILLION, MILLION))


@pytest.mark.parametrize("at", [(0, 0), (500_000, 123)])
def test_repeated_stencil_computes_each_node_once(at):
    node, steps = vast(), 30
    rows, columns = (np.arange(k - steps, k + steps + 1) % MILLION for k in at)
    patch = rows[:, None] * MILLION + columns
    for _ in range(steps):
        shifted = [Roll(node, shift, axis) for shift in (1, -1) for axis in (0, 1)]
        node = add(add(add(shifted[0], shifted[1]), add(shifted[2], shifted[3])), node)
        patch = patch + sum(np.roll(patch, shift, axis) for shift in (1, -1) for axis in (0, 1))
    counting = Counting()
    assert counting.read(node, at) == patch[steps, steps]
    assert counting.parts == 8 * steps + 2
    assert counting.elements < counting.parts * patch.size


def test_a_row_and_a_column_stay_apart():
    node = vast()
    total = Reduce(table.ADD, add(node, transpose(node, [1, 0])), [1])
    counting = Counting()
    assert counting.read(total, (3,)) == (MILLION + 1) * (3 * MILLION + np.arange(MILLION).sum())
    assert counting.elements < 8 * MILLION


def test_pointer_jumping_is_not_exponential():
    array = np.random.default_rng(0).permutation(5000)
    node = snapshot(array)
    for _ in range(40):
        node, array = Gather(node, 0, [node]), array[array]
    counting = Counting()
    assert counting.read(node, (17,)) == array[17]
    assert counting.parts < 40 * 25


def test_long_chain_needs_no_recursion():
    node = Linear(4)
    for _ in range(20_000):
        node = add(node, constant(1, INT))
    assert node.read_value(3) == 20_003


def test_inner_reduction_is_computed_once_for_all_chunks_of_an_outer_one():
    array = np.arange(200_000 * 9).reshape(-1, 9)
    node = snapshot(array)
    total = Reduce(table.ADD, add(node, Reduce(table.MAXIMUM, node, [1], True)), [1])
    counting = Counting()
    found = counting.read(total, Box.whole(total.shape).at)
    np.testing.assert_array_equal(found, array.sum(1) + 9 * array.max(1))
    assert counting.elements == array.size + 2 * len(array)


def test_a_large_read_equals_what_is_stored():
    draw = lt.random.default_rng(0).random((3, 400_001))
    tensor = lt.sqrt(draw[:, ::-1] * lt.asarray([[1.0], [2.0], [3.0]]))
    found = read(tensor.op, Box.whole(tensor.shape).at)
    np.testing.assert_array_equal(found, tensor.enqueue("host").numpy())


@pytest.mark.parametrize("shape", [(10**9,), (10**5, 10**4)])
def test_many_scattered_elements_of_a_vast_expression(shape):
    at = tuple(np.random.default_rng(0).integers(0, extent, (90, 100)) for extent in shape)
    found = (lt.arange(10**9).reshape(shape) * 3)[at].enqueue("host").numpy()
    np.testing.assert_array_equal(found, np.ravel_multi_index(at, shape) * 3)

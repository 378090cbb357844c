"""The pool reuses blocks, and holds little more than a program needs at once."""

import weakref

import pytest

from lazytensor.runtime.pool import Lease, Pool


class Block:
    def __init__(self, size):
        self.size = size


def run(steps):
    """The blocks that some steps' leases have made, and the most bytes that were held at once."""
    made, most = [], 0

    def create(size):
        made.append(weakref.ref(block := Block(size)))
        return block

    pool = Pool(create, lambda: 1 << 40)
    for sizes in steps:
        leases = [Lease(pool, size) for size in sizes]
        assert len({lease.block for lease in leases}) == len(sizes)
        assert all(lease.block.size >= size for lease, size in zip(leases, sizes, strict=True))
        most = max(most, sum(block.size for each in made if (block := each())))
        del leases
    return len(made), most


@pytest.mark.parametrize("direction", [1, -1])
def test_sizes_that_drift_leave_few_blocks_behind(direction):
    sizes = [int(10**6 * 1.02**k) for k in range(200)][::direction]
    _, most = run([size] * 3 for size in sizes)
    assert most < 3.5 * 3 * max(sizes)


@pytest.mark.parametrize("sizes", [(10, 14, 19), (19, 14, 10), (10, 20, 11, 10), (14, 10, 19, 27)])
def test_a_loop_stops_allocating(sizes):
    sizes = [size << 20 for size in sizes]
    step = [sizes, *([size] for size in sizes), sizes[:2], sizes[::-1]]
    assert run(step * 50)[0] == run(step * 5)[0]

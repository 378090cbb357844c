"""Programs in which `count` tensors are alive at once, around a few arrays."""

import queue
import threading

import numpy as np

import lazytensor as lt

SIZE = 2**15


def _array(value=1.0):
    return lt.asarray(np.full(SIZE, value))


def readers_of_a_replaced_array(count):
    x = _array()
    parts = [x[k : k + 2] * 2 for k in range(count)]
    x += 1
    assert [float(part.sum()) for part in parts] == [4] * count


def readers_of_a_dropped_temporary(count):
    shared = lt.exp(_array(0.0)) + 1
    parts = [shared[k] * k for k in range(count)]
    del shared
    assert [float(part) for part in reversed(parts)][::-1] == [2 * k for k in range(count)]


def whole_readers_of_one_input(count):
    x = _array()
    totals = [(x * k).max() for k in range(count)]
    del x
    assert list(map(float, totals)) == list(range(count))


def writes_between_kept_elements(count):
    x, log = _array(0.0), []
    for k in range(count):
        x[k] = k
        log.append(x[k] + 0)
        assert float(x[k]) == k
    assert lt.stack(log).tolist() == list(range(count))


def a_constant_in_every_step(count):
    x, u, kept = _array(), _array(0.0), []
    for k in range(count):
        u += x
        kept.append(x[k] * 2)
        assert float(u[0]) == k + 1
    assert float(sum(kept)) == 2 * count


def a_pending_total_of_many_arrays(count):
    arrays = [lt.asarray(np.full(256, float(k))) for k in range(count)]
    total = sum(arrays)
    for k, x in enumerate(arrays):
        x += 1
        assert float(x[0]) == k + 1
    assert float(total[0]) == sum(range(count))


def a_chain_read_backwards(count):
    chain = [_array(0.0)]
    for _ in range(count):
        chain.append(chain[-1] + 1)
    assert [float(u[3]) for u in reversed(chain)] == list(range(count, -1, -1))


def a_chain_read_forwards(count):
    chain = [_array(0.0)]
    for _ in range(count):
        chain.append(chain[-1] + 1)
    assert [float(u.max()) for u in chain] == list(range(count + 1))


def rows_of_a_pending_table(count):
    table = lt.asarray(np.ones((count, 2048))) * 2 + 1
    table = table - table.min(0)
    rows = list(table)
    del table
    assert not any(float(row.max()) for row in rows)


def views_of_an_array_that_is_written(count):
    x = _array(0.0)
    views = [x[k : k + 2] for k in range(count)]
    for k, view in enumerate(views):
        view[0] = k
        assert view.numpy()[0] == k


def batches_from_another_thread(count):
    batches = queue.Queue(2)
    producer = threading.Thread(target=lambda: [batches.put(_array(k)) for k in range(count)])
    producer.start()
    peaks = [batches.get().max() for _ in range(count)]
    producer.join()
    assert lt.stack(peaks).tolist() == list(range(count))


PROGRAMS = [f for name, f in list(vars().items()) if callable(f) and not name.startswith("_")]

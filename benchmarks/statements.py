"""What one statement costs in a hot loop, beside NumPy."""

import timeit

import numpy

import lazytensor

from .tables import figure, markdown

SCALAR = "x[5] = x[5] * 0.5 + y[4]"
ON_ARRAYS = [
    "x[1:-1] = 0.25 * (y[2:] + y[:-2]) + 0.5 * y[1:-1]",
    "x += 1e-9 * y",
    "z = x + y; z[0]",
    "z = np.exp(-y) * x; z[0]",
    "s = (x * y).sum()",
    "s = x @ y",
    "x[y > 0.5] = 1.0",
]
SIZES = 100, 1000, 10_000


def _seconds(statement, size, rounds=15):
    """The least time for one pass, in NumPy and in lazytensor, which take turns."""
    values, timers, arrays = numpy.random.default_rng(0).random((2, size)), [], []
    for np in (numpy, lazytensor):
        arrays.append({"np": np, "x": np.array(values[0]), "y": np.array(values[1])})
        timers.append(
            timeit.Timer(statement, "x, y = globals()['x'], globals()['y']", globals=arrays[-1])
        )
    passes = min(10**7 // size, 5000)
    times = [[timer.timeit(passes) / passes for timer in timers] for _ in range(rounds)]
    numpy.testing.assert_array_equal(arrays[1]["x"], arrays[0]["x"])
    return map(min, zip(*times, strict=True))


def table():
    """Our time over NumPy's, as Markdown."""
    rows = []
    for statement in (SCALAR, *ON_ARRAYS):
        pairs = (_seconds(statement, size) for size in SIZES[: 1 if statement is SCALAR else None])
        cells = [f"{ours / plain:.2f} of {figure(1e6 * plain)} µs" for plain, ours in pairs]
        rows.append([f"`{statement}`", *cells, *[""] * (len(SIZES) - len(cells))])
    return markdown(["time over NumPy's", *(f"{size:,} elements" for size in SIZES)], rows)

"""A wave runs up a beach: one program, timed in NumPy and in lazytensor, and then debugged.

python examples/beach.py [--cells 1400] [--steps 530] [--output beach.png]
"""

import argparse
import time

import numpy
from matplotlib.figure import Figure

import lazytensor


def sea_floor(np, cells):
    """The depth of the water: a slope up to the shore on the right, with a sandbank before it."""
    x = np.linspace(0, 1, cells, dtype=np.float32)
    y = x[:, None]
    bank = 1 / (1 + ((x - 0.62) ** 2 + (y - 0.42) ** 2) / 0.012)
    return x, y, (2 - 1.2 * x) * (1 - 0.95 * bank)


def laplacian(a):
    return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2] - 4 * a[1:-1, 1:-1]


def simulate(np, cells, steps):
    """The height of the sea, by the shallow-water equations. `np` is numpy or lazytensor."""
    x, y, depth = sea_floor(np, cells)
    eta = -0.9 / (1 + ((x - 0.48) ** 2 + (y - 0.5) ** 2) / 0.001) ** 2
    u, v = np.zeros_like(eta), np.zeros_like(eta)
    g, dt, viscosity = 9.81, 0.15, 0.02
    here, south, north = np.s_[1:-1, 1:-1], np.s_[2:, 1:-1], np.s_[:-2, 1:-1]
    east, west = np.s_[1:-1, 2:], np.s_[1:-1, :-2]
    for _ in range(steps):
        drag = (0.0002 / np.sqrt(depth + eta))[here]
        u[here] += dt * (viscosity * laplacian(u) - g * (eta[south] - eta[here]) - drag * u[here])
        v[here] += dt * (viscosity * laplacian(v) - g * (eta[east] - eta[here]) - drag * v[here])
        down = depth[here] * u[here] - depth[north] * u[north]
        across = depth[here] * v[here] - depth[west] * v[west]
        eta[here] -= dt * (down + across)
    return eta


def timed(np, cells, steps):
    """The surface, and the seconds until its values were in hand."""
    start = time.perf_counter()
    with np.errstate(invalid="ignore"):
        eta = simulate(np, cells, steps)
        numpy.array(eta)
    return eta, time.perf_counter() - start


def draw(path, before, after, step, cell, past):
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    first, second, third = figure.subplots(1, 3)
    for axes, surface in ((first, before), (second, after)):
        axes.set_facecolor("black")
        axes.imshow(surface, cmap="RdBu_r", vmin=-0.15, vmax=0.15)
        axes.plot(*cell[::-1], "o", color="lime", fillstyle="none", markersize=12)
    first.set_title(f"Rewound to step {step}, just before the first NaN")
    second.set_title("At the end, with NaNs in black")
    third.plot(range(step - len(past), step), past)
    third.set(title=f"The surface at {cell}", xlabel="step", ylabel="height")
    figure.savefig(path)


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Time a simulation, and trace its blow-up.")
    parser.add_argument("--cells", type=int, default=1400, help="along each side of the sea")
    parser.add_argument("--steps", type=int, default=530)
    parser.add_argument("--output", default="beach.png", help="where to save the picture")
    options = parser.parse_args(arguments)
    cells, steps = options.cells, options.steps

    print(f"{steps} steps of shallow water on {cells} x {cells} cells, from one source:")
    expected, theirs = timed(numpy, cells, steps)
    print(f"  NumPy       {theirs:5.2f} s")
    eta, ours = timed(lazytensor, cells, steps)
    print(f"  lazytensor  {ours:5.2f} s, {theirs / ours:.1f} times as fast, compiling included")
    same = numpy.array_equal(eta.numpy(), expected, equal_nan=True)
    print(f"  The results are {'identical' if same else 'different'}.")

    if (birth := lazytensor.find_nonfinite(eta)) is None:
        print("\nNothing has blown up yet. Take more steps.")
        return
    print(f"\nBoth hold {numpy.isnan(expected).sum():,} NaNs. With no flag and no second run:")
    print(birth)
    step, cell = birth.run, birth.index
    before = eta.rewind(steps - step)
    depth = sea_floor(numpy, cells)[2][cell]
    print(f"\nThe water there is {depth:.4f} deep, and the surface had just sunk below that:")
    print(before.explain(cell, depth=2))

    past = before.timeline(cell, min(step, 50))
    draw(options.output, before.numpy(), eta.numpy(), step, cell, past)
    print(f"\nSaved {options.output}")


if __name__ == "__main__":
    main()

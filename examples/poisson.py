"""Solve Poisson's equation on the unit square, by red-black successive over-relaxation.

The source is chosen so that the answer is sin(pi x) sin(pi y). Halving the grid's spacing
divides the error by four.
"""

import lazytensor as np


def solve(cells, tolerance=1e-10):
    """The solution on a grid of `cells` x `cells`, its largest error, and the sweeps taken."""
    h = 1 / cells
    x = np.linspace(0, 1, cells + 1)
    exact = np.outer(np.sin(np.pi * x), np.sin(np.pi * x))
    source = 2 * np.pi**2 * h**2 * exact
    relaxation = 2 / (1 + float(np.sin(np.pi * h)))

    u = np.zeros_like(exact)
    for sweep in range(1, 20 * cells):
        before = u.copy()
        # The red points of a chequerboard, then the black ones.
        for i, j in [(1, 1), (2, 2), (1, 2), (2, 1)]:
            here = np.s_[i:-1:2, j:-1:2]
            around = u[i - 1 : -2 : 2, j:-1:2] + u[i + 1 :: 2, j:-1:2]
            around += u[i:-1:2, j - 1 : -2 : 2] + u[i:-1:2, j + 1 :: 2]
            u[here] += relaxation * ((around + source[here]) / 4 - u[here])
        if np.abs(u - before).max() < tolerance:
            return u, float(np.abs(u - exact).max()), sweep
    raise RuntimeError(f"no convergence on {cells} x {cells} cells")


if __name__ == "__main__":
    for cells in [16, 32, 64, 128]:
        _, error, sweeps = solve(cells)
        print(f"{cells:4} x {cells:<4} {sweeps:4} sweeps, error {error:.3e}")

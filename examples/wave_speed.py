"""Recover the wave speed in each layer of a rod, from the readings of three gauges.

The solver is ordinary NumPy code that writes in place. SciPy gets its gradient from the adjoint.
"""

import scipy.optimize

import lazytensor as np

CELLS, STEPS, GAUGES = 48, 90, [4, 24, 43]
TRUE_SPEEDS = [0.8, 0.6, 0.9, 0.7]


def readings(speeds):
    """What the gauges show at each step, after the rod is struck in the middle."""
    stiffness = np.repeat(speeds, CELLS // len(speeds))[1:-1] ** 2
    u = np.exp(-(np.linspace(-5, 5, CELLS) ** 2))
    velocity, shown = np.zeros(CELLS), np.zeros((STEPS, len(GAUGES)))
    for step in range(STEPS):
        velocity[1:-1] += stiffness * (u[2:] - 2 * u[1:-1] + u[:-2])
        u += velocity
        shown[step] = u[GAUGES]
    return shown


def recover(observed):
    def misfit(speeds):
        return ((readings(speeds) - observed) ** 2).sum()

    guess, bounds = [0.75] * 4, [(0.3, 1)] * 4
    return scipy.optimize.minimize(np.value_and_grad(misfit), guess, jac=True, bounds=bounds)


if __name__ == "__main__":
    found = recover(readings(np.array(TRUE_SPEEDS)))
    print(f"true speeds {TRUE_SPEEDS}\nrecovered   {found.x.round(5)} in {found.nfev} solves")

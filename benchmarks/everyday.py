"""Whole programs, written as people write NumPy. Each takes the namespace `np`."""

import numpy


def heat(np):
    """200 steps on a 1000 x 1000 plate."""
    u = np.zeros((1000, 1000))
    u[0, :] = 100.0
    for _ in range(200):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] = u[1:-1, 1:-1] + 0.2 * (around - 4 * u[1:-1, 1:-1])
    return u


def conjugate_gradients(np):
    """A shifted Poisson problem on 10^6 unknowns."""

    def apply(v):
        result = 4.01 * v
        result[1:, :] -= v[:-1, :]
        result[:-1, :] -= v[1:, :]
        result[:, 1:] -= v[:, :-1]
        result[:, :-1] -= v[:, 1:]
        return result

    r = np.asarray(numpy.random.default_rng(0).random((1000, 1000)))
    x, p, squared = np.zeros_like(r), r.copy(), np.sum(r * r)
    while np.sqrt(squared) > 1e-4:
        q = apply(p)
        step = squared / np.sum(p * q)
        x += step * p
        r -= step * q
        previous, squared = squared, np.sum(r * r)
        p = r + (squared / previous) * p
    return x


def k_means(np):
    """30 rounds on 10^5 points of 8 coordinates, with 16 centres."""
    points = np.asarray(numpy.random.default_rng(0).normal(size=(100_000, 8)))
    centres = points[:16].copy()
    for _ in range(30):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        members = (distances.argmin(axis=1)[:, None] == np.arange(16)).astype(points.dtype)
        centres = members.T @ points / members.sum(axis=0)[:, None]
    return centres


def _lorenz(np, s):
    x, y, z = s
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


def shallow_water(np):
    """Linear shallow water with bottom drag on a staggered grid, with a tide gauge."""
    n, g, dt = 300, 9.81, 0.05
    x = np.arange(n) * 1.0
    X, Y = np.meshgrid(x, x, indexing="ij")
    eta = 0.5 * np.exp(-((X - 100) ** 2 + (Y - 100) ** 2) / 200)
    depth = np.ones((n, n))
    u, v = np.zeros((n, n)), np.zeros((n, n))
    gauge = []
    for _ in range(400):
        drag = 0.002 / np.sqrt(depth + eta)
        u[:-1] += -dt * g * (eta[1:] - eta[:-1]) - dt * drag[:-1] * u[:-1]
        v[:, :-1] += -dt * g * (eta[:, 1:] - eta[:, :-1]) - dt * drag[:, :-1] * v[:, :-1]
        eta[1:, 1:] -= dt * (u[1:, 1:] - u[:-1, 1:] + v[1:, 1:] - v[1:, :-1])
        gauge.append(eta[130, 110])
    return eta, np.array(gauge)


def mlp_adam(np):
    """A two-layer classifier with hand-written backpropagation, shuffled minibatches and Adam."""
    rng = np.random.RandomState(0)
    X = rng.randn(4096, 32)
    y = np.argmax(np.tanh(X @ rng.randn(32, 16)) @ rng.randn(16, 5), axis=1)
    params = {
        "W1": rng.randn(32, 64) * 0.1,
        "b1": np.zeros(64),
        "W2": rng.randn(64, 5) * 0.1,
        "b2": np.zeros(5),
    }
    m = {k: np.zeros_like(p) for k, p in params.items()}
    v = {k: np.zeros_like(p) for k, p in params.items()}
    losses, t = [], 0
    for _ in range(15):
        order = rng.permutation(len(X))
        for start in range(0, len(X), 128):
            batch = order[start : start + 128]
            xb, yb = X[batch], y[batch]
            h = np.maximum(xb @ params["W1"] + params["b1"], 0)
            logits = h @ params["W2"] + params["b2"]
            p = np.exp(logits - logits.max(axis=1, keepdims=True))
            p /= p.sum(axis=1, keepdims=True)
            losses.append(float(-np.log(p[np.arange(len(yb)), yb]).mean()))
            p[np.arange(len(yb)), yb] -= 1
            p /= len(yb)
            dh = p @ params["W2"].T
            dh[h <= 0] = 0
            grads = {"W1": xb.T @ dh, "b1": dh.sum(0), "W2": h.T @ p, "b2": p.sum(0)}
            t += 1
            for k in params:
                m[k] = 0.9 * m[k] + 0.1 * grads[k]
                v[k] = 0.999 * v[k] + 0.001 * grads[k] ** 2
                params[k] -= 3e-3 * (m[k] / (1 - 0.9**t)) / (np.sqrt(v[k] / (1 - 0.999**t)) + 1e-8)
    return params["W1"], np.array(losses)


def lorenz_rk4(np):
    """Integrate the Lorenz system by RK4, packing and unpacking a three-element state."""
    dt = 0.005
    path = np.zeros((2001, 3))
    path[0] = [1.0, 1.0, 1.0]
    for i in range(len(path) - 1):
        s = path[i]
        k1 = _lorenz(np, s)
        k2 = _lorenz(np, s + dt / 2 * k1)
        k3 = _lorenz(np, s + dt / 2 * k2)
        k4 = _lorenz(np, s + dt * k3)
        path[i + 1] = s + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return path


def spectral_vorticity(np):
    """Pseudo-spectral 2-D Navier-Stokes with dealiasing and a time step set by the speed."""
    n = 128
    x = np.linspace(0, 2 * np.pi, n, endpoint=False)
    X, Y = np.meshgrid(x, x, indexing="ij")
    kx, ky = np.meshgrid(np.fft.fftfreq(n, 1 / n), np.fft.rfftfreq(n, 1 / n), indexing="ij")
    k2 = kx**2 + ky**2
    inverse = np.zeros_like(k2)
    inverse[k2 > 0] = 1 / k2[k2 > 0]
    keep = (np.abs(kx) < n / 3) & (np.abs(ky) < n / 3)
    w = np.fft.rfft2(np.sin(X) * np.cos(2 * Y) + 0.5 * np.cos(3 * X + Y))
    for _ in range(300):
        psi = w * inverse
        u, v = np.fft.irfft2(1j * ky * psi), np.fft.irfft2(-1j * kx * psi)
        dt = min(0.01, 0.1 * (x[1] - x[0]) / max(np.abs(u).max(), np.abs(v).max()))
        advection = np.fft.rfft2(u * np.fft.irfft2(1j * kx * w) + v * np.fft.irfft2(1j * ky * w))
        w = (w - dt * advection * keep) / (1 + dt * 1e-3 * k2)
    return np.fft.irfft2(w)


def asian_option(np):
    """The price of an option on the mean of 250 days, from 200,000 paths."""
    rng, days = np.random.default_rng(1), 250
    price, total = np.full(200_000, 100.0), np.zeros(200_000)
    for _ in range(days):
        shock = rng.standard_normal(len(price))
        price = price * np.exp((0.03 - 0.5 * 0.2**2) / days + 0.2 * shock / days**0.5)
        total += price
    return np.maximum(total / days - 100, 0).mean() * np.exp(-0.03)


def denoising(np):
    """40 steps of edge-preserving diffusion on a picture of a million pixels."""
    y, x = np.ogrid[:1000, :1000]
    image = ((x // 100 + y // 125) % 2) + 0.4 * np.random.default_rng(2).random((1000, 1000))
    for _ in range(40):
        padded, flow = np.pad(image, 1, mode="edge"), 0
        for near in (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]):
            slope = near - image
            flow = flow + slope * np.exp(-((slope / 0.3) ** 2))
        image = image + 0.2 * flow
    return image


def ising(np):
    """100 checkerboard sweeps of a 512 x 512 magnet, with its magnetisation after each."""
    rng, n = np.random.default_rng(3), 512
    spins = np.where(rng.random((n, n)) < 0.5, 1, -1)
    colours, history = np.add.outer(np.arange(n), np.arange(n)) % 2, []
    for _ in range(100):
        for colour in (0, 1):
            around = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
            accepted = rng.random((n, n)) < np.exp(-0.88 * spins * around)
            spins[accepted & (colours == colour)] *= -1
        history.append(spins.mean())
    return np.array(history)


def metropolis(np):
    """One chain of 30,000 steps on the posterior of a line through 50 points."""
    rng = np.random.default_rng(4)
    x = np.linspace(0, 1, 50)
    y = 2 * x - 1 + rng.normal(0, 0.1, 50)

    def log_posterior(theta):
        return -0.5 * np.sum((y - theta[0] * x - theta[1]) ** 2) / 0.01

    theta, chain = np.zeros(2), []
    level = log_posterior(theta)
    for _ in range(30_000):
        proposal = theta + rng.normal(0, 0.05, 2)
        proposed = log_posterior(proposal)
        if np.log(rng.random()) < proposed - level:
            theta, level = proposal, proposed
        chain.append(theta)
    return np.array(chain).mean(axis=0)


def lattice_boltzmann(np):
    """100 steps of a shear layer on a 400 x 200 lattice with nine velocities."""
    moves = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    cx, cy = (np.array(each, float)[:, None, None] for each in zip(*moves, strict=True))
    weights = 4 / 9 / 4 ** (cx**2 + cy**2)

    def equilibrium(density, ux, uy):
        along = 3 * (cx * ux + cy * uy)
        return weights * density * (1 + along + along**2 / 2 - 1.5 * (ux**2 + uy**2))

    x, y = np.meshgrid(np.linspace(0, 1, 400), np.linspace(-1, 1, 200), indexing="ij")
    f = equilibrium(1.0, 0.05 * np.tanh(10 * y), 0.002 * np.sin(2 * np.pi * x))
    for _ in range(100):
        density = f.sum(axis=0)
        f += 1.2 * (equilibrium(density, (f * cx).sum(0) / density, (f * cy).sum(0) / density) - f)
        for k, move in enumerate(moves):
            f[k] = np.roll(f[k], move, axis=(0, 1))
    return f


def viterbi(np):
    """The likeliest path through 20,000 observations of a model with 64 hidden states."""
    rng = np.random.default_rng(5)
    moves, emissions = np.log(rng.dirichlet(np.ones(64), 64)), np.log(rng.random((64, 20)))
    observed = rng.integers(20, size=20_000)
    best, came_from = np.zeros(64), np.zeros((len(observed), 64), int)
    for t, symbol in enumerate(observed):
        scores = best[:, None] + moves
        came_from[t] = scores.argmax(axis=0)
        best = scores.max(axis=0) + emissions[:, symbol]
    path = [best.argmax()]
    for row in came_from[:0:-1]:
        path.append(row[path[-1]])
    return np.array(path[::-1])


PROGRAMS = [
    *(heat, conjugate_gradients, k_means, shallow_water, mlp_adam, lorenz_rk4, spectral_vorticity),
    *(asian_option, denoising, ising, metropolis, lattice_boltzmann, viterbi),
]

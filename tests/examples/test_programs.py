"""The example programs, each beside the same source run by NumPy."""

import tracemalloc

import matplotlib.image
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

import lazytensor as lt
from examples import beach, kmeans, monte_carlo, poisson


def in_numpy(example, function, *args):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(example, "np", np)
        return function(*args)


def test_the_beach_matches_numpy_and_its_blow_up_is_traced(tmp_path, capsys):
    beach.main(["--cells", "100", "--steps", "45", "--output", str(tmp_path / "beach.png")])
    printed = capsys.readouterr().out
    with np.errstate(invalid="ignore"):
        first = next(n for n in range(45) if np.isnan(beach.simulate(np, 100, n + 1)).any())
    assert "are identical" in printed and "born in sqrt" in printed and f"run {first}\n" in printed
    assert matplotlib.image.imread(tmp_path / "beach.png").std() > 0


def test_poisson_matches_numpy():
    u, _, sweeps = poisson.solve(16)
    expected, _, expected_sweeps = in_numpy(poisson, poisson.solve, 16)
    assert isinstance(u, lt.Tensor) and sweeps == expected_sweeps
    np.testing.assert_allclose(u.numpy(), expected, rtol=1e-13)


def test_poisson_converges_at_second_order():
    coarse, fine = (poisson.solve(cells)[1] for cells in (16, 32))
    assert coarse / fine == pytest.approx(4, abs=0.01)


def test_kmeans_matches_numpy_and_scikit_learn():
    points = load_digits().data
    centres, labels = kmeans.kmeans(lt.asarray(points), 10)
    expected_centres, expected_labels = in_numpy(kmeans, kmeans.kmeans, points, 10)
    np.testing.assert_array_equal(labels.numpy(), expected_labels)
    np.testing.assert_array_equal(centres.numpy(), expected_centres)
    np.testing.assert_array_equal(
        expected_labels, KMeans(10, init=points[:10], tol=0).fit_predict(points)
    )


def test_monte_carlo_matches_numpy_on_the_same_numbers():
    shocks = lt.random.counter_rng(1).standard_normal(100_000)
    found = monte_carlo.simulate(shocks)
    expected = in_numpy(monte_carlo, monte_carlo.simulate, shocks.numpy())
    assert found.tolist() == pytest.approx(expected.tolist(), rel=1e-12)


@pytest.mark.parametrize("platform", ["host", "native"], indirect=True)
def test_monte_carlo_stores_no_random_numbers(platform, settings):
    # Each thread works on blocks of its own, so more cores take more memory.
    settings.threads = 1
    paths = 10_000_000
    simulated = monte_carlo.simulate(lt.random.counter_rng(2).standard_normal(paths))
    tracemalloc.start()
    try:
        price, error = simulated.tolist()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert abs(price - monte_carlo.black_scholes()) < 4 * error < 0.03
    assert peak < 8 * paths / 2

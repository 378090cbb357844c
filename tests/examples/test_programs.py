"""The example programs, each beside the same source run by NumPy."""

import sys
import tracemalloc

import matplotlib.image
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

import lazytensor as lt
from examples import edges, kmeans, monte_carlo, poisson


def in_numpy(example, function, *args):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(example, "np", np)
        return function(*args)


def test_edges_match_numpy(platform):
    photo = np.random.default_rng(0).integers(256, size=(90, 70, 3), dtype=np.uint8)
    strength, expected = edges.edges(lt, lt.asarray(photo)), edges.edges(np, photo)
    assert strength.read_value((0, 69)) == expected[0, 69]
    np.testing.assert_array_equal(strength.numpy(), expected, strict=True)


def test_edges_of_a_square_are_saved(tmp_path, monkeypatch, capsys):
    photo, output = tmp_path / "square.png", tmp_path / "edges.png"
    matplotlib.image.imsave(photo, np.pad(np.ones((20, 30)), 10), cmap="gray")
    monkeypatch.setattr(sys, "argv", ["edges.py", str(photo), "--output", str(output)])
    monkeypatch.setattr(edges, "repeated", lambda function, **_: edges.timed(function))
    edges.main()
    assert "pixel (20, 25) of (40, 50): 0.000000" in capsys.readouterr().out
    picture = matplotlib.image.imread(output)[..., 0]
    assert (picture[10, 25], picture[20, 25], picture[2, 2]) == (1, 0, 0)


def test_edges_names_a_photo_that_is_missing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["edges.py", str(tmp_path / "absent.jpg")])
    with pytest.raises(SystemExit):
        edges.main()
    assert "absent.jpg" in capsys.readouterr().err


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

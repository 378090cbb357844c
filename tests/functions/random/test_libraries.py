"""SciPy, pandas and scikit-learn draw from our generators what they draw from NumPy's."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats
from sklearn import cluster, decomposition, ensemble, model_selection

import lazytensor as lt

DATA = np.random.default_rng(0).random((30, 4))

EITHER = {
    "rvs": lambda rng: stats.gamma(2.0).rvs(size=6, random_state=rng),
    "uniform": lambda rng: stats.uniform.rvs(size=6, random_state=rng),
    "rotation": lambda rng: stats.ortho_group.rvs(3, random_state=rng),
    "sparse": lambda rng: sparse.random(5, 5, 0.4, random_state=rng).toarray(),
    "evolution": lambda rng: (
        optimize.differential_evolution(optimize.rosen, [(0, 2)] * 2, maxiter=3, seed=rng).x
    ),
    "sobol": lambda rng: stats.qmc.Sobol(2, seed=rng).random(4),
    "hypercube": lambda rng: stats.qmc.LatinHypercube(2, seed=rng).random(4),
    "sample": lambda rng: pd.DataFrame(DATA).sample(5, random_state=rng).to_numpy(),
}
STATE_ONLY = {
    "split": lambda rng: model_selection.train_test_split(DATA, random_state=rng)[0],
    "means": lambda rng: cluster.KMeans(3, random_state=rng).fit(DATA).labels_,
    "factors": lambda rng: decomposition.NMF(
        2, init="random", tol=0.1, random_state=rng
    ).fit_transform(DATA),
    "forest": lambda rng: (
        ensemble.IsolationForest(n_estimators=3, random_state=rng).fit(DATA).score_samples(DATA)
    ),
}


@pytest.mark.parametrize(
    ("maker", "use"),
    [*(("default_rng", use) for use in EITHER), *(("RandomState", u) for u in EITHER | STATE_ONLY)],
)
def test_a_library_gets_numpys_arrays(maker, use):
    ours, numpys = (getattr(xp.random, maker)(1) for xp in (lt, np))
    found, expected = map((EITHER | STATE_ONLY)[use], (ours, numpys))
    assert type(found) is np.ndarray and found.tolist() == expected.tolist()
    assert ours.random(2).numpy().tolist() == numpys.random(2).tolist()


@pytest.mark.parametrize("use", EITHER)
def test_the_counter_stream_is_accepted_too(use):
    first, again, other = (EITHER[use](lt.random.counter_rng(seed)).tolist() for seed in (1, 1, 2))
    assert first == again != other

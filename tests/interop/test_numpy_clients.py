"""Libraries that were written for NumPy's arrays give the same results for tensors."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from scipy import integrate, ndimage, optimize, signal, sparse, stats
from scipy.linalg import lapack
from scipy.sparse import linalg
from scipy.spatial.transform import Rotation
from sklearn import linear_model, model_selection, neighbors

import lazytensor as lt
from tests.agreement import programs

MODULES = [integrate, linalg, linear_model, model_selection, ndimage, neighbors, optimize, signal]
NAMES = {module.__name__.rpartition(".")[2]: module for module in [*MODULES, sparse, Image]}
NAMES |= {"np": np, "pd": pd, "xr": xr, "Rotation": Rotation, "lapack": lapack, "stats": stats}


def run(program, xp):
    m = xp.asarray(np.random.default_rng(0).normal(size=(6, 3))) * 1
    v = xp.asarray([1, 3, 8, 5, 18, 6]) / 2
    names = NAMES | {"xp": xp, "m": m, "v": v, "b": v > 2, "g": xp.arange(6) % 3}
    names["i"] = xp.asarray([4, 0, 2])
    names["s"] = pd.Series(np.arange(6.0))
    names["df"] = pd.DataFrame({"a": np.arange(6.0), "b": np.arange(6.0) ** 2})
    names["da"] = xr.DataArray(m + 0, dims=("t", "x"), coords={"t": xp.arange(6) * 2})
    names["S"] = sparse.eye_array(6, format="csr") * 2
    *statements, last = program.split("; ")
    exec("\n".join(statements), names)
    return eval(f"[{last}]", names)


def assert_agrees(program):
    for found, expected in zip(run(program, lt), run(program, np), strict=True):
        assert type(found) in (type(expected), lt.Tensor)
        if isinstance(expected, pd.Series | pd.DataFrame):
            assert type(found.values) is type(expected.values)
            pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected))
        elif isinstance(expected, xr.DataArray):
            xr.testing.assert_allclose(found.as_numpy(), expected)
        elif sparse.issparse(expected):
            np.testing.assert_array_equal(found.toarray(), expected.toarray())
        else:
            np.testing.assert_allclose(np.asarray(found), expected, atol=1e-9, strict=True)


@programs("""
    s.iloc[b], s.loc[b], df[b], df.loc[b, "a"], df.iloc[i], df.loc[i], df.drop(i), df.index[b]
    s.groupby(g).sum(), df.groupby([g, b]).mean(), pd.unique(g), pd.crosstab(g, b)
    df.apply(xp.sqrt).rank(), df.transform(xp.exp)
    r = pd.Series(v); r[0] = 5; r, v
    pd.Series(v, index=g).sort_index(), df.set_axis(v).rank(), pd.cut(v, 3).codes, s.isin(v)
    df["c"] = v; df["d"] = v.mean(); df.loc[b, "a"] = v[b]; df.iloc[0, 2] = v[1]; df, v
    s + v, v + s, v.mean() - s, v[:2] * df, df - m[:, :2], v @ df, s.mask(b, v), s.clip(v[0], v[1])
    v[s > 2], m[df.index], pd.to_timedelta(v, unit="s").total_seconds()
    da.idxmax("t"), da.isel(t=i), da.isel(t=b), da.isel(t=da.argmax("t")), da.sel(t=g[2])
    da.weighted(xr.DataArray(v, dims="t")).mean("t"), da.interp(t=v), m + da, v.sum() * da
    S @ v, v @ S, v * S, xp.eye(6) - S, v[0] * S, S[i], S[:, b], sparse.coo_array((v, (g, g)))
    L = S.tolil(); L[i, i] = v[0]; L, S[i, i]
    a = m[:3].copy("F"); y = v[:3]; f = lapack.dgesv; lapack.dgesv(a, y)[2], f(a, y)[2], a, y
    linalg.eigsh(m @ m.T, 2)[0], linalg.cg(m.T @ m, v[:3])[0], linalg.lsqr(m, v)[0]
    optimize.least_squares(lambda p: m @ p - v, xp.zeros(3), lambda p: m, loss="soft_l1").x, m
    optimize.curve_fit(lambda x, a, c: a * xp.exp(-c * x), v, 2 * xp.exp(-v), xp.ones(2))[0]
    *[integrate.solve_ivp(lambda t, y: -v * y, (0, v[0]), v, k).y[:, -1] for k in ("RK45", "LSODA")]
    signal.sosfilt(xp.asarray(signal.butter(2, 0.3, output="sos")), v)
    stats.gaussian_kde(v, lambda kde: xp.sqrt(v[0]))(v)
    Rotation.from_rotvec(m).apply(m)
    out = xp.zeros((6, 3)); before = out + 1; ndimage.gaussian_filter(m, 1, output=out); out, before
    np.ma.sqrt(v - 2).filled(0), np.ma.array(v, mask=b).mean(), np.poly1d(v)(v)
    *[np.array(Image.fromarray(a)) for a in (m.astype("f4"), m.T > 0, xp.ones((2, 2, 3), "u1"))]
    *[neighbors.KNeighborsClassifier(k).fit(m, g).predict(m) for k in xp.arange(1, 3)]
    model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": v}, cv=2).fit(m, v).best_score_
""")
def test_library_gives_numpys_result(program):
    assert_agrees(program)


PLAIN = ["Nelder-Mead", "Powell", "COBYLA", "COBYQA"]
FIRST_ORDER = ["CG", "BFGS", "L-BFGS-B", "TNC", "SLSQP"]
SECOND_ORDER = ["Newton-CG", "dogleg", "trust-constr", "trust-ncg", "trust-exact", "trust-krylov"]


@pytest.mark.parametrize("method", PLAIN + FIRST_ORDER + SECOND_ORDER)
def test_minimize_takes_tensors_from_its_callbacks(method):
    target = lt.asarray([1.0, -2.0])
    options = {} if method in PLAIN else {"jac": lambda x: 2 * (x - target)}
    options |= {"hess": lambda x: 2 * lt.eye(2)} if method in SECOND_ORDER else {}
    found = optimize.minimize(lambda x: ((x - target) ** 2).sum(), -target, (), method, **options)
    np.testing.assert_allclose(found.x, [1, -2], atol=1e-3)


def test_numpys_assertions_tell_equal_from_unequal():
    x = lt.arange(3.0)
    np.testing.assert_equal({"x": [x, x[1]]}, {"x": [x + 0, 1.0]})
    with pytest.raises(AssertionError):
        np.testing.assert_equal(x, x + 1)

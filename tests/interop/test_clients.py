"""Other libraries take tensors, and give tensors back."""

import inspect
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_array_api_input

import lazytensor as lt
from tests.conftest import using
from tests.interop import clients

CASES = [case for name, case in inspect.getmembers(clients, inspect.isfunction) if name[0] != "_"]
ESTIMATORS = [
    PCA(2, svd_solver="full"),
    Ridge(),
    LinearDiscriminantAnalysis(),
    StandardScaler(),
    MinMaxScaler(),
]


@pytest.mark.parametrize("selection", ["auto", "native"])
@pytest.mark.parametrize("case", CASES)
def test_client_returns_tensors_that_match_numpy(case, selection, request):
    if selection != "auto":
        request.addfinalizer((chosen := using(selection)).close)
        next(chosen)
    for found, expected in zip(case(lt), case(np), strict=True):
        assert isinstance(found, lt.Tensor)
        tolerance = 1e-9 * np.nanmax(np.abs(expected))
        np.testing.assert_allclose(found.numpy(), expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.filterwarnings("ignore:Using Array API dispatch")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_scikit_learns_own_check(estimator):
    # From scikit-learn 1.10, the namespace comes with a device.
    has_pair = "X_ns_and_device" in inspect.signature(check_array_api_input).parameters
    namespace = SimpleNamespace(xp="lazytensor", device=None) if has_pair else "lazytensor"
    check_array_api_input(type(estimator).__name__, estimator, namespace, check_values=True)


def drawing(xp):
    x = xp.linspace(0, 1, 50)
    image = xp.outer(x, x * x)
    figure = Figure(figsize=(4, 3), dpi=50)
    line, dots, bars, picture, contours, mesh = figure.subplots(2, 3).flat
    line.plot(x, x * x)
    line.axhline(x.mean())
    line.fill_between(x, x * x, x)
    dots.scatter(x, 1 - x, c=x, s=20 * x)
    dots.errorbar(x[::10], x[::10], yerr=[x[::10] / 4, x[::10] / 8])
    bars.hist(x * x, bins=5)
    bars.bar(x[::10], x[::10], width=0.1)
    picture.imshow(image, vmax=image.max())
    contours.contourf(x, x, image)
    mesh.pcolormesh(x, x, image)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def test_matplotlib_draws_the_same_picture():
    np.testing.assert_array_equal(drawing(lt), drawing(np))


def tables(xp):
    x = xp.arange(12.0).reshape(4, 3) / 2
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1] > 2})
    frame["c"] = x.sum(axis=1)
    frame["d"] = frame["a"] * x[:, 2]
    return frame, pd.Series(x[0]).to_frame(), pd.DataFrame(x)


def test_pandas_builds_the_same_tables():
    for found, expected in zip(tables(lt), tables(np), strict=True):
        pd.testing.assert_frame_equal(found, expected)

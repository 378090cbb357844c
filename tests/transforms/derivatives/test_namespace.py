"""Every public function has the right gradient, or refuses to give one."""

import contextlib

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.transforms import nests

# These have effects, give no function of their arguments, or follow a convention of their own.
PASSED_OVER = {"empty", "empty_like", "first_difference", "load", "save", "stop_gradient"}
PASSED_OVER |= {"eigh", "eigvalsh"}
REFUSING = {"arange", "eig", "gradient", "histogram", "histogram2d", "histogram_bin_edges"}
REFUSING |= {"histogramdd"}
SHAPES = [[(5,)], [(3, 3)], [(5,), (5,)], [(3, 3), (3, 3)], [(5,), (5,), (5,)], [(), ()]]


def weighed(function, *args):
    leaves = [each for each in nests.leaves(function(*args)) if isinstance(each, lt.Tensor | float)]
    floats = [lt.asarray(each) for each in leaves if np.result_type(each).kind in "fc"]
    return lt.sin(lt.concatenate(floats, None).cumsum()).real.sum()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("module", [lt, lt.linalg, lt.fft, lt.special], ids=lambda m: m.__name__)
def test_no_function_drops_a_gradient(module, recorded):
    rng, checked = np.random.default_rng(0), 0
    for name in sorted(set(getattr(module, "_defined", module.__all__)) - PASSED_OVER):
        function = getattr(module, name)
        for shapes in SHAPES if callable(function) and not isinstance(function, type) else ():
            at = [np.sort(rng.uniform(0.2, 0.9, (*shape, 1)), 0)[..., 0] for shape in shapes]
            along, slope = [rng.standard_normal(shape) for shape in shapes], np.nan
            with contextlib.suppress(Exception):
                ends = [
                    [lt.asarray(x + h * d) for x, d in zip(at, along, strict=True)]
                    for h in (1e-6, -1e-6)
                ]
                slope = float(weighed(function, *ends[0]) - weighed(function, *ends[1])) / 2e-6
            if not np.isfinite(slope):
                continue
            try:
                found = lt.grad(lambda xs, f=function: weighed(f, *xs))(at)
            except (lt.TraceError, NotImplementedError):
                # NumPy 2.6 takes an array for `discont`, and such a call is forwarded to it.
                is_forwarded = name == "unwrap" and len(shapes) > 1
                assert name in REFUSING or is_forwarded or shapes == [(), ()], name
                continue
            paired = sum(float((g * d).sum()) for g, d in zip(found, along, strict=True))
            assert paired == pytest.approx(slope, rel=1e-4, abs=1e-5), (name, shapes)
            checked += 1
    assert checked > 10

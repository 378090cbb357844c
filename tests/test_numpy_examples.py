"""The examples in NumPy's docstrings give NumPy's values with `np` bound to lazytensor."""

from tests.numpy_examples import departure, examples

# Each of these shows a difference that docs/differences.md lists.
DELIBERATE = {
    "__array_namespace_info__.capabilities": "at most 32 axes",
    "__array_namespace_info__.default_device": "devices are platforms",
    "__array_namespace_info__.devices": "devices are platforms",
    "asmatrix": "a later write to a tensor doesn't reach its loan",
    "bitwise_left_shift": "prints the type of a scalar",
    "ndarray": "prints unset memory",
    "ndarray.ctypes": "prints an address",
    "ndarray.resize": "never refuses for other references",
    "unique_values": "sorts, where NumPy promises no order",
    **dict.fromkeys(
        ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"],
        "overwrite_input leaves the input as it is",
    ),
}


def test_examples_give_numpys_values_or_a_clear_error():
    found = {name.removeprefix("numpy."): departure(each) for name, each in examples().items()}
    departed = {name: how for name, how in found.items() if how}
    silent = {name: where for name, (kind, where) in departed.items() if kind != "error"}
    assert {name: where for name, where in silent.items() if name not in DELIBERATE} == {}
    assert len(found) > 800 and len(departed) <= 0.03 * len(found), departed

"""The examples in NumPy's docstrings give NumPy's values with `np` bound to lazytensor."""

from tests.numpy_examples import departure, examples

# Each of these shows a difference that docs/differences.md lists.
DELIBERATE = {
    "__array_namespace_info__.capabilities": "at most 32 axes",
    "__array_namespace_info__.default_device": "devices are platforms",
    "__array_namespace_info__.devices": "devices are platforms",
    "asmatrix": "a later write to a tensor doesn't reach its loan",
    "bitwise_left_shift": "prints the type of a scalar",
    "ndarray.resize": "never refuses for other references",
    "unique_values": "sorts, where NumPy promises no order",
    **dict.fromkeys(
        ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"],
        "overwrite_input leaves the input as it is",
    ),
}
# These show an address or unset memory, which two runs of NumPy may or may not agree on.
ARBITRARY = {"all", "any", "lib.array_utils.byte_bounds", "ndarray.ctypes"}
ARBITRARY |= {"char.chararray", "ndarray", "recarray"}


def test_examples_give_numpys_values_or_a_clear_error():
    found = {name.removeprefix("numpy."): departure(each) for name, each in examples().items()}
    departed = {name: how for name, how in found.items() if how}
    listed = {*DELIBERATE, *ARBITRARY}
    silent = {name: where for name, (kind, where) in departed.items() if kind != "error"}
    assert {name: where for name, where in silent.items() if name not in listed} == {}
    assert len(found) > 800 and len(departed) <= 0.03 * len(found), departed

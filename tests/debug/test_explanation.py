"""explain tells an element's story in the user's words."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.debug.explanation import explain

GRID = np.arange(12.0).reshape(3, 4)


def summary(step):
    return step.op, step.index, step.value


def leaves(step):
    return [leaf for source in step.inputs for leaf in leaves(source)] or [summary(step)]


def test_steps_have_op_index_value_and_line():
    x = lt.asarray(GRID)
    doubled = x * 2
    root = lt.sqrt(doubled).explain((2, 0))
    assert summary(root) == ("sqrt", (2, 0), 4.0)
    (product,) = root.inputs
    assert (product.filename, product.source) == (__file__, "doubled = x * 2")
    assert product.lineno == root.lineno - 1
    assert leaves(root) == [("input", (2, 0), 8.0), ("constant", (), 2.0)]
    lines = str(root).splitlines()
    assert lines[1].startswith("└─ doubled[2, 0] = 16.0  (multiply")
    assert lines[1].endswith(f"test_explanation.py:{product.lineno}  doubled = x * 2")


def test_an_offset_names_an_element_too():
    assert lt.asarray(GRID).explain(-1).index == (2, 3)


def test_promotion_is_not_a_step():
    root = (lt.asarray([1, 2]) / 2).explain(1)
    assert [step.op for step in root.inputs] == ["input", "constant"]


def test_only_the_branch_taken_is_followed():
    x = lt.asarray([-1.0, 4.0])
    y = lt.where(x > 0, lt.sqrt(x), -x)
    assert [step.op for step in y.explain(0).inputs] == ["greater", "negative"]
    assert [step.op for step in y.explain(1).inputs] == ["greater", "sqrt"]


@pytest.mark.parametrize(
    "move",
    [
        lambda xp, x: x.T[::-1, 1:],
        lambda xp, x: x.reshape(2, 6)[:, ::2],
        lambda xp, x: xp.roll(x, (1, 2), (0, 1)),
        lambda xp, x: xp.concatenate([x[2:], x[:1]]),
        lambda xp, x: xp.pad(x, 1, mode="edge"),
        lambda xp, x: xp.tile(x, 2),
        lambda xp, x: x[[2, 0], 1:],
        lambda xp, x: xp.sort(x[:, ::-1], axis=1),
        lambda xp, x: xp.sort(x[::-1], axis=0),
    ],
)
def test_moved_elements_lead_to_their_source(move):
    moved = move(lt, lt.asarray(GRID))
    for index, value in np.ndenumerate(move(np, GRID)):
        assert leaves(moved.explain(index))[0] == ("input", divmod(int(value), 4), value)


def test_a_border_ends_at_the_pad():
    assert leaves(lt.pad(lt.asarray(GRID), 1).explain((0, 0))) == [("pad", (0, 0), 0.0)]


def test_only_the_writes_that_touched_an_element_appear():
    x = lt.asarray(GRID)
    x[0] = lt.asarray([9.0, 8.0, 7.0, 6.0])
    x[1] += 100
    x[[2, 2], [0, 0]] = lt.asarray([-1.0, -2.0])
    assert x.explain((0, 1)).op == "write"
    assert leaves(x.explain((0, 1))) == [("input", (1,), 8.0)]
    assert summary(x.explain((1, 1))) == ("add", (1, 1), 105.0)
    assert leaves(x.explain((1, 1))) == [("input", (1, 1), 5.0), ("constant", (), 100.0)]
    assert leaves(x.explain((2, 0))) == [("input", (1,), -2.0)]
    assert summary(x.explain((2, 3))) == ("input", (2, 3), 11.0)


@pytest.mark.parametrize(
    ("name", "values", "decisive"),
    [
        ("mean", [1.0, -9.0, 3.0, 5.0], [1, 3, 2]),
        ("sum", [1.0, np.inf, np.nan, 5.0], [2, 1, 3]),
        ("max", [1.0, -9.0, 3.0, 5.0], [3, 2, 0]),
        ("min", [2**60 + 1, 2**60, 2**60 + 3, 2**60 + 2], [1, 0, 3]),
        ("argmax", [1, 5, 5, 0], [1, 2, 0]),
        ("prod", [3.0, 9.0, 0.0, 5.0], [2, 0, 3]),
        ("all", [True, True, False, True], [2, 0, 1]),
    ],
)
def test_a_reduction_is_one_step_with_its_decisive_terms(name, values, decisive):
    root = getattr(lt.asarray(values), name)().explain(())
    assert (root.op, root.count) == (name, 4)
    assert [step.index for step in root.inputs] == [(k,) for k in decisive]
    assert len(root.expand(terms=10).inputs) == 4


def test_decisive_terms_are_found_across_chunks():
    data = np.random.default_rng(0).normal(size=400_000)
    data[300_000] = np.nan
    root = explain(lt.asarray(data).sum(), (), terms=5)
    largest = np.argsort(-np.abs(data))[:4]
    assert [step.index[0] for step in root.inputs] == [300_000, *largest]


def test_a_matmul_shows_its_largest_products():
    right = np.array([[1.0], [-50.0], [2.0], [0.0]])
    root = (lt.asarray(GRID) @ lt.asarray(right)).explain((1, 0))
    assert (root.op, root.count) == ("matmul", 4)
    assert [step.value for step in root.inputs] == [-250.0, 12.0, 4.0]
    assert leaves(root.inputs[0]) == [("input", (1, 1), 5.0), ("input", (1, 0), -50.0)]


def test_an_empty_sum_has_no_terms():
    root = lt.zeros((2, 0)).sum(axis=1).explain(1)
    assert (root.value, root.inputs) == (0, ())


def test_depth_limits_what_prints_and_not_what_can_be_reached(recorded):
    x = lt.asarray([0.0])
    for _ in range(30):
        x = -x
    assert len(str(x.explain(0, depth=2)).splitlines()) == 3
    assert "…" in str(x.explain(0)) and "input" not in str(x.explain(0))
    assert "x[0] = 0.0  (input" in str(x.explain(0, depth=None))
    assert leaves(x.explain(0, depth=0)) == [("input", (0,), 0.0)]


def test_shared_steps_print_once(recorded):
    x = lt.asarray([1.0])
    for _ in range(40):
        x = lt.sin(x) + lt.cos(x)
    text = str(x.explain(0, depth=None))
    assert text.count("sin[0]") == 40 and text.count("see #") == 39


def test_an_evaluated_tensor_is_explained_from_its_history(platform, settings):
    y = lt.asarray(GRID) * 2 + 1
    y.enqueue()
    assert leaves(y.explain((1, 1)))[0] == ("input", (1, 1), 5.0)
    settings.history_limit = 0
    (y + 1).enqueue("host")
    assert "history dropped" in str(y.explain((1, 1))) and "keep_history" in str(y.explain(0))


def test_overwritten_values_are_marked(settings):
    settings.history_limit = 1 << 16
    x = lt.asarray(np.ones(1 << 16))
    x[:5] += 1
    x.enqueue()
    root = x.explain(0)
    assert root.value == 2 and "= ?  (input, overwritten in place)" in str(root)


def test_an_explanation_lets_go_of_its_arrays_at_once():
    gc.disable()
    try:
        x = lt.asarray(GRID)
        held, explanation = weakref.ref(x.op), (x + 1).sum().explain(())
        del x, explanation
        assert held() is None
    finally:
        gc.enable()


def test_a_vast_expression_is_explained_without_a_launch():
    x = lt.arange(10**6, dtype=np.float64)
    before = lt.stats()
    root = lt.sqrt(x[:, None] * x).explain((4, 9))
    assert root.value == 6 and lt.stats() == before


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"index": (3, 0)}, IndexError, "out of bounds"),
        ({"index": 1.5}, TypeError, "integer"),
        ({"index": 0, "depth": -1}, ValueError, "depth must be 0 or more"),
        ({"index": 0, "depth": "all"}, TypeError, "depth must be an integer"),
        ({"index": 0, "terms": 0}, ValueError, "terms must be 1 or more"),
        ({"index": 0, "follow": "big"}, ValueError, "follow must be .all. or .dominant."),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        explain(lt.asarray(GRID), **arguments)


def diffuse(steps, divisor_at=-1):
    u = lt.asarray(np.ones((30, 30)))
    for t in range(steps):
        scale = lt.asarray(np.full((30, 30), 1e-12 if t == divisor_at else 1.0))
        flux = u[2:, 1:-1] + u[:-2, 1:-1]
        u[1:-1, 1:-1] = (0.5 * u[1:-1, 1:-1] + 0.25 * flux) / scale[1:-1, 1:-1]
    return u


def test_a_late_step_is_told_by_the_users_names_and_coordinates():
    root = diffuse(300).explain((20, 10), depth=8)
    assert (root.variable, root.run, root.value) == ("u", 299, 1)
    text = str(root)
    assert "?" not in text and "slice" not in text and "dropped" not in text
    assert "divide[20, 10] = 1.0" in text and "scale[20, 10] = 1.0" in text
    assert "flux[19, 9] = 2.0  (add, run 299)" in text
    assert "u[21, 10] = 1.0  (write, run 298)" in text


def test_a_dominant_path_is_short_and_finds_the_small_divisor():
    root = diffuse(300, divisor_at=280).explain((20, 10), follow="dominant")
    lines = str(root).splitlines()
    assert len(lines) < 20 and "scale[" in lines[-1] and "= 1e-12" in lines[-1]
    while root.inputs:
        (root,) = root.inputs
    assert (root.variable, root.value, root.run) == ("scale", 1e-12, 280)


def test_a_dominant_path_ends_at_a_cancellation():
    x = lt.asarray([1.0, 1.0 + 1e-9])
    gap = x[1] - x[0]
    last = str((3 + 2 / gap).explain(follow="dominant")).splitlines()[-1]
    assert last.startswith("gap = 1.0000000") and "subtract of 1.000000001, 1.0" in last


def test_variables_are_read_off_the_code():
    class Model:
        def step(self):
            self.u = self.u * 2
            self.u[0] = 1
            a, b = self.u + 1, self.u - 1
            return a, b

    model = Model()
    model.u = lt.ones(2)
    a, b = model.step()
    named = [t.explain(k).variable for t, k in ((a, 0), (b, 0), (model.u, 0), (model.u, 1))]
    assert named == ["a", "b", "self.u", "self.u"] and (a + b).explain(0).variable is None


def test_a_forwarded_call_is_an_opaque_step_with_its_inputs():
    root = lt.polyder(lt.asarray([1.0, 2.0, 3.0]) * 2).explain(1)
    assert (root.op, [step.op for step in root.inputs]) == ("polyder", ["multiply"])
    assert "ran in NumPy" in str(root)


def test_searches_masks_and_counts_lead_to_what_decided_them():
    table = lt.asarray([1.0, 2.0, 4.0, 8.0])
    found = lt.searchsorted(table, lt.asarray([3.0])).explain(0)
    assert [step.value for step in found.inputs] == [3, 2, 4]
    curve = lt.interp(lt.asarray([3.0, 4.0, 9.0]), table, [10, 20, 40, 80])
    causes = [[step.value for step in curve.explain(k).inputs] for k in range(3)]
    assert causes == [[3, 2, 4, 20, 40], [4, 4, 40], [9, 80]]
    assert ("input", (3,), 8) in leaves(lt.flatnonzero(table > 3).explain(1))
    assert ("input", (2,), 1) in leaves(lt.bincount(lt.asarray([0, 3, 1])).explain(1))


def test_only_a_calls_own_result_goes_by_its_variable():
    q, r = lt.linalg.qr(lt.asarray([[3.0, 1.0], [4.0, 2.0]]))
    x = lt.asarray([1.0, 0.0]) + 1
    y = q @ x
    term = y.explain(0).inputs[0]
    assert [(step.op, step.variable) for step in (term, *term.inputs)] == [
        ("term", None),
        ("qr", None),
        ("add", "x"),
    ]
    assert r.explain((0, 0)).variable is None


def test_a_float_argument_of_a_jitted_function_is_a_constant():
    y = lt.jit(lambda x, dt: x * dt)(lt.asarray([1.0, 2.0]), 0.5)
    assert [step.op for step in y.explain(1).inputs] == ["input", "constant"]


def test_a_hot_method_that_writes_is_explained():
    u = lt.zeros((3, 4))
    for t in range(40):
        u[1].fill(t)
    assert u.explain((1, 2)).value == 39 and u.rewind(5).explain((1, 2)).value == 34


@pytest.mark.parametrize("write", [lambda u: u.sort(), lambda u: lt.floor_divide.at(u, [0], 0.5)])
def test_a_call_that_writes_is_one_run(write):
    u = lt.ones(3, np.float32)
    for _ in range(5):
        u += 1
        write(u)
    assert u.explain(0).run == 4


@pytest.mark.parametrize("pick", [lambda a, k: a[k], lt.take, lambda a, k: 1 / (1 / a[k])])
@pytest.mark.parametrize("value", [0.5, 9, 9.0])
def test_a_dominant_path_follows_an_element_and_not_its_index(pick, value):
    table = lt.asarray(np.full(10, value))
    step = pick(table, np.array([9])).explain(0, follow="dominant")
    while step.inputs:
        (step,) = step.inputs
    assert (step.variable, step.index, step.value) == ("table", (9,), value)


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("model.u += x", "model.u"),
        ("model.inner.u = x * 2", "model.inner.u"),
        ("model.inner.u -= x", "model.inner.u"),
        ("state['u'] = x * 2", "state['u']"),
        ("state['u'] *= x", "state['u']"),
        ("state['u'][1:] = 3", "state['u']"),
        ("layers[k].u = x * 2", "layers[k].u"),
        ("layers[0].u[k] += 3", "layers[0].u"),
        ("a, b = pair(x)", "a"),
        ("a, b = pair(x)", "b"),
        ("a, model.u = pair(x)", "model.u"),
    ],
)
def test_an_array_goes_by_the_name_of_any_place_that_holds_it(statement, name):
    model = SimpleNamespace(u=lt.ones(3), inner=SimpleNamespace(u=lt.ones(3)))
    names = {"model": model, "state": {"u": lt.ones(3)}, "layers": [model] * 2, "k": 1}
    names |= {"x": lt.ones(3), "pair": lambda x: (x + 1, x * 2)}
    exec(statement, names)
    assert eval(name, names).explain(1).variable == name


def test_a_part_of_an_array_or_of_a_tuple_does_not_take_its_name():
    def pair(x):
        return x + 1, x * 2

    u, k = lt.ones((2, 3)), 1
    u[k] = u[0] * 2
    both = pair(u)
    assert u.explain((1, 0)).inputs[0].variable is None
    assert both[0].explain(0).variable is None

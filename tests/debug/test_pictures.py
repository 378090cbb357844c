"""What notebooks show: well-formed, escaped, and true to the values."""

import base64
import io
import re
import shutil
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest

import lazytensor as lt
from lazytensor.debug.heatmap import INFINITY_COLOUR, NAN_COLOUR


def parsed(markup):
    return ElementTree.fromstring(re.sub(r"(<img[^>]*)>", r"\1/>", markup).replace(" open>", ">"))


def pixels(tensor):
    encoded = parsed(tensor._repr_html_()).find(".//img").get("src").partition(",")[2]
    return np.rint(matplotlib.image.imread(io.BytesIO(base64.b64decode(encoded))) * 255)


def marked_up():
    return lt.exp(lt.asarray([1.0, 2.0])).sum()  # <b class="x">&amp; \n


def test_heat_map_marks_a_single_nan_and_infinity():
    data = np.zeros((640, 640))
    data[15, 637], data[333, 3] = np.nan, -np.inf
    picture = pixels(lt.asarray(data) + 1)
    assert np.argwhere((picture == NAN_COLOUR).all(axis=2)).tolist() == [[1, 63]]
    assert np.argwhere((picture == INFINITY_COLOUR).all(axis=2)).tolist() == [[33, 0]]


def test_heat_map_of_a_vast_tensor_is_sampled():
    x = lt.arange(10**6)
    table = x[:, None] - x
    assert "4,096 samples" in table._repr_html_()
    assert pixels(table)[-1, 0].sum() > pixels(table)[0, -1].sum()


@pytest.mark.parametrize(
    "values",
    [3, [], [True, False], [1j, 2], [np.nan] * 2, [-1e308, 1e308], np.ones((2, 9, 8, 3), np.uint8)],
)
@pytest.mark.filterwarnings("error")
def test_any_tensor_has_a_card(values):
    tensor = lt.asarray(values)
    assert str(tensor.shape) in "".join(parsed(tensor._repr_html_()).itertext())


def test_source_lines_are_escaped():
    tensor = marked_up()
    shown = [tensor.explain(()), lt.plan(tensor)]
    with lt.profile() as profile:
        tensor.enqueue()
    for each in (*shown, profile):
        assert '# <b class="x">&amp; \\n' in "".join(parsed(each._repr_html_()).itertext())


def test_explanation_folds_as_its_tree_does():
    tree = parsed(marked_up().explain(())._repr_html_())
    assert len(tree.findall("./details/div/details")) == 2


def test_drawing_has_a_cluster_for_each_kernel(platform):
    # On a GPU, a sort of floats is spread over three kernels.
    x = lt.asarray(np.ones((512, 512), int))
    tensor = lt.sort(x + 1) * x
    drawing = tensor.visualize()
    assert drawing.startswith("digraph")
    assert drawing.count("subgraph cluster") == len(lt.plan(tensor).kernels)
    assert drawing.count("->") == 4


def test_drawing_of_an_evaluated_tensor_shows_its_history():
    tensor = marked_up()
    tensor.enqueue()
    assert re.findall(r'label="(\w+)\\n', tensor.visualize()) == ["input", "exp", "sum"]


def test_drawing_of_a_long_graph_is_cut(recorded):
    x = lt.asarray([1.0])
    for _ in range(400):
        x = -x
    assert "100 earlier ops not shown" in x.visualize()


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_it():
    assert "exp" in ElementTree.fromstring(marked_up().visualize().svg()).itertext()


def test_without_graphviz_the_drawing_is_text(monkeypatch):
    monkeypatch.setenv("PATH", "")
    drawing = marked_up().visualize()
    assert drawing._repr_svg_() is None and repr(drawing).startswith("digraph {\n")
    with pytest.raises(FileNotFoundError, match="install graphviz"):
        drawing.svg()


@np.errstate(invalid="ignore")
def drained(steps):
    u = lt.full((4, 4), 30.5)
    for _ in range(steps):
        u[1:] -= 1 + 0 * lt.sqrt(u[1:])
    return u


def test_a_loops_array_has_a_slider_with_its_birth_marked():
    card = drained(100)._repr_html_()
    assert 'min="0" max="99"' in card and re.search(r"born in sqrt.\d, 0., run 31", card)
    assert "after run 30 of" in card and "after run 31 of" in card
    assert "<input" not in (lt.ones((4, 4)) * 2)._repr_html_()


def test_an_element_has_a_plot_of_its_timeline():
    u = drained(100)
    for picture in (u[2, 1]._repr_html_(), u.explain((2, 1))._repr_html_()):
        assert "<polyline" in picture and "between -0.5 and 29.5" in picture
        assert "nan from run 31" in picture

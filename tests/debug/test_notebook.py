"""The example notebook runs, and finds its NaN."""

from pathlib import Path

import nbclient
import nbformat

ROOT = Path(__file__).parents[2]


def test_notebook_hunts_down_a_cancelling_variance():
    notebook = nbformat.read(ROOT / "examples" / "debugging.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()
    shown = [
        out["data"] for cell in notebook.cells for out in cell.get("outputs", []) if "data" in out
    ]
    text = "\n".join(data["text/plain"] for data in shown)
    assert "born in sqrt[167, 235]: sqrt(-1.4901161e-08) gave nan.\n  Cell In[2], line 7" in text
    assert any("10 NaN" in data.get("text/html", "") for data in shown)

"""The example notebook runs, and finds its NaN."""

from pathlib import Path

import nbclient
import nbformat

ROOT = Path(__file__).parents[2]


def test_notebook_traces_a_shallow_water_solver_that_runs_dry():
    notebook = nbformat.read(ROOT / "examples" / "debugging.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()
    shown = [
        out["data"] for cell in notebook.cells for out in cell.get("outputs", []) if "data" in out
    ]
    text = "\n".join(data["text/plain"] for data in shown)
    assert "born in sqrt[289, 149]" in text and "Cell In[1], line 9, in friction, run 609" in text
    pictures = "".join(data.get("text/html", "") for data in shown)
    assert 'type="range"' in pictures and "nan from run 609" in pictures

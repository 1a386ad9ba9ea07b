"""The other example, studio.ipynb, runs in JupyterLab itself: see tests/browser."""

import json
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def test_the_parts_run_in_a_kernel_and_carry_their_scripts_once():
    notebook = nbformat.read(Path(__file__).parents[2] / "apps" / "parts.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert state.fit.converged and state.message is None"))
    NotebookClient(notebook, timeout=600).execute()
    sizes = [len(json.dumps(cell.outputs)) for cell in notebook.cells if "holoviews_exec" in str(cell.get("outputs"))]
    assert len(sizes) == 5
    assert max(sizes[1:]) < 3_000_000 < sizes[0]

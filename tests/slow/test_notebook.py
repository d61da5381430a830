"""The example notebook, in a real Jupyter kernel."""

import base64
import io
import re
from pathlib import Path

import pytest
from PIL import Image

from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def test_progress_results_and_pictures_show_in_their_cells():
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=180).execute()
    nbformat.write(notebook, "executed.ipynb")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [each.text for each in outputs if each.output_type == "stream"] == []
    pages = [each.data.get("text/html", "") for each in outputs]
    [progress] = [page for page in pages if "<progress" in page]
    assert "100%" in progress
    for words in ("Seed 1 reached 290", "<th>eval_return</th>", "beats the baseline"):
        assert any(words in page and "<table" in page for page in pages), words
    assert not any("Score(" in each.data["text/plain"] for each in outputs)
    [plot] = [each.data["image/png"] for each in outputs if "image/png" in each.data]
    assert Image.open(io.BytesIO(base64.b64decode(plot))).width > 500
    films = re.findall(r'image/gif;base64,([^"]+)', "".join(pages))
    untrained, trained = (Image.open(io.BytesIO(base64.b64decode(film))).n_frames for film in films)
    assert 1 < untrained < trained
    assert {path.name for path in Path().iterdir()} == {"runs", "executed.ipynb"}

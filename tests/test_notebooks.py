from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_to_its_last_result(path, tmp_path, monkeypatch, teacher):
    monkeypatch.setenv("BIO_TEACHER", str(teacher))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = NotebookClient(nbformat.read(path, as_version=4), timeout=300).execute()
    assert notebook.cells[-1].outputs

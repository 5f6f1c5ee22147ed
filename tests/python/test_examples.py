import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/python"


def test_row_sums(capsys):
    runpy.run_path(str(EXAMPLES / "row_sums.py"))
    assert capsys.readouterr().out.startswith("[ 6. 22. 38.]\n")


def test_transformer_block(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(EXAMPLES / "transformer_block.py"))
    assert capsys.readouterr().out.startswith("relative error against PyTorch in float: 0.00")

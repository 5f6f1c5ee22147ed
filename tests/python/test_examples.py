import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples/python"


def test_row_sums(capsys):
    runpy.run_path(str(EXAMPLES / "row_sums.py"))
    assert capsys.readouterr().out.startswith("[ 6. 22. 38.]\n")

"""Runs each NAME/*.ir here through `safecuda-opt --pass NAME`, and holds the result to the file's comments.

`// has: TEXT`    The result has this, after what the `has` before it found. `...` stands for any text.
`// lacks: TEXT`  It has this nowhere.
`// error: TEXT`  The pass refuses the file, and says this.
`// warning: TEXT` It gives this warning. It gives no other.
`// after: NAME`  That pass runs first.
`// flags: ...`   Further options.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
OPT = Path(os.environ["SAFECUDA_BUILD"]) / "bin/safecuda-opt"


def opt(*arguments):
    return subprocess.run([OPT, *arguments], capture_output=True, text=True, check=False)


def pattern_of(text):
    return re.compile(".*?".join(re.escape(piece.strip()) for piece in text.split("...")), re.DOTALL)


@pytest.mark.parametrize("path", sorted(HERE.glob("*/*.ir")), ids=lambda path: str(path.relative_to(HERE)))
def test_pass(path):
    def lines(key):
        return re.findall(rf"^// {key}: (.*)", path.read_text(), re.MULTILINE)

    assert lines("has") or lines("error")
    passes = [f"--pass={name}" for name in [*lines("after"), path.parent.name]]
    result = opt(path, *passes, *" ".join(lines("flags")).split())
    assert result.returncode == (1 if lines("error") else 0), result.stderr
    for message in lines("error") + lines("warning"):
        assert message in result.stderr
    assert result.stderr.count("warning[") == len(lines("warning"))
    text = re.sub(r"^//.*\n", "", result.stdout, flags=re.MULTILINE)
    position = 0
    for wanted in lines("has"):
        found = pattern_of(wanted).search(text, position)
        assert found, f"`{wanted}` is not next in\n{text}"
        position = found.end()
    for unwanted in lines("lacks"):
        assert not pattern_of(unwanted).search(text), f"`{unwanted}` is in\n{text}"


def test_each_pass_has_a_test():
    refusal = opt("any.ir", "--pass=none").stderr
    names = re.search(r"\{(.*)\}", refusal)[1].split(",")
    assert sorted(names) == sorted({path.parent.name for path in HERE.glob("*/*.ir")})


def test_a_pass_names_one_that_was_left_out():
    result = opt(HERE / "lower_mma/warps_on_sm_80.ir", "--pass=assign_layouts", "--pass=expand_tiles")
    assert result.returncode == 2
    assert "run `lower_mma` first" in result.stderr


def test_a_pass_names_the_stage_that_it_needs():
    result = opt(HERE / "simplify/equal_expressions_are_one.ir", "--pass=expand_tiles")
    assert result.returncode == 2
    assert "needs a function at the stage `laid_out`, and `k` is at `tiles`" in result.stderr

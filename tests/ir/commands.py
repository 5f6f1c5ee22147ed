"""The two commands, for the tests of the ir's text."""

import os
import re
import subprocess
from pathlib import Path

BIN = Path(os.environ["SAFECUDA_BUILD"]) / "bin"


def safecuda(*arguments):
    return subprocess.run([BIN / "safecuda", *arguments], capture_output=True, text=True, check=False)


def opt(folder, text, *arguments):
    path = folder / "k.ir"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return subprocess.run(
        [BIN / "safecuda-opt", path, *arguments], capture_output=True, text=True, check=False
    )


def check(folder, text, error, *arguments):
    """In the text, «right|wrong» marks what the two versions differ in."""
    right, wrong = (re.sub(r"«(.*?)\|(.*?)»", side, text, flags=re.DOTALL) for side in (r"\1", r"\2"))
    kept = opt(folder, right, *arguments)
    assert kept.returncode == 0, kept.stderr
    broken = opt(folder, wrong, *arguments)
    assert broken.returncode == 1
    assert error in broken.stderr


def function_with(body, setup="", kind="kernel", stage="source", plan=""):
    """A function of 64 threads, with some constants, a const array `a`, and a writable one, `out`."""
    return f"""{kind} k <{stage}, block_size=%threads> {{
  parameter a: int <extents=[%l64]>
  parameter out: int <extents=[%l64], writable>
  plan <threads=64{plan}>
  setup {{
    %threads: int = const <64>
    %i0: int = const <0>
    %l0: long = const <0>
    %l4: long = const <4>
    %l64: long = const <64>
    %yes: bool = const <true>
    %a_memory = buffer <a>
    %a = array %a_memory[%l64] stride [%l4] <a, element=int>
    %out_memory = buffer <out>
    %out = array %out_memory[%l64] stride [%l4] <out, element=int>
    {setup}
  }}
  body {{
    {body}
  }}
}}
"""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.getenv("SAFECUDA_BUILD", ROOT / "build")).resolve()

COPY = """
struct Point { float x; float y; };
struct Mixed { uint8_t tag; Point corner; int v[2]; };

template <typename T = float>
__global__ void copy(int m, int n, const T a[m][n], T b[m][n]) @ {block == m, thread == 32} {
  for (int j = __threadId; j < n; j += 32) b[__blockId][j] = a[__blockId][j];
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in an empty folder that holds copy.scu."""
    monkeypatch.chdir(tmp_path)
    Path("copy.scu").write_text(COPY)
    return tmp_path


def safecuda(*arguments, status=0, **options):
    line = [BUILD / "bin" / "safecuda", *arguments]
    done = subprocess.run(line, capture_output=True, encoding="utf-8", errors="replace", **options)
    assert done.returncode == status, done.stderr
    return done


def refusal(*arguments, status, **options):
    """The message of a command that must fail with one error and no output."""
    done = safecuda(*arguments, status=status, **options)
    assert done.stdout == ""
    assert done.stderr.count("error: ") == 1, done.stderr
    return done.stderr

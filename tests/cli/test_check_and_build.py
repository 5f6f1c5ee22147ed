import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, refusal, safecuda

WRONG = "__global__ void k(int n) {\n\t/* größe */ int x = missing;\n}\n"
TWO = """
__global__ void first(float x[1]) @ {block == 1, thread == 1} { x[0] = exp(x[0]); printf("a"); }
__global__ void second(float x[1]) @ {block == 1, thread == 1} { x[0] = exp(x[0]) + 1; printf("b"); }
"""


@pytest.mark.parametrize(
    "arguments",
    [
        ["check"],
        ["frobnicate"],
        ["check", "copy.scu", "--frobnicate"],
        ["check", "copy.scu", "--format", "xml"],
        ["check", "copy.scu", "--arch", "sm_75"],
        ["check", "copy.scu", "--kernel", "missing"],
        ["check", "missing.scu"],
        ["check", "."],
        ["build", "copy.scu", "-o", "missing/out.ptx"],
        ["build", "copy.scu", "-o", "./copy.scu"],
        ["explain", "frobnicate"],
    ],
)
def test_bad_usage(arguments):
    refusal(*arguments, status=2)
    assert os.listdir() == ["copy.scu"]


@pytest.mark.parametrize(
    ("contents", "words"),
    [(b"\x7fELF\0\0", "binary"), (WRONG.encode("utf-16"), "UTF-16"), (WRONG.encode("latin-1"), "line 2")],
)
def test_a_file_that_is_not_text(contents, words):
    Path("k.scu").write_bytes(contents)
    assert words in refusal("check", "k.scu", status=2)


@pytest.mark.parametrize("contents", [WRONG, WRONG.replace("\n", "\r\n"), "\ufeff" + WRONG])
def test_places_do_not_depend_on_the_encoding(contents):
    Path("k.scu").write_bytes(contents.encode())
    header, source, underline = safecuda("check", "k.scu", status=1).stderr.splitlines()[:3]
    assert header.startswith("k.scu:2:22: error[name]: ")
    assert underline.index("^^^^^^^") == source.index("missing")


def test_json_covers_every_file():
    Path('we"ird.scu').write_text(WRONG)
    done = safecuda("check", 'we"ird.scu', "missing.scu", "copy.scu", "--format", "json", status=2)
    report = json.loads(done.stdout)
    [error] = report["diagnostics"]
    assert (error["code"], error["file"], error["line"], error["column"]) == ("name", 'we"ird.scu', 2, 22)
    assert report["kernels"] == [
        {"name": "copy<float>", "threads": 32, "shared_bytes": 0, "barriers": 0, "runtime_checks": 0}
    ]
    assert "missing.scu" in done.stderr


def test_checks_count_once_for_each_call():
    Path("k.scu").write_text("""
        __device__ float pick(const float a[4], const int *i) { return a[i[0]]; }
        __global__ void k(const int i[4], const float a[4], float y[1]) @ {block == 1, thread == 1} {
          y[0] = pick(a, &i[0]) + pick(a, &i[1]);
        }""")
    assert json.loads(safecuda("check", "k.scu", "--format=json").stdout)["kernels"][0]["runtime_checks"] == 2


def test_colour_only_on_a_terminal():
    Path("k.scu").write_text(WRONG)
    assert "\x1b[" not in safecuda("check", "k.scu", status=1).stderr
    screen, terminal = pty.openpty()
    subprocess.run([BUILD / "bin" / "safecuda", "check", "k.scu"], stderr=terminal, env={"TERM": "xterm"})
    assert b"\x1b[1;31merror[name]" in os.read(screen, 4096)


def test_build_holds_every_kernel_unless_one_is_named():
    Path("two.scu").write_text(TWO)
    ptx = safecuda("build", "two.scu", "--arch", "sm_80").stdout
    assert (ptx.count(".entry"), ptx.count(".target sm_80")) == (2, 1)
    assert safecuda("build", "two.scu", "--kernel", "second").stdout.count(".entry") == 1
    safecuda("build", "two.scu", "--emit", "cubin")
    assert Path("two.cubin").read_bytes().startswith(b"\x7fELF")
    safecuda("build", "two.scu", "-o", "two.ll")
    assert "ptx_kernel" in Path("two.ll").read_text()
    assert "printf" in safecuda("build", "two.scu", "--emit", "ir").stdout


def test_a_failed_build_leaves_the_old_output():
    Path("k.scu").write_text(WRONG)
    Path("out.cubin").write_text("old")
    safecuda("build", "k.scu", "-o", "out.cubin", status=1)
    assert "ptxas" in refusal(
        "build", "copy.scu", "-o", "out.cubin", status=2, env={"SAFECUDA_PTXAS": "/missing"}
    )
    assert Path("out.cubin").read_text() == "old"
    assert sorted(os.listdir()) == ["copy.scu", "k.scu", "out.cubin"]


def test_a_full_disk_is_an_error():
    assert "No space" in refusal("build", "copy.scu", "-o", "/dev/full", status=2)


def test_a_prototype_can_be_checked_but_not_built():
    Path("k.scu").write_text("__device__ void f() @ {warp == 1};\n__global__ void k() { f(); }")
    safecuda("check", "k.scu")
    assert "k.scu:2:23: error[name]" in safecuda("build", "k.scu", status=1).stderr


@pytest.mark.parametrize("page", sorted((ROOT / "docs" / "errors").glob("*.md")), ids=lambda page: page.stem)
def test_explain_prints_the_page(page):
    assert safecuda("explain", page.stem).stdout == page.read_text(encoding="utf-8")

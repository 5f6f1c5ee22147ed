"""Compiles the failing program and the fix on each page that `safecuda explain` prints."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.getenv("SAFECUDA_BUILD", ROOT / "build")).resolve() / "bin" / "safecuda"
ENUM = (ROOT / "base/diagnostic.h").read_text().split("enum class Code")[1].split("}")[0]
CODES = re.findall(r"^  (\w+),", ENUM.lower(), re.MULTILINE)


def safecuda(*arguments):
    return subprocess.run([BINARY, *arguments], capture_output=True, encoding="utf-8")


def programs_of(page):
    return re.findall(r"^```c\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)


def test_the_pages_are_the_codes():
    assert sorted(safecuda("explain").stdout.split()) == sorted(CODES)


@pytest.mark.parametrize("code", CODES)
def test_the_program_fails_and_its_fix_builds(code, tmp_path):
    page = safecuda("explain", code).stdout
    severity = "warning" if code == "performance" else "error"
    assert page.startswith(f"# {severity}[{code}]\n")
    failing, fixed = programs_of(page)
    source = tmp_path / "page.scu"
    options = [
        source,
        "--arch=sm_90",
        *re.findall(r"^With `(--[a-z-]+)` this is rejected", page, re.MULTILINE),
    ]

    source.write_text(failing)
    checked = safecuda("check", *options, "--format=json")
    assert checked.returncode == (severity == "error"), checked.stderr
    assert {diagnostic["code"] for diagnostic in json.loads(checked.stdout)["diagnostics"]} == {code}

    source.write_text(fixed)
    assert safecuda("check", *options).stderr == ""
    built = safecuda("build", *options, "-o", tmp_path / "page.cubin")
    assert (built.returncode, built.stderr) == (0, "")

"""Follows the course: each listing is its file, and each command prints what the lesson shows."""

import os
import re
import subprocess

import pytest
from conftest import BUILD, ROOT

COURSE = ROOT / "docs/tutorial"
PAGES = sorted(COURSE.glob("*.md"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def shell(command):
    path = f"{BUILD / 'bin'}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        command, shell=True, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def pattern_of(line):
    """A prediction moves a little with the assembler's version."""
    if line == "...":
        return r"(?:.*\n)+?"
    exact = re.escape(line) + "\n"
    return re.sub(r"\d+(\\\.\d+)?", r"[\\d.]+", exact) if line.startswith("  predicted") else exact


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_lesson(page, folder):
    for part in ("examples", "exercises", "solutions"):
        (folder / part).symlink_to(COURSE / part)
    for listing in blocks(page, "c"):
        name, _, code = listing.removeprefix("// ").partition("\n")
        assert code == (COURSE / name).read_text()
    for session in blocks(page, "console"):
        command, *lines = session.removeprefix("$ ").splitlines()
        done = shell(command)
        assert re.fullmatch("".join(map(pattern_of, lines)), done.stdout), f"{command}\n{done.stdout}"
        if "exercises/" in command or "solutions/" in command:
            assert done.returncode == ("exercises/" in command)
    for script in blocks(page, "sh"):
        if script.startswith("safecuda "):
            assert shell(script).returncode == 0


def test_every_program_is_run_and_every_link_leads_somewhere():
    commands = "".join(session.partition("\n")[0] for page in PAGES for session in blocks(page, "console"))
    for program in COURSE.glob("*/*.scu"):
        assert str(program.relative_to(COURSE)) in commands
    for page in PAGES:
        for target in re.findall(r"\w\]\(([^)#]+)", page.read_text()):
            assert (COURSE / target).exists(), f"{page.name}: {target}"

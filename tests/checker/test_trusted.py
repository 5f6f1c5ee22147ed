"""The code behind "this ir is safe" stays small, and the manual names all of it."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
FOLDERS = os.environ["SAFECUDA_TRUSTED"].split(",")


def test_it_has_at_most_13500_lines():
    files = [
        file
        for folder in FOLDERS
        for file in (ROOT / folder).iterdir()
        if file.suffix in (".h", ".cpp", ".def")
    ]
    assert 0 < sum(file.read_text().count("\n") for file in files) <= 13_500


def test_no_other_code_states_what_the_axioms_assume():
    """Searches build terms, so they can reach these members of `Terms`."""
    others = [
        file for file in (ROOT / "checker").rglob("*.*") if str(file.parent.relative_to(ROOT)) not in FOLDERS
    ]
    assert others
    assert not [file for file in others if re.search(r"(\.|->|::)(define|state)\(", file.read_text())]


def test_the_manual_names_its_folders():
    table = (ROOT / "docs/safety.md").read_text().split("## What is trusted")[1].split("\n\n")[2]
    assert sorted(re.findall(r"`([a-z/]+)/`", table)) == sorted(FOLDERS)

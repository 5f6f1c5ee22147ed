#!/usr/bin/env python3
"""Shows that the soundness fuzzer can fail: breaks each rule of the compiler in turn, and sees it caught.

`build` copies the project to a scratch folder, applies all of weakenings/*.toml there, and builds one fuzzer in
which an environment variable chooses the broken rule. `run` tries that fuzzer with each rule. `check` only
sees that each entry still matches its source.

In an entry's `file`, the one occurrence of `old` becomes `new`, in which OLD stands for the text that it replaces
and WEAK for whether this entry is the chosen one. An `option` goes to the fuzzer.
"""

import argparse
import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
VARIABLE = "SAFECUDA_WEAKENED"
SWITCH = f"""#ifndef WEAKENED_SWITCH
#define WEAKENED_SWITCH
#include <cstdlib>
#include <string_view>
static bool weakened(std::string_view rule) {{
  static const char* const chosen = std::getenv("{VARIABLE}");
  return chosen != nullptr && rule == chosen;
}}
#endif
"""
UNSOUND = (
    "bounds",
    "race",
    "divergence",
    "deadlock",
    "false fact",
    "false axiom",
    "wrong value",
    "unwritten read",
    "silent barrier",
    "failed launch",
    "lowering differs",
)
RULES: dict[str, dict[str, str]] = {
    name: rule
    for file in sorted(HERE.glob("weakenings/*.toml"))
    for name, rule in tomllib.loads(file.read_text()).items()
}


def pattern_of(code: str) -> re.Pattern[str]:
    """Matches the code however it is broken into lines."""
    return re.compile(r"\s*".join(map(re.escape, re.findall(r"\w+|\S", code))))


def weakened_sources() -> dict[str, str]:
    """Gives the text of each file that a rule changes. Exits if a rule does not match exactly once."""
    texts = {rule["file"]: (ROOT / rule["file"]).read_text() for rule in RULES.values()}
    stale = []
    for name, rule in RULES.items():
        text = texts[rule["file"]]
        matches = list(pattern_of(rule["old"]).finditer(text))
        if len(matches) != 1:
            stale.append(f"{name}: {rule['file']} holds `{rule['old']}` {len(matches)} times")
            continue
        new = rule["new"].replace("WEAK", f'weakened("{name}")').replace("OLD", matches[0].group())
        texts[rule["file"]] = text[: matches[0].start()] + new + text[matches[0].end() :]
    if stale:
        sys.exit("\n".join(stale))
    return {file: SWITCH + text for file, text in texts.items()}


def build(scratch: Path, cmake_options: list[str]) -> None:
    if scratch.resolve() == ROOT:
        sys.exit("the scratch folder must not be the project")
    patched = weakened_sources()
    for file in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        content = patched[file].encode() if file in patched else (ROOT / file).read_bytes()
        copy = scratch / file
        # A second build compiles only what has changed.
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    subprocess.run(["cmake", "-S", scratch, "-B", scratch / "build", *cmake_options], check=True)
    subprocess.run(["cmake", "--build", scratch / "build", "--target", "soundness"], check=True)


def first_finding(fuzzer: Path, name: str, count: int) -> str:
    """Gives a line such as "race: seed 12", or the totals if there is no finding."""
    command = [str(fuzzer), "generate", "--count", str(count), "--findings", "1"]
    command += RULES[name].get("option", "").split()
    result = subprocess.run(
        command, env=os.environ | {VARIABLE: name}, capture_output=True, text=True, check=False
    )
    return (result.stdout + result.stderr).partition("\n")[0]


def run(fuzzer: Path, names: list[str], count: int, jobs: int) -> int:
    caught = 0
    with ThreadPoolExecutor(jobs) as pool:
        for name, line in zip(
            names, pool.map(lambda name: first_finding(fuzzer, name, count), names), strict=True
        ):
            is_caught = line.startswith(UNSOUND)
            caught += is_caught
            print(f"{'caught' if is_caught else 'MISSED'}  {name}: {line}", flush=True)
    print(f"{caught} of {len(names)} weakened rules were caught")
    return 0 if caught == len(names) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("check")
    builder = commands.add_parser("build")
    builder.add_argument("scratch", type=Path)
    builder.add_argument("cmake_options", nargs=argparse.REMAINDER)
    runner = commands.add_parser("run")
    runner.add_argument("fuzzer", type=Path, help="SCRATCH/build/bin/soundness")
    runner.add_argument("--rule", action="append", choices=RULES, help="the default is every rule")
    runner.add_argument("--count", type=int, default=5000, help="the most kernels to try on each rule")
    runner.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.command == "run":
        return run(arguments.fuzzer.resolve(), arguments.rule or list(RULES), arguments.count, arguments.jobs)
    if arguments.command == "check":
        print(f"{len(RULES)} weakenings match {len(weakened_sources())} files")
    else:
        build(arguments.scratch, arguments.cmake_options)
    return 0


if __name__ == "__main__":
    sys.exit(main())

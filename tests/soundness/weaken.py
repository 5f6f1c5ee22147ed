#!/usr/bin/env python3
"""Shows that the soundness fuzzer can fail: breaks each rule of the checker in turn, and sees it caught.

`build` copies the project to a scratch folder, applies all of weakenings.toml there, and builds one fuzzer in
which an environment variable chooses the broken rule. `run` tries that fuzzer with each rule.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
VARIABLE = "SAFECUDA_WEAKENED"
SWITCH = f"""#include <cstdlib>
#include <string_view>
static bool weakened(std::string_view rule) {{
  static const char* const chosen = std::getenv("{VARIABLE}");
  return chosen != nullptr && rule == chosen;
}}
"""
UNSOUND = ("bounds", "race", "divergence", "deadlock", "false fact")
RULES: dict[str, dict[str, str]] = tomllib.loads((HERE / "weakenings.toml").read_text())


def weakened_source(root: Path, file: str) -> str:
    text = (root / file).read_text()
    for name, rule in RULES.items():
        if rule["file"] != file:
            continue
        if text.count(rule["old"]) != 1:
            sys.exit(f"{name}: {file} no longer holds `{rule['old']}` exactly once")
        text = text.replace(
            rule["old"], rule["new"].replace("WEAK", f'weakened("{name}")').replace("OLD", rule["old"])
        )
    return SWITCH + text


def build(scratch: Path, cmake_options: list[str]) -> None:
    root = HERE.parent.parent
    if root == scratch.resolve():
        sys.exit("the scratch folder must not be the project")
    patched = {file: weakened_source(root, file) for file in {rule["file"] for rule in RULES.values()}}
    for file in subprocess.check_output(["git", "ls-files"], cwd=root, text=True).splitlines():
        (scratch / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(root / file, scratch / file)
    for file, text in patched.items():
        (scratch / file).write_text(text)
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
    build(arguments.scratch, arguments.cmake_options)
    return 0


if __name__ == "__main__":
    sys.exit(main())

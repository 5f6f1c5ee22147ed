#!/usr/bin/env python3
"""Draws random tile programs, and compares their results before lowering with those after it, or on a GPU."""

import argparse
import collections
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import operations
import products
import tangles
from program import Program, Step, Tile, Writer

KINDS = ("tiles", "products", "tangles", "pipelines")
SECONDS_A_RUN = 120
BEFORE = {"in the first run": ["--device", "cpu"]}
AFTER = {
    "cpu": {
        f"finishing {when}": ["--device", "cpu", "--lowered", "--finish", when] for when in ("late", "early")
    },
    "cuda": {"on the GPU": ["--device", "cuda"]},
}


def first_tile(w: Writer, kind: str) -> Tile:
    if kind == "tiles":
        return operations.source(w, w.dice.choice(operations.TYPES), operations.draw_shape(w))
    if kind == "products":
        return products.attention(w) if w.chance(0.15) else products.product(w)
    return tangles.tangle(w) if kind == "tangles" else products.prefetch(w)


def draw(seed: int) -> Program:
    """A block's steps stand in the kernel's own scope if they can, which is when they declare no shared memory."""
    program = draw_steps(Writer(seed, None), kind_of(seed))
    if program.level is None and "SHARED" in program.source():
        return draw_steps(Writer(seed, "block:1"), kind_of(seed))
    return program


def draw_steps(w: Writer, kind: str) -> Program:
    w.program.steps.append(Step())
    if kind == "pipelines" and w.chance(0.6):
        products.team(w)
        return w.program
    tiles: list[Tile] = []
    for _ in range(w.dice.randint(*{"tiles": (2, 6), "tangles": (1, 1)}.get(kind, (1, 3)))):
        if not tiles:
            tile = first_tile(w, kind)
        else:
            operation = (
                products.chain if kind != "tiles" and w.chance(0.4) else w.dice.choice(operations.OPERATIONS)
            )
            tile = operation(w, tiles[-1] if w.chance(0.75) else w.dice.choice(tiles))
        tiles.append(w.define(tile.text, tile.type, tile.shape, tile.bound))
        w.program.steps.append(Step())
    uses = (
        " ".join(line for step in w.program.steps for line in step.lines).replace(",", " ").replace(")", " ")
    )
    for tile in tiles:
        if tile is tiles[-1] or uses.count(tile.text + " ") == 1 or w.chance(0.25):
            w.store(tile)
            w.program.steps.append(Step())
    return replace(w.program, steps=w.program.steps[:-1])


def kind_of(seed: int) -> str:
    return KINDS[(0, 1, 0, 2, 3)[seed % 5]]


@dataclass(frozen=True)
class Outcome:
    verdict: str
    detail: str = ""

    @property
    def is_finding(self) -> bool:
        return self.verdict not in ("agree", "over budget")


def write(program: Program, folder: Path) -> list[str]:
    """Gives the arguments of `safecuda` that run it from that folder."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "k.scu").write_text(program.source())
    words = ["run", "k.scu", "--arch", program.arch, "--format", "json"]
    for name, value in program.arguments().items():
        if isinstance(value, list):
            (folder / f"{name}.json").write_text(json.dumps(value))
        words.append(f"{name}={name}.json" if isinstance(value, list) else f"{name}={value}")
    return words


def first_difference(before: object, after: object, place: str) -> str | None:
    if before == after:
        return None
    if not isinstance(before, list | dict):
        return f"{place} is {before} before lowering, and {after} after"
    keys = before if isinstance(before, dict) else range(len(before))
    key = next(key for key in keys if before[key] != after[key])
    return first_difference(before[key], after[key], f"{place}[{key}]" if place else key)


def judge(program: Program, command: Path, device: str) -> Outcome:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        words = [command, *write(program, Path(folder))]
        for stage, flags in (BEFORE | AFTER[device]).items():
            environment = os.environ | {"SAFECUDA_CACHE": f"{folder}/cache"}
            try:
                run = subprocess.run(
                    words + flags,
                    cwd=folder,
                    env=environment,
                    capture_output=True,
                    text=True,
                    timeout=SECONDS_A_RUN,
                )
            except subprocess.TimeoutExpired:
                return Outcome(f"no end {stage}")
            if run.returncode == 1:
                errors = [d for d in json.loads(run.stdout)["diagnostics"] if d["severity"] == "error"]
                is_short = all(d["code"] == "resource" and "shared memory" in d["message"] for d in errors)
                return Outcome("over budget" if is_short else "rejected", errors[0]["message"])
            faults = [
                line for line in run.stderr.splitlines() if "error" in line or "nothing has written" in line
            ]
            if run.returncode != 0 or faults:
                return Outcome(f"status {run.returncode} {stage}", faults[0] if faults else run.stderr)
            results.append(json.loads(run.stdout))
            if difference := first_difference(results[0], results[-1], ""):
                return Outcome(f"differs {stage}", difference)
    return Outcome("agree")


def shrink(program: Program, outcome: Outcome, command: Path, device: str) -> tuple[Program, Outcome]:
    def attempt(smaller: Program) -> None:
        nonlocal program, outcome
        if smaller.steps and (again := judge(smaller, command, device)).verdict == outcome.verdict:
            program, outcome = smaller, again

    for index in reversed(range(len(program.steps))):
        attempt(program.without(index))
    # The statements of a tangle are indented, and define nothing.
    for index, line in reversed(list(enumerate(program.steps[0].lines))):
        if line.startswith(" ") and line.endswith(";"):
            first, *rest = program.steps
            attempt(
                replace(
                    program,
                    steps=[replace(first, lines=first.lines[:index] + first.lines[index + 1 :]), *rest],
                )
            )
    return program, outcome


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the safecuda command")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=24, help="how many seeds")
    parser.add_argument("--kind", choices=KINDS, help="skip the seeds of other kinds")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no program after this long")
    parser.add_argument("--device", choices=AFTER, default=os.environ.get("SAFECUDA_TEST_DEVICE", "cpu"))
    parser.add_argument("--shrink", action="store_true", help="drop the steps that a finding does not need")
    parser.add_argument("--save", type=Path, help="keep each finding in a folder under this one")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    command = options.command.resolve()
    deadline = time.monotonic() + options.seconds

    def try_seed(seed: int) -> Outcome | None:
        if time.monotonic() > deadline or options.kind not in (None, kind_of(seed)):
            return None
        program = draw(seed)
        outcome = judge(program, command, options.device)
        if not outcome.is_finding:
            return outcome
        if options.shrink:
            program, outcome = shrink(program, outcome, command, options.device)
        if options.save:
            words = write(program, options.save / str(seed))
            (options.save / str(seed) / "run.sh").write_text(
                f'"${{SAFECUDA:-safecuda}}" {" ".join(words)} "$@"\n'
            )
        print(f"seed {seed}: {outcome.verdict}: {outcome.detail}", flush=True)
        return outcome

    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(filter(None, pool.map(try_seed, range(options.first, options.first + options.count))))
    tally = collections.Counter(outcome.verdict for outcome in outcomes)
    print(
        f"{len(outcomes)} programs: "
        + ", ".join(f"{count} {verdict}" for verdict, count in tally.most_common())
    )
    return 1 if any(outcome.is_finding for outcome in outcomes) or not tally["agree"] else 0


if __name__ == "__main__":
    sys.exit(main())

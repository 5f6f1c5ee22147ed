#!/usr/bin/env python3
"""Puts the checker's questions to a second solver, cvc5, and fails if it contradicts one of Z3's answers."""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cvc5


def recorded_answer(query: str) -> str:
    return re.search(r"\(set-info :status (\w+)\)", query)[1]


def answer_of_cvc5(query: str, effort: int) -> str:
    """Gives sat, unsat or unknown. The effort is in the solver's steps, so the clock plays no part."""
    solver = cvc5.Solver(cvc5.TermManager())
    solver.setOption("rlimit-per", str(effort))
    parser = cvc5.InputParser(solver)
    # Given the status, cvc5 would stop the process where it disagrees.
    unmarked = re.sub(r"\(set-info :status \w+\)", "", query)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, unmarked, "query")
    printed = ""
    while not (command := parser.nextCommand()).isNull():
        printed += command.invoke(solver, parser.getSymbolManager())
    answer = re.fullmatch(r"(sat|unsat|unknown)\b.*", printed, re.DOTALL)
    if not answer:
        raise ValueError(f"cvc5 cannot read the query: {printed}")
    return answer[1]


def dump(safecuda: str, sources: list[Path], folder: Path) -> None:
    files = [file for path in sources for file in (sorted(path.rglob("*.scu")) if path.is_dir() else [path])]
    command = [safecuda, "check", "--arch", "sm_90", "--dump-smt", folder, *files]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode not in (0, 1):
        sys.exit(result.stderr)


def replay(queries: list[Path], effort: int) -> Counter[tuple[str, str]]:
    """Counts each pair of Z3's answer and cvc5's, and prints the queries on which they contradict."""
    counts: Counter[tuple[str, str]] = Counter()
    for path in queries:
        query = path.read_text()
        answers = recorded_answer(query), answer_of_cvc5(query, effort)
        counts[answers] += 1
        if set(answers) == {"sat", "unsat"}:
            print(f"Z3 says {answers[0]}, and cvc5 {answers[1]}:\n{query}")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("safecuda")
    parser.add_argument("sources", nargs="+", type=Path, help=".scu files, or folders of them")
    parser.add_argument("--sample", type=int, help="how many questions to replay; the default is all")
    parser.add_argument("--effort", type=int, default=200_000, help="cvc5's steps for one question")
    parser.add_argument("--least-confirmed", type=float, default=0.9, help="the share of Z3's proofs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        dump(arguments.safecuda, arguments.sources, Path(folder))
        queries = sorted(Path(folder).iterdir())
        random.Random(0).shuffle(queries)
        counts = replay(queries[: arguments.sample], arguments.effort)
    for (z3, other), count in sorted(counts.items()):
        print(f"{count:6}  Z3 {z3}, cvc5 {other}")
    proofs = sum(count for (z3, _), count in counts.items() if z3 == "unsat")
    is_contradicted = counts["sat", "unsat"] + counts["unsat", "sat"] > 0
    is_confirmed = counts["unsat", "unsat"] >= max(1, arguments.least_confirmed * proofs)
    return 0 if is_confirmed and not is_contradicted else 1


if __name__ == "__main__":
    sys.exit(main())

"""The dump of the checker's questions, and that a replay would notice a wrong answer."""

import os
import re
import subprocess
from pathlib import Path

import replay

SAFECUDA = Path(os.environ["SAFECUDA_BUILD"]) / "bin/safecuda"
STRIDED = """
__global__ void k(int n, int s, float a[n]) @ {block == 1, thread == 64} requires(s >= %d) {
  long i = (long)__threadId * s;
  if (i < n) a[i] = 1;
}
"""


def queries_of(tmp_path, least_stride):
    source = tmp_path / f"k{least_stride}.scu"
    source.write_text(STRIDED % least_stride)
    folder = tmp_path / "made" / str(least_stride)
    replay.dump(SAFECUDA, [source], folder)
    return sorted(folder.iterdir())


def test_a_proof_and_a_race_are_both_confirmed(tmp_path):
    assert replay.replay(queries_of(tmp_path, 1), 200_000)["unsat", "unsat"] > 0
    assert replay.replay(queries_of(tmp_path, 0), 200_000)["sat", "sat"] > 0


def test_a_question_names_its_kernel_and_its_unknowns(tmp_path):
    texts = [path.read_text() for path in queries_of(tmp_path, 1)]
    assert all(text.startswith('; About "k"\n') for text in texts)
    assert any(re.search(r'^; leaf\d+: parameter "s"', text, re.MULTILINE) for text in texts)


def test_a_false_proof_is_contradicted(tmp_path):
    queries = [path for path in queries_of(tmp_path, 0) if ":status sat" in path.read_text()]
    for path in queries:
        path.write_text(path.read_text().replace(":status sat", ":status unsat"))
    assert replay.replay(queries, 200_000)["unsat", "sat"] > 0


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    source = tmp_path / "k.scu"
    source.write_text(STRIDED % 1)
    command = [SAFECUDA, "check", source, "--dump-smt", source]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert f"cannot make the folder `{source}`" in result.stderr
    assert source.read_text() == STRIDED % 1

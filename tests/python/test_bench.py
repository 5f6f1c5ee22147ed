import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
sys.path.insert(0, str(Path(__file__).parents[2]))
from bench import harness, report  # noqa: E402
from bench.results import Cost, Results, Speed  # noqa: E402


def contest(ours=None, peer=None):
    a, b, out = torch.randn(3, 50)
    add = harness.load("examples/add.scu").add
    return harness.Contest(
        ours=harness.launch(ours or add, out, a, b, out),
        peers={"peer": harness.launch(peer or add, out, a, b, out)},
        reference=lambda: a.double() + b,
        tolerance=1e-6,
    )


def test_a_wrong_or_unwritten_result_is_caught():
    harness.check(contest())
    with pytest.raises(harness.WrongResult, match="safecuda is off"):
        harness.check(contest(ours=lambda a, b, out: torch.sub(a, b, out=out)))
    with pytest.raises(harness.WrongResult, match="peer is off by nan"):
        harness.check(contest(peer=lambda a, b, out: torch.add(a[1:], b[1:], out=out[1:])))


def test_every_workload_has_a_name_of_its_own():
    names = [workload.name for workload in harness.all_workloads()]
    assert len(set(names)) == len(names) > 0


def test_a_mean_is_held_to_the_floor_in_place_of_its_rows():
    rows = [
        Speed(n, {"safecuda": 1, "peer": s}, 0, 1, "GB/s", None, 0.9, "GPU", mean="both")
        for n, s in (("a", 0.5), ("b", 2))
    ]
    text = " ".join(report.tables(Results(rows)).split())
    assert "| both, geometric mean of 2 | | | 1.000 | 0.90 |" in text and "missed" not in text


def test_recording_replaces_rows_by_name(tmp_path):
    pytest.importorskip("matplotlib")
    for folder in ("bench", "docs"):
        (tmp_path / folder).mkdir()
    page = tmp_path / "docs/performance.md"
    page.write_text("before\n<!-- bench -->\nold\n<!-- end of bench -->\nafter\n")

    def speed(name, seconds):
        return Speed(name, {"safecuda": seconds, "slow": 8, "fast": 2}, 0.01, 100, "GB/s", 200, 0.9, "GPU")

    report.record(
        Results([speed("a", 1), speed("b", 1)], [Cost("c", 1, "other", 2, "us", 2, "GPU")]), tmp_path
    )
    report.record(Results([speed("a", 4)]), tmp_path)
    text = " ".join(page.read_text().split())
    assert "| a | 25.0 GB/s | fast, 50.0 GB/s | 0.500 | 0.90, missed | 12% | 1.0% | | b | 100 GB/s |" in text
    assert text.endswith("| c | 1.0 us | other, 2.0 us | 2.0 us | <!-- end of bench --> after")
    assert "0.50 × fast" in (tmp_path / "docs/performance.svg").read_text()

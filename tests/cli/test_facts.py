"""The facts that errors offer. Each is followed as it is written, and must then settle the program."""

import json
import re
from pathlib import Path

import pytest
from conftest import ROOT, safecuda

KERNEL = """__global__ void k(int m, int n, const int start[m + 1], const int to[m], const int other[m], int v[n])
    @ {block == m, thread == 32} /* facts */ {
  const int r = blockIdx.x;
  %s
}
"""
ONE = "if (threadIdx.x == 0) "
DENY = "--deny-runtime-checks"


def errors(text: str, *flags: str) -> list[dict]:
    Path("k.scu").write_text(text)
    return json.loads(safecuda("check", "k.scu", "--format=json", *flags, status=1).stdout)["diagnostics"]


def offers(error: dict) -> list[str]:
    return re.findall(r"add `(requires\(.*?\))` to", " ".join(error["remarks"]))


@pytest.mark.parametrize(
    ("body", "flags", "facts"),
    [
        (ONE + "v[to[r]] = other[r];", [], "distinct(to)"),
        (ONE + "for (int e = start[r]; e < start[r + 1]; e++) v[e] = to[r];", [], "ascending(start)"),
        (ONE + "v[max(to[r], 0)] = 1;", [], "distinct(to) && within(to, 0, INT_MAX)"),
        (
            ONE + "for (int e = start[r]; e < start[r + 1]; e++) v[to[e]] = 1;",
            [],
            "ascending(start) && within(start, 0, m + 1) && distinct(to)",
        ),
        (
            "for (int e = start[r] + threadIdx.x; e < start[r + 1]; e += 32) v[e] = 1;",
            [],
            "ascending(start) && within(start, -1, 1 << 30)",
        ),
        ("store(v, load<1>(to, r, -1), r);", [], "distinct(to)"),
        ("atomic_add(&v[to[r]], 1);", [DENY], "within(to, 0, n)"),
        ("if (to[r] >= 0) atomic_add(&v[to[r]], 1);", [DENY], "within(to, -1, n)"),
        (
            "for (int e = start[r]; e < start[r + 1]; e++) atomic_add(&v[e], 1);",
            [DENY],
            "within(start, 0, n + 1)",
        ),
    ],
)
def test_the_facts_that_are_offered_settle_the_error(body: str, flags: list[str], facts: str) -> None:
    (error,) = errors(KERNEL % body, *flags)
    assert offers(error) == [f"requires({facts})"]
    assert "atomic" not in "".join(error["remarks"]).partition("add `requires")[0]
    Path("k.scu").write_text((KERNEL % body).replace("/* facts */", f"requires({facts})"))
    safecuda("check", "k.scu", *flags)


@pytest.mark.parametrize(
    "text",
    [
        KERNEL % "v[to[r]] = 1;",  # All of a block's threads write the one element.
        KERNEL % (ONE + "v[to[r] / 2] = 1;"),
        KERNEL % "store(v, load<4>(to, r * 4L), r);",  # The fill is 0.
        "constexpr int distinct = 1;\n" + KERNEL % (ONE + "v[to[r]] = 1;"),
        (KERNEL % (ONE + "v[to[r]] = 1;")).replace("const int to", "int to"),
    ],
)
def test_no_fact_is_offered_that_would_not_help_or_compile(text: str) -> None:
    (error,) = errors(text)
    assert (error["code"], offers(error)) == ("race", [])


def test_a_device_function_is_offered_the_fact_and_then_its_caller() -> None:
    text = """__device__ void put(grid int n, const int to[n], int y[n]) @ {block >= 1} /* facts */ {
  for (long i = rank(thread); i < n; i += size(thread)) y[to[i]] = i;
}
__global__ void k(int n, const int slot[n], int y[n]) { put(n, slot, y); }
"""
    (error,) = errors(text)
    assert offers(error) == ["requires(distinct(to))"]
    text = text.replace("/* facts */", "requires(distinct(to))")
    assert "state `distinct(slot)` in the caller's `requires`" in errors(text)[0]["remarks"]
    Path("k.scu").write_text(text.replace("y[n]) { put", "y[n]) requires(distinct(slot)) { put"))
    safecuda("check", "k.scu")


def test_an_example_shows_no_element_that_a_tile_clips() -> None:
    text = (KERNEL % "store(v, load<2>(to, r * 2L), r);").replace("/* facts */", "requires(distinct(to))")
    (error,) = errors(text)
    length = int(re.findall(r"\bm = (\d+)", error["remarks"][0])[0])
    assert all(int(index) < length for index in re.findall(r"to\[(\d+)\]", error["remarks"][0]))


def test_an_example_leaves_room_for_distinct_elements() -> None:
    text = (KERNEL % (ONE + "v[to[r] / 2] = 1;")).replace(
        "/* facts */", "requires(m > 5 && distinct(to) && within(to, 0, n))"
    )
    (error,) = errors(text)
    assert "m = 6, n = 6" in error["remarks"][0]


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("edge_softmax", "ascending(start) && within(start, -1, m + 1)"),
        ("triangulate_faces", "ascending(tri_start) && within(tri_start, -1, tris + 1)"),
        ("find_cell_ranges", "ascending(cell)"),
        ("colour_worklist", "distinct(work)"),
    ],
)
def test_an_offer_counts_a_flat_arrays_rows_and_claims_the_least(name: str, facts: str) -> None:
    text = (ROOT / f"tests/cases/irregular/{name}.scu").read_text()
    without, removed = re.subn(r"\n    requires\((ascending|distinct).*\) \{\n", " {\n", text)
    assert removed == 1
    assert offers(errors(without)[0]) == [f"requires({facts})"]

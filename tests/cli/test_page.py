"""The page of `report --html`, in headless Chromium. docs/testing.md says what to install."""

import shutil
from pathlib import Path

import pytest
from conftest import ROOT, safecuda


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if path is None:
        pytest.skip("it needs Chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a file's report, which must raise no error and ask for no other file."""
    page = browser.new_page(viewport={"width": 1440, "height": 1000}, offline=True)
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    address = Path("out.html").resolve().as_uri()

    def open_report(source, *values, status=0):
        assert (
            safecuda("report", source, *values, "--arch=sm_90", "--html=out.html", status=status).stdout == ""
        )
        page.goto(address)
        return page

    yield open_report
    page.close()
    assert (problems, set(requests)) == ([], {address})


def places(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(e => [e.x.baseVal.value, e.y.baseVal.value])")


def test_pointing_at_an_access_colours_what_each_thread_touches(visit):
    page = visit(ROOT / "examples/transpose_tiled.scu", "height=64", "width=96")
    assert "3 × 2 blocks" in page.inner_text("#grid")
    assert page.locator("#block .thread").count() == 256

    for access, columns, rows, element in (
        ("a[y + j][x]", 32, 8, "a[1][2]"),
        ("cells[tx]", 8, 32, "cells[2][1]"),
    ):
        page.locator(".mark", has_text=access).hover()
        xs, ys = zip(*places(page, ".element"), strict=True)
        assert (len(set(xs)), len(set(ys))) == (columns, rows)
        thread = page.locator("#block .thread").nth(34)
        thread.hover()
        assert page.inner_text("#readout") == f"Thread 34 (warp 1, lane 2) reads {element}"
        assert page.locator(".element.hit").get_attribute("fill") == thread.get_attribute("fill")

    assert "32-way bank conflict" in page.inner_text("#verdict")
    assert len({x for x, _ in places(page, "#detail .word")}) == 1
    assert "the compiler puts a barrier" in page.inner_text("#source")
    assert page.locator("#timeline .bar.barrier:not(.key)").count() == 1


def test_a_long_row_is_folded(visit):
    page = visit(ROOT / "examples/row_sums.scu", "m=3", "n=4096")
    page.locator(".mark", has_text="row[4 * i + j]").hover()
    page.click("#grid button:text-is('2')")
    assert len({x for x, _ in places(page, ".element")}) == 32 and page.locator(".element").count() == 1024
    page.locator("#block .thread").nth(9).hover()
    assert page.inner_text("#readout").endswith("reads a[2][36] to a[2][39]")


def test_a_race_shows_its_two_threads_and_their_element(visit):
    Path("k.scu").write_text("""__global__ void k(int a[129]) @ {block == 2, thread == 64} {
      long i = rank(thread);
      int next = a[i + 1];
      __syncthreads();
      a[i] = next;
    }""")
    page = visit("k.scu", status=1)
    assert page.locator(".culprit").count() == 2
    assert page.text_content(".meeting-name") == "a[64]"
    example = page.inner_text(".example")
    assert "Thread 63 of block 0 reads it with a[i + 1]" in example
    assert "Thread 0 of block 1 writes it with a[i]" in example


RING = """struct Slot { float x[64]; };
__global__ void k(const float a[320], float b[64]) @ {block == 1, thread == 64} {
  warp:1 auto out <> b;
  invoke(block) {
    SHARED pipeline<Slot, 2> ring;
    at(warp:1) reader;
    at(warp:1) filler;
    invoke(reader) {
      auto total = zeros<float, 64>();
      for (int i = 0; i < 5; i++) consume(ring) slot { total = total + cumsum<0>(cumsum<0>(load<64>(slot.x, 0))); }
      store(out, 0, total);
    }
    invoke(filler) {
      for (int i = 0; i < 5; i++) produce(ring) slot { copy(slot.x, a, 64 * i); }
    }
  }
}"""


def test_the_timeline_hands_each_slot_back_and_forth(visit):
    Path("k.scu").write_text(RING)
    page = visit("k.scu")
    edges = "all => all.map(e => [e.x.baseVal.value, e.x.baseVal.value + e.width.baseVal.value, e.y.baseVal.value])"
    filled, read = (page.eval_on_selector_all(f".slot.{kind}", edges) for kind in ("produce", "consume"))
    assert len(filled) == len(read) == 5 and len({row for *_, row in filled}) == 2
    for turn in range(5):
        assert filled[turn][2] == read[turn][2] and filled[turn][1] <= read[turn][0]
        assert turn < 2 or read[turn - 2][1] <= filled[turn][0]
    assert filled[1][0] < read[0][1]
    assert page.locator("#timeline .bar.group:not(.key)").count() == 2


MARKUP = (
    '</script><script>console.log("ran")</script><img src=x onerror="console.log(1)"><!-- &amp; {data} é𝄞'
)


@pytest.mark.parametrize(("index", "status"), [("__threadId", 0), ("0", 1)])
def test_the_source_stays_text(visit, index, status):
    access = f"a[{index} /* {MARKUP} */]"
    text = f"// {MARKUP}\n__global__ void k(int a[32]) @ {{block == 1, thread == 32}} {{\n  {access} = 1;\n}}"
    name = '<img src=x>"&.scu'
    Path(name).write_text(text, encoding="utf-8")
    page = visit(name, status=status)
    assert page.locator(".code").all_text_contents() == text.splitlines()
    assert "".join(page.locator(".mark").all_text_contents()) == access
    assert page.inner_text("h1") == name
    assert page.locator("img").count() == 0

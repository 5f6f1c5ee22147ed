"""`report`, and the warnings of `check`. Each expected figure follows by hand from the kernel."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, refusal, safecuda

sys.path.insert(0, str(ROOT))
from bench import model  # noqa: E402

NO_PTXAS = os.environ | {"SAFECUDA_PTXAS": "/nonexistent/ptxas"}
EXAMPLES = ROOT / "examples"


def kernels(source, *arguments, env=NO_PTXAS, arch="sm_90"):
    if isinstance(source, str):
        Path("k.scu").write_text(source)
        source = "k.scu"
    done = safecuda("report", source, f"--arch={arch}", "--format=json", *arguments, env=env)
    return json.loads(done.stdout)["kernels"]


def report(source, *arguments, **options):
    (kernel,) = kernels(source, *arguments, **options)
    return kernel


def accesses(kernel, array, action="read"):
    return [a for a in kernel["accesses"] if (a["array"], a["action"]) == (array, action)]


def warnings(source):
    Path("k.scu").write_text(source)
    return json.loads(safecuda("check", "k.scu", "--arch=sm_90", "--format=json").stdout)["diagnostics"]


def reading_global(body, element="float"):
    return f"""__global__ void k(const {element} a[1 << 16], float out[64]) @ {{block == 1, thread == 64}} {{
      int t = __threadId;
      float x = 0;
      {body}
      out[t] = x;
    }}"""


def reading_shared(body, element="float"):
    return f"""__global__ void k(float out[32]) @ {{block == 1, thread == 32}} {{
      int t = __threadId;
      float x = 0;
      invoke(block) {{
        SHARED {element} s[2048];
        s[t] = t;
        {body}
      }}
      out[t] = x;
    }}"""


@pytest.mark.parametrize(
    ("body", "element", "width", "sectors", "requests"),
    [
        ("x = a[t];", "float", 4, 4, 2),
        ("x = a[t + 1];", "float", 4, 5, 2),
        ("x = a[2 * t];", "float", 4, 8, 2),
        ("x = a[100 * t];", "float", 4, 32, 2),
        ("x = a[7];", "float", 4, 1, 2),
        ("x = a[t];", "uint8_t", 1, 1, 2),
        ("x = a[t];", "double", 8, 8, 2),
        ("if (t < 8) x = a[t];", "float", 4, 1, 1),
        ("for (int j = 0; j < 4; j++) x += a[4 * t + j];", "float", 16, 16, 2),
        ("for (int j = 0; j < 2; j++) x += a[2 * t + j];", "float", 8, 8, 2),
        ("for (int j = 0; j < 8; j++) x += a[8 * t + j];", "half", 16, 16, 2),
        ("for (int j = 0; j < 3; j++) x += a[3 * t + j];", "float", 4, 12, 6),
        ("for (int j = 0; j < 5; j++) x += a[t];", "float", 4, 4, 2),
    ],
)
def test_widths_and_sectors(body, element, width, sectors, requests):
    (access,) = accesses(report(reading_global(body, element)), "a")
    assert (access["width"], access["sectors"], access["requests"]) == (width, sectors, requests)
    loads = re.findall(
        r"ld\.global\.nc(?:\.v(\d))?\.b(\d+)", safecuda("build", "k.scu", "--arch=sm_90").stdout
    )
    assert {int(count or 1) * int(bits) // 8 for count, bits in loads} == {width}


@pytest.mark.parametrize(
    ("body", "element", "passes", "conflicts"),
    [
        ("x = s[31 - t];", "float", 1, 0),
        ("x = s[5];", "float", 1, 0),
        ("x = s[2 * t];", "float", 2, 1),
        ("x = s[32 * t];", "float", 32, 31),
        ("x = s[33 * t];", "float", 1, 0),
        ("x = s[31 - t];", "half", 1, 0),
        ("x = s[31 - t];", "double", 2, 0),
        ("for (int j = 0; j < 4; j++) x += s[4 * t + j];", "float", 4, 0),
        ("for (int j = 0; j < 4; j++) x += s[8 * t + j];", "float", 8, 4),
    ],
)
def test_bank_conflicts(body, element, passes, conflicts):
    (access,) = accesses(report(reading_shared(body, element)), "s")
    assert (access["passes"], access["bank_conflicts"]) == (passes, conflicts)


def test_rows_that_are_not_aligned_run_the_general_variant():
    for n, variant, width in (4096, "aligned", 16), (4097, "general", 4):
        kernel = report(EXAMPLES / "row_sums.scu", "m=2", f"n={n}")
        assert (kernel["variant"], accesses(kernel, "a")[0]["width"]) == (variant, width)


def test_a_vast_launch_is_sampled_and_scaled():
    n = 2**15
    kernel = report(EXAMPLES / "sgemm/1_naive.scu", f"m={n}", f"n={n}", f"k={n}")
    assert kernel["work"]["float_operations"] == pytest.approx(2 * n**3)
    assert kernel["work"]["read_bytes"] == 8 * n**2
    assert kernel["time"]["bound_us"] == pytest.approx(2 * n**3 / 66.9e6)
    assert kernel["time"]["bound_by"] == "arithmetic"
    assert "scaled to all, with a few trips standing for each long loop" in kernel["remarks"][0]


def test_a_sampled_loop_carries_its_variables_on():
    kernel = report(reading_global("int i = t; for (int j = 0; j < 1024; j++) { x += a[i]; i += 64; }"))
    assert kernel["work"]["read_bytes"] == pytest.approx(4 << 16)


def test_check_gives_up_on_a_loop_that_never_ends():
    source = "__global__ void k(int a[1024]) @ {block == 1, thread == 1024} { while (true) atomic_add(&a[__threadId], 1); }"
    assert warnings(source) == []


def test_the_bound_follows_the_gpu():
    for gpu, rate in ("H100", 3352), ("H200", 4800):
        time = report(EXAMPLES / "add.scu", "n=100000000", f"--gpu={gpu}")["time"]
        assert (time["bound_us"], time["bound_by"]) == (pytest.approx(1.2e6 / rate), "memory")
    assert "is an sm_80" in refusal("report", "copy.scu", "--gpu=A100", "--arch=sm_90", status=2)


GATHER = """__global__ void k(int n, const int at[32], const float x[n], float y[32]) @ {block == 1, thread == 32} {
  y[__threadId] = x[at[__threadId]];
}"""


def test_given_arrays_steer_the_addresses():
    for at, sectors in (list(range(32)), 4), ([64 * i for i in range(32)], 32):
        kernel = report(GATHER, f"at={at}")
        (access,) = accesses(kernel, "x")
        assert (access["sectors"], access["follows"]) == (sectors, "at")
        assert not any("random" in remark for remark in kernel["remarks"])
    kernel = report(GATHER)
    assert "depend on `at`, for which random values stand" in " ".join(kernel["remarks"])
    assert [(c["text"], c["reason"]) for c in kernel["runtime_checks"]] == [
        (
            "x[at[__threadId]]",
            "add `requires(within(at, 0, n))` to remove it: it depends on what `at` holds",
        )
    ]


def test_defaults_meet_the_conditions_and_keep_what_is_given():
    source = """__global__ void k(int m, int n, int pitch, int k, float a[m][n] stride(pitch, 1))
        @ {block == m, thread == 32} requires(n <= 64 && k > 2 && k < 9) {
      if (__threadId < n) a[__blockId][__threadId] = k;
    }"""
    values = {name: int(value) for name, value in (text.split(" = ") for text in report(source)["arguments"])}
    assert values["pitch"] == values["n"] <= 64 and 2 < values["k"] < 9 and values["m"] * values["n"] > 2**23
    assert report(source, "a=[[1, 2, 3]]")["arguments"][:3] == ["m = 1", "n = 3", "pitch = 3"]
    assert "n <= 64" in refusal("report", "k.scu", "m=1", "n=65", "k=3", status=3)
    assert "has no parameter `z`" in refusal("report", "k.scu", "z=1", status=2)


def test_scopes_budgets_barriers_and_branches():
    kernel = report(EXAMPLES / "row_sums.scu")
    (block,) = kernel["scopes"]["inside"]
    (call,) = block["inside"]
    assert [scope["description"] for scope in call["inside"]] == [
        "shared `partial`: 128 bytes",
        "the call to `warp_total`: 8 groups of 32 threads",
    ]
    (declared,) = (budget for budget in kernel["budgets"] if budget["declared"])
    assert (declared["owner"], declared["used"], declared["users"]) == (
        "`block_total`",
        128,
        "128 for `partial`",
    )
    (barrier,) = kernel["barriers"]
    assert (barrier["after"]["text"], barrier["before"]["text"]) == ("partial[rank(warp)]", "partial[w]")
    shares = {b["text"]: b["divergent"] / b["decisions"] for b in kernel["divergent_branches"]}
    assert shares == pytest.approx({"__threadId % 32 == 0": 1, "__threadId == 0": 1 / 8})
    text = safecuda("report", EXAMPLES / "row_sums.scu", "--arch=sm_90", env=NO_PTXAS).stdout
    assert re.search(r"row\[4 \* i \+ j\] +read global `a` +16 B +16 sectors", text)
    assert "Without ptxas, registers are not known" in text


def test_occupancy_and_its_limit():
    occupancy = report(reading_shared("x = s[5];").replace("2048", "20000"))["occupancy"]
    assert (occupancy["blocks"], occupancy["limited_by"]) == (2, "shared memory")


@pytest.mark.skipif(not shutil.which("ptxas"), reason="it needs ptxas")
def test_registers_and_spills_come_from_ptxas():
    source = (EXAMPLES / "sgemm/3_register_tiles.scu").read_text()
    roomy, tight = (
        report(source.replace("REGS: 128", f"REGS: {n}"), "m=1", "n=1", "k=1", env=None) for n in (128, 48)
    )
    assert 64 < roomy["registers"]["count"] <= 128 and roomy["registers"]["spilled_bytes"] == 0
    assert (roomy["occupancy"]["blocks"], roomy["occupancy"]["limited_by"]) == (2, "registers")
    assert tight["registers"]["count"] == 48 and tight["registers"]["spilled_bytes"] > 0


def test_a_host_function_reports_what_it_launches():
    source = """__global__ void twice(int n, float a[n]) @ {block == ceil_div(n, 256), thread == 256} {
      if (rank(thread) < n) a[rank(thread)] *= 2;
    }
    __host__ void until(int n, float a[n], const int done[1]) { while (done[0] == 0) twice(n, a); }
    __host__ void thrice(int n, float a[n]) { for (int i = 0; i < 3; i++) twice(n, a); }"""
    found = {k["entry"]: (k["launches"], k["complete"]) for k in kernels(source, "n=1000", "done=zeros")}
    assert found == {"twice": (1, True), "thrice": (3, True), "until": (10000, False)}


@pytest.mark.parametrize(("arch", "engine"), [("sm_90", "TMA"), ("sm_80", "cp.async")])
def test_a_product_of_tiles_counts_its_machine_instructions(arch, engine):
    source, n = ROOT / "tests/cases/tiles/matmul.scu", 2048
    (kernel,) = kernels(source, f"m={n}", f"n={n}", f"depth={n}", arch=arch)
    assert kernel["work"]["tensor_operations"] == pytest.approx(2 * n**3)
    (access,) = accesses(kernel, "a")
    assert (access["engine"], access["sectors"]) == (engine, access["least_sectors"])
    assert kernel["divergent_branches"] == []


def test_what_lowering_adds_is_named_after_the_source():
    source = """__global__ void k(const float x[256], float y[256]) @ {block == 1, thread == 64} {
      auto t = load<256>(x, 0);
      store(y, 0, t / sum(t));
    }"""
    Path("k.scu").write_text(source)
    assert "a part of `sum(t)`, for the block" in safecuda("report", "k.scu", env=NO_PTXAS).stdout


def test_a_rejected_program_gives_its_errors():
    Path("k.scu").write_text("__global__ void k(int a[1]) { a[0] = __threadId; }")
    assert "error[race]" in safecuda("report", "k.scu", status=1).stderr
    result = json.loads(safecuda("report", "k.scu", "--format=json", status=1).stdout)
    assert ([d["code"] for d in result["diagnostics"]], result["kernels"]) == (["race"], [])
    assert "would overwrite the source" in refusal("report", "k.scu", "--html=k.scu", status=2)


def test_bench_prints_the_bound():
    mock = {"LD_LIBRARY_PATH": str(BUILD / "tests" / "mock_cuda")}
    values = "copy.scu", "m=50", "n=100", "a=ones", "--arch=sm_90"
    timed = json.loads(safecuda("bench", *values, "--seconds=0", "--format=json", env=mock).stdout)
    assert timed["bound_us"] == pytest.approx(
        report(Path(values[0]), *values[1:4])["time"]["bound_us"], abs=1e-3
    )
    assert "the roofline's bound on H100" in safecuda("bench", *values, "--seconds=0", "--device=cpu").stdout


def test_bench_gives_a_percentage_only_on_the_gpu_whose_rates_it_has():
    for name, is_known in ("NVIDIA H100 80GB HBM3", True), ("NVIDIA H100 PCIe", False):
        mock = {"LD_LIBRARY_PATH": str(BUILD / "tests" / "mock_cuda"), "MOCK_CUDA_NAME": name}
        text = safecuda(
            "bench", "copy.scu", "m=5", "n=9", "a=ones", "--seconds=0", "--device=cuda", env=mock
        ).stdout
        assert "bound on H100 SXM: under 0.1 us" in text
        assert ("% of that time" in text, "not this device's" in text) == (is_known, not is_known)


@pytest.mark.parametrize(
    ("body", "has_bound"),
    [
        ("for (int i = 0; i < 3; i++) add(i, a);", True),
        ("for (int i = 0; i < 70; i++) add(i, a);", False),
        ("a[0] = 0; add(2, a); int count = a[0]; for (int i = 0; i < count; i++) add(1, a);", False),
    ],
)
def test_bench_gives_no_bound_for_a_run_that_it_cannot_follow(body, has_bound):
    Path(
        "k.scu"
    ).write_text(f"""__global__ void add(int k, int a[1]) @ {{block == 1, thread == 1}} {{ a[0] += k; }}
      __host__ void f(int a[1]) {{ {body} }}""")
    command = "bench", "k.scu", "--kernel=f", "--seconds=0", "--device=cpu"
    timed = json.loads(safecuda(*command, "--format=json").stdout)
    assert timed["median_us"] > 0 and (timed["bound_us"] is not None) == has_bound
    assert ("no roofline's bound" not in safecuda(*command).stdout) == has_bound


def test_run_says_when_it_launches_no_blocks():
    assert "launches no blocks" in safecuda("run", "copy.scu", "m=0", "n=4", "a=ones").stderr
    assert safecuda("run", "copy.scu", "m=1", "n=4", "a=ones").stderr == ""


def test_the_middle_block_does_not_stand_for_others():
    source = """__global__ void k(int n, float a[n][32]) @ {block == n, thread == 32} {
      if (__blockId == 0 || __blockId == n / 2) a[__blockId][__threadId] = 1;
    }"""
    assert accesses(report(source, "n=65536"), "a", "write")[0]["requests"] <= 2


@pytest.mark.parametrize("example", model.SHOWN)
def test_the_figures_agree_with_those_measured_on_a_gpu(example):
    measured = json.loads(model.RECORDED.read_text())
    comparison = model.compare(
        BUILD / "bin/safecuda", measured["gpu"], example, measured["examples"][example]
    )
    assert all(abs(error) <= most for error, most in zip(comparison.errors, model.TOLERANCES, strict=True)), (
        comparison
    )
    assert comparison.bound <= comparison.microseconds.measured


def test_check_warns_with_a_fix():
    (scattered,) = warnings((EXAMPLES / "transpose_naive.scu").read_text())
    assert (scattered["severity"], scattered["code"]) == ("warning", "performance")
    assert (
        "write of `b` is not coalesced: a warp touches 32 sectors, where 4 would do" in scattered["message"]
    )
    assert "differ in the last index" in scattered["remarks"][-1]
    (conflict,) = warnings((EXAMPLES / "transpose_tiled.scu").read_text())
    assert "32-way bank conflict" in conflict["message"]
    assert "from 32 elements to 33" in conflict["remarks"][-1]
    assert len(warnings(reading_global("for (int j = 0; j < 1000; j++) x += a[1000 * t + j];"))) == 1


@pytest.mark.parametrize(
    ("extents", "index", "conflict", "advice", "padded"),
    [
        ("[32][8]", "[t][0]", "an 8-way", "from 8 elements to 9", "[32][9]"),
        ("[32][4][8]", "[t][0][0]", "a 32-way", "from [32][4][8] to [32][5][9]", "[32][5][9]"),
        ("[1024][2]", "[32 * t][0]", "a 32-way", "differ by 1 in the last index", None),
    ],
)
def test_padding_is_advised_only_where_it_works(extents, index, conflict, advice, padded):
    source = f"""__global__ void k() @ {{block == 1, thread == 32}} {{
      invoke(block) {{ SHARED float s{extents}; int t = __threadId; s{index} = t; }}
    }}"""
    (warning,) = warnings(source)
    assert conflict in warning["message"] and advice in warning["remarks"][-1]
    if padded:
        assert accesses(report(source.replace(extents, padded)), "s", "write")[0]["bank_conflicts"] == 0


@pytest.mark.parametrize(
    "source",
    [
        reading_global("x = a[2 * t];"),
        reading_global("for (int j = 0; j < 5; j++) x += a[5 * t + j];"),
        reading_global("for (int j = 0; j < 900; j++) x += a[64 * j + t]; x += a[1000 * t];"),
        reading_shared("x = s[2 * t];"),
        GATHER,
        *(
            (EXAMPLES / f"{name}.scu").read_text()
            for name in ("transpose_padded", "compact", "needleman_wunsch")
        ),
    ],
    ids=range(8),
)
def test_check_keeps_quiet_of_what_is_mild_rare_or_not_to_be_helped(source):
    assert warnings(source) == []


EMPTY = """struct Empty {};
__global__ void k(int n, float b[n], Empty e) @ {block == n, thread == 1} { b[__blockId] = 1; }
template <typename F>
__global__ void each(int n, float b[n], F f) @ {block == n, thread == 1} { b[__blockId] = f(b[__blockId]); }
__host__ void raise(int n, float b[n]) { each(n, b, [](float x) { return x + 1; }); }"""


def test_a_parameter_may_have_no_fields():
    assert warnings(EMPTY) == []
    assert {kernel["entry"] for kernel in kernels(EMPTY, "n=4")} == {"k", "raise"}
    assert safecuda("run", "k.scu", "--kernel=raise", "n=1").stdout == "b = [1]\n"
    assert safecuda("run", "k.scu", "--kernel=k", "n=1", "e=[]").stdout == "b = [1]\n"


def test_a_load_says_why_it_got_no_faster_way():
    kernel = report(ROOT / "tests/cases/speed/load_that_is_not_fetched_ahead.scu")
    assert [a["missed"] for a in accesses(kernel, "a")] == [
        ["it is not fetched ahead, since its fill is not 0"]
    ]
    assert [a["missed"] for a in accesses(kernel, "b")] == [[]]


def test_gathered_rows_say_why_they_miss_tma():
    kernel = report(
        ROOT / "tests/cases/speed/gathered_and_scattered_product.scu",
        "m=64",
        "k=256",
        "order=" + str([*range(64)]),
    )
    assert [(a["width"], a["missed"]) for a in accesses(kernel, "x")] == [
        (16, ["it does not go by TMA, since it gathers its rows"])
    ]


def test_no_access_is_wider_than_in_the_ptx():
    # The two runs of stores might meet, so they stay in order and by element.
    source = """__global__ void k(const int gap[1], int y[4096]) @ {block == 1, thread == 1} {
      const int far = clamp(gap[0], 0, 64);
      for (int j = 0; j < 4; j++) {
        y[j] = j;
        y[far + j] = -j;
      }
    }"""
    assert [a["width"] for a in accesses(report(source, "gap=[64]"), "y", "write")] == [4, 4]
    assert ".v4" not in safecuda("build", "k.scu").stdout

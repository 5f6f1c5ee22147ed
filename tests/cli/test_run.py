import ctypes.util
import io
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, refusal, safecuda

DEVICE = ["--device", os.getenv("SAFECUDA_TEST_DEVICE", "cpu")]
COPY = ["run", "copy.scu", *DEVICE]
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


def copied(*values, of="float"):
    return json.loads(safecuda(*COPY, f"--kernel=copy<{of}>", "--format=json", *values).stdout)["b"]


def run(source, *values, **options):
    Path("k.scu").write_text(source)
    return safecuda("run", "k.scu", *DEVICE, *values, **options)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_fills():
    assert copied("m=1", "n=2", "a=zeros") == [[0, 0]]
    assert copied("m=1", "n=2", "a=ones") == [[1, 1]]
    assert copied("a=iota", "b=[[9, 9], [9, 9]]") == [[0, 1], [2, 3]]
    [row] = copied("m=1", "n=50", "a=random")
    assert len(set(row)) == 50 and 0 <= min(row) and max(row) <= 1
    assert copied("m=1", "n=50", "a=random") == [row]


def test_empty_arrays():
    assert copied("a=[[], []]") == [[], []]
    assert copied("a=[]", "n=3") == []


def test_text_shows_the_edges_of_a_large_array():
    assert safecuda(*COPY, "a=[[1, 2.5], [3, 4]]").stdout == "b = [[1, 2.5],\n     [3, 4]]\n"
    assert safecuda(*COPY, "m=1", "n=1000", "a=iota").stdout == "b = [[0, 1, 2, ..., 997, 998, 999]]\n"


@pytest.mark.parametrize(
    ("element", "row"),
    [
        ("long", [-(2**63), 2**63 - 1, 2**53 + 1]),
        ("uint64_t", [2**64 - 1]),
        ("bool", [True, False]),
        ("double", [0.1, 5e-324, 1.7976931348623157e308]),
        ("float", [0.1, "NaN", "Infinity", "-Infinity"]),
        ("half", [65504, 2**-24]),
        ("bfloat16", [1.5, 2.0**100]),
        ("fp8_e4m3", [448, -0.125]),
        ("Point", [{"x": 1, "y": 2}]),
        ("Mixed", [{"tag": 200, "corner": {"x": 1, "y": 2}, "v": [3, -4]}]),
    ],
)
def test_values_survive_json_and_npy(element, row):
    assert copied(f"a={json.dumps([row])}", "--save", "b=b.npy", "--save", "b=b.json", of=element) == [row]
    assert copied("a=b.npy", of=element) == [row]
    assert copied("a=b.json", of=element) == [row]
    assert np.load("b.npy").shape[:2] == (1, len(row))


def test_json_as_other_tools_write_it():
    Path("A.JSON").write_bytes(b"\xef\xbb\xbf[\r\n\t[NaN, -Infinity, 1e0]\r\n]\r\n")
    assert copied("a=A.JSON") == [["NaN", "-Infinity", 1]]
    assert copied("a=[[[1, 2]]]", of="Point") == [[{"x": 1, "y": 2}]]
    assert copied("a=[[2.0]]", of="int") == [[2]]


@pytest.mark.parametrize("array", [MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(">f4")])
def test_npy_in_every_order(array):
    np.save("a.npy", array)
    safecuda(*COPY, "a=a.npy", "--save", "b=b.npy")
    assert Path("b.npy").read_bytes() == npy(MATRIX)


def test_scalars():
    source = """struct P { int i; float f; };
        __global__ void k(long n, bool flag, P p, double y[4]) @ {block == 1, thread == 1} {
          y[0] = n; y[1] = flag; y[2] = p.i; y[3] = p.f;
        }"""
    assert run(source, "n=0x10", "flag=True", 'p={"i": -3, "f": 0.5}').stdout == "y = [16, 1, -3, 0.5]\n"


def test_strided_arrays_are_given_by_their_elements():
    source = """__global__ void k(int m, int n, int ld, const int a[m][n] stride(1, ld), int b[m][n] stride(8, 2))
        @ {block == (m, n), thread == 1} { b[blockIdx.x][blockIdx.y] = a[blockIdx.x][blockIdx.y] + 100 * ld; }"""
    assert run(source, "a=[[1, 2, 3]]", "ld=5").stdout == "b = [[501, 502, 503]]\n"
    assert run(source, "a=[[1], [2]]").stdout == "b = [[201],\n     [202]]\n"
    assert "one place" in run(source, "a=[[1, 2]]", "ld=0", status=2).stderr


@pytest.mark.parametrize(
    ("values", "status", "words"),
    [
        ([], 2, "needs the array `a`"),
        (["a=ones"], 2, "needs a value for `m`, `n`"),
        (["a"], 2, "NAME=VALUE"),
        (["c=1"], 2, "no parameter `c`"),
        (["a=ones", "a=ones"], 2, "twice"),
        (["a=onse"], 2, "`onse` is not"),
        (["a=missing.npy"], 2, "missing.npy"),
        (["a=[[1, 2]"], 2, "not JSON"),
        (["a=[[1, 2], [3]]"], 2, "a[1] is a list of 1"),
        (['a=[[1, "2"]]'], 2, "a[0][1] is a string"),
        (["a=[[null]]"], 2, "a[0][0] is null"),
        (["a=[[1e60]]"], 2, "float can hold"),
        (["a=" + "[" * 50000 + "]" * 50000], 2, "bad value for `a`"),
        (["a=ones", "m=1.5", "n=1"], 2, "int cannot hold 1.5"),
        (["a=ones", "m=2147483648", "n=1"], 2, "cannot hold 2147483648"),
        (["a=[[1]]", "--save", "m=m.npy"], 2, "not an array"),
        (["a=[[1]]", "--save", "b=b.csv"], 2, ".npy or .json"),
        (["a=[[1]]", "--save", "b=missing/b.npy"], 2, "no folder"),
        (["a=3"], 3, "`a` is an array"),
        (["a=[1, 2]"], 3, "has 2 dimensions"),
        (["a=[[1, 2]]", "n=3"], 3, "must have the shape [1, 3]"),
        (["a=ones", "m=-1", "n=1"], 3, "negative"),
        (["a=ones", "m=2000000000", "n=2000000"], 3, "2^40"),
    ],
)
def test_bad_values(values, status, words):
    assert words in refusal(*COPY, "--save", "b=b.npy", *values, status=status)
    assert os.listdir() == ["copy.scu"]


@pytest.mark.parametrize(
    ("contents", "status", "words"),
    [
        (b"", 2, "not a .npy file"),
        (npy(MATRIX)[:20], 2, "ends inside its header"),
        (npy(MATRIX)[:-1], 2, "needs 24 bytes"),
        (npy(MATRIX).replace(b"shape", b"shapo"), 2, "malformed"),
        (npy(MATRIX).replace(b"(2, 3)", b"(2,,3)"), 2, "no proper 'shape'"),
        (npy(MATRIX).replace(b"(2, 3)", b"(2 3,)"), 2, "no proper 'shape'"),
        (npy(MATRIX).replace(b"(2, 3)", b"(-2,3)"), 2, "no proper 'shape'"),
        (b"\x93NUMPY\1\0\xff\xff" + b" " * 65535, 2, "more than 10000 bytes"),
        (b"\x93NUMPY\1\0\x10\x27" + b"{'descr':".ljust(10000), 2, "no proper 'descr'"),
        (npy(MATRIX.astype(complex)), 2, "'<c16'"),
        (npy(np.zeros(2, "f4,f4")), 2, "records"),
        (npy(MATRIX.astype(np.float64)), 3, "holds float, but was given an array of double"),
        (npy(MATRIX.ravel()), 3, "has 2 dimensions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(contents, status, words):
    Path("a.npy").write_bytes(contents)
    assert words in refusal(*COPY, "a=a.npy", status=status)


def test_printf_stays_out_of_json():
    source = '__global__ void k(int x[1]) @ {block == 1, thread == 1} { printf("x is %d\\n", x[0]); }'
    assert run(source).stdout == "x is 0\nx = [0]\n"
    done = run(source, "--format=json")
    assert (json.loads(done.stdout), done.stderr) == ({"x": [0]}, "x is 0\n")


def test_a_failed_check_names_its_place_and_saves_nothing():
    source = "__global__ void k(const int i[2], int x[2]) @ {block == 1, thread == 2} {\n  atomic_add(&x[i[__threadId]], 1);\n}"
    done = run(source, "i=[0, 99]", "--save", "x=x.npy", status=3)
    assert done.stderr.startswith("k.scu:2:") and "99" in done.stderr and "block 0, thread 1" in done.stderr
    assert done.stdout == "" and not Path("x.npy").exists()


def test_an_unwritten_read_is_a_warning():
    Path("k.scu").write_text("""__global__ void k(int x[1]) @ {block == 1, thread == 1} {
        invoke(block) { SHARED int s[1] = unwritten; x[0] = s[0]; }
    }""")
    assert "warning: " in safecuda("run", "k.scu", "--device", "cpu").stderr


def test_several_entry_points_need_a_name():
    source = "__global__ void first() {}\n__global__ void second() {}"
    assert "`first`, `second`" in run(source, status=2).stderr
    run(source, "--kernel", "second")


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="there is a driver")
def test_no_driver():
    assert "no CUDA driver" in refusal("run", "copy.scu", "--device", "cuda", "a=[[1]]", status=2)
    assert safecuda("run", "copy.scu", "a=[[1]]").stdout == "b = [[1]]\n"


def test_bench_takes_the_gpu_and_its_clock():
    # Each batch takes the mock one millisecond.
    mock = {"LD_LIBRARY_PATH": str(BUILD / "tests" / "mock_cuda")}
    done = safecuda("bench", "copy.scu", "m=50", "n=100", "a=ones", "--seconds=0", "--format=json", env=mock)
    result = json.loads(done.stdout)
    assert (result["device"], result["bytes"]) == ("Mock", 40000)
    assert result["median_us"] * result["launches"] == pytest.approx(3000)


TRACED = """__global__ void k(const int a[8], int b[2]) @ {block == 2, thread == 4} {
  int total = 0;
  for (int i = 0; i < 2; i++) total += a[__threadId + 4 * i];
  __syncthreads();
  atomic_add(&b[__blockId], total + max(load<8>(a, 0)));
}
"""


def test_trace_follows_one_thread():
    Path("k.scu").write_text(TRACED)
    done = safecuda("run", "k.scu", "a=iota", "--trace", "1:0")
    assert done.stdout == "b = [56, 56]\n"
    assert done.stderr.splitlines()[0] == "`k` runs as 2 x 4 threads; this is block 1"
    assert [line.split(": thread 0: ") for line in done.stderr.splitlines()[1:]] == [
        ["k.scu:2", "total = 0"],
        ["k.scu:3", "i = 0"],
        ["k.scu:3", "reads a[0] = 0"],
        ["k.scu:3", "total = 0"],
        ["k.scu:3", "i = 1"],
        ["k.scu:3", "reads a[4] = 4"],
        ["k.scu:3", "total = 4"],
        ["k.scu:4", "passes `__syncthreads()`"],
        ["k.scu:5", "load_tile from a[0] gives tile<int, 8>{0, 1, 2, 3, 4, 5, ...}"],
        ["k.scu:5", "reduce gives 7"],
        ["k.scu:5", "changes b[1] from 0 to 11, atomically"],
    ]


def test_trace_of_a_block_shows_a_tile_once():
    Path("k.scu").write_text(TRACED)
    text = safecuda("run", "k.scu", "a=iota", "--trace", "0").stderr
    assert (text.count("atomically"), text.count("load_tile")) == (4, 1)
    assert "has none to trace" in safecuda("run", "k.scu", "a=iota", "--trace", "0:4").stderr


@pytest.mark.parametrize(
    "words", [["-1"], ["1:"], ["x"], ["1:2:3"], ["99999999999"], ["0", "--device", "cuda"]]
)
def test_bad_trace_is_refused(words):
    assert "--trace" in refusal("run", "copy.scu", "a=[[1]]", "--trace", *words, status=2)


def test_a_long_run_shows_progress_on_a_terminal():
    Path("k.scu").write_text(
        "__global__ void k(long n, long x[1]) @ {block == 1, thread == 1} { for (long i = 0; i < n; i++) x[0] ^= i; }"
    )
    screen, terminal = os.openpty()
    line = [BUILD / "bin" / "safecuda", "run", "k.scu", f"n={2**62}", "--device", "cpu"]
    with subprocess.Popen(line, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = os.read(screen, 200).decode()
        process.kill()
    os.close(screen)
    assert shown.startswith("`k` on the CPU device: 0 of 1 blocks, ")

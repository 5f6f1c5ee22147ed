"""safecuda-opt reads what the compiler prints, loses nothing of it, and says what is wrong with other text."""

import re
import subprocess
from pathlib import Path

import pytest
from commands import BIN, function_with, opt, safecuda

ROOT = Path(__file__).parent.parent.parent
PROGRAMS = [
    *sorted(ROOT.glob("examples/tiles/*.scu")),
    *sorted(ROOT.glob("tests/cases/codegen/*.scu")),
    *sorted(ROOT.glob("tests/cases/floats/*.scu")),
    *sorted(ROOT.glob("tests/cases/rings/*.scu"))[::3],
    ROOT / "examples/python/transformer_block.scu",
]


def renumbered(text):
    """Gives its lines, with each function's values numbered in order of first mention."""
    numbers = {}

    def rename(name):
        return f"%{numbers.setdefault(name[0], len(numbers))}"

    lines = []
    for line in text.splitlines():
        lines.append(re.sub(r"%\d+", rename, line))
        if line == "}":
            numbers.clear()
    return lines


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_program_reads_back_and_lowers_alike(path, tmp_path):
    flags = " ".join(re.findall(r"^// flags: (.*)", path.read_text(), re.MULTILINE)).split()
    arch = flags[flags.index("--arch") + 1] if "--arch" in flags else "sm_90"
    build = ["build", path, "--emit", "ir", *flags, *([] if "--arch" in flags else ["--arch", arch])]
    checked = safecuda(*build)
    assert checked.returncode == (1 if "// <- " in path.read_text() else 0), checked.stderr
    if checked.returncode == 0:
        for text in (checked.stdout, safecuda(*build, "--after", "all").stdout):
            assert opt(tmp_path, text).stdout == text
        lowered = opt(tmp_path, checked.stdout, "--pass=lower", "--arch", arch)
        assert renumbered(lowered.stdout) == renumbered(safecuda(*build, "--lowered").stdout)


@pytest.mark.parametrize(
    "line",
    [
        "%9: float = const <0x7fc00123>",
        "%9: float = const <-0>",
        "%9: float = const <1e-45>",
        "%9: half = const <-inf>",
        "%9: bfloat16 = const <0.100097656>",
        "%9: double = const <0.1>",
        "%9: long = const <-9223372036854775808>",
        "%9: uint64_t = const <18446744073709551615>",
        r'printf <"\"}} // \\ %% \x0a\xc3\xa9\x00">',
        r'%9 = local <"", bytes=2, table="\xff\x00">',
    ],
)
def test_awkward_values_keep_their_text(line, tmp_path):
    assert f"\n    {line}\n" in opt(tmp_path, function_with(line)).stdout


def test_a_front_ends_ir_is_checked_alike_from_its_text(tmp_path):
    path = ROOT / "examples/row_sums.scu"
    source = subprocess.check_output([BIN / "safecuda-opt", path], text=True)
    assert "<source," in source
    checked = opt(tmp_path, source, "--pass=check").stdout
    built = safecuda("build", path, "--emit", "ir", "--arch", "sm_90").stdout
    assert renumbered(checked[checked.index("kernel ") :]) == renumbered(built)


def test_an_empty_file_is_refused(tmp_path):
    result = opt(tmp_path, "// Nothing.\n")
    assert result.returncode == 2
    assert "holds no function" in result.stderr


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    text = function_with("gap  // é")
    saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").rstrip().encode()
    assert opt(tmp_path, saved).stdout == opt(tmp_path, text).stdout != ""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("lod %a[%l0] if %yes", "error[syntax]: expected an operation, but found `lod`"),
        ("%x: int = load %a[%l0]", "expected `if`, but found the end of the line"),
        ("%x: integer = thread_id", "but found `integer`"),
        ("%x: int = neg %y", "error[name]: `%y` is not defined"),
        ("%i0: int = thread_id", "`%i0` is defined twice"),
        ("%x: long = const <9223372036854775808>", "expected a number that fits"),
        ("%x: int = param <b>", "expected a parameter, but found `b`"),
        ("%x = shared <s, size=4>", "expected `bytes`, `internal`,"),
        ('printf <"open>', "this string has no end"),
        (r'printf <"\q">', "a string's escapes are"),
        ("%x = array %a_memory[%l4, %l4] stride [%l4]", "not as long as the one before it"),
        ("%4000000: int = thread_id", "error[limit]"),
        ("block {\n" * 3000, "error[limit]: regions nest"),
        ("block {", "expected `}`, but found the end of the file"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_text_is_refused_at_its_place(body, message, tmp_path):
    result = opt(tmp_path, function_with(body))
    assert (result.returncode, result.stdout) == (1, "")
    assert re.match(r".*k\.ir:\d+:\d+: error", result.stderr)
    assert message in result.stderr

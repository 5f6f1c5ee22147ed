"""Well-formed ir that a careless front end might write, beside its near miss that is safe."""

import pytest
from commands import check, function_with, opt

THREAD = "%thread: int = thread_id\n%me: long = convert %thread\n"
SHARED = "%memory = shared <s, bytes=256>\n%s = array %memory[%l64] stride [%l4] <s, element=int>\n"
NO_GROUP = "the group that it needs"


def first_of(unit, size, period, code):
    """Runs the code in the first `size` of each `period` threads or blocks."""
    repetitions = 64 // period if unit == "thread" else 1
    return f"""%own: int = {unit}_id
    %size: int = const <{size}>
    %period: int = const <{period}>
    %id: int = div %own, %period
    %first: int = mul %id, %period
    %rank: int = rem %own, %period
    %member: bool = lt %rank, %size
    invoke %member, %first, %size, %id <{unit}, size={size}, period={period}, repetitions={repetitions}> {{
      {code}
    }}"""


def shuffle(width):
    return f"%width: int = const <{width}>\n%x: int = shuffle %i0, %i0, %width <index>"


def ring(blocks):
    return f"%storage = shared <r, bytes=32>\npipeline %storage <r, depth=2, slot_bytes=16, blocks={blocks}>"


@pytest.mark.parametrize(
    ("body", "plan"),
    [
        (first_of("thread", 32, 64, "barrier <«group|block»>"), ""),
        (first_of("thread", 16, 32, shuffle("«16|32»")), ""),
        (first_of("thread", 16, 32, "%width: int = const <«16|32»>\n%x: bool = vote %yes, %width <any>"), ""),
        (shuffle("«32|64»"), ""),
        (shuffle("«4|3»"), ""),
        ("barrier <group>", ", state_bytes=16«, cooperative|»"),
        ("barrier <group>", ", cooperative, state_bytes=«16|0»"),
        (first_of("block", 2, 2, "barrier <group>"), ", block_multiple=4, cluster_size=«2|4»"),
        (first_of("block", 2, 2, "barrier <group>"), ", block_multiple=2, cluster_size=«2|1»"),
        (first_of("block", 2, "«4|3»", "barrier <group>"), ", block_multiple=12, cluster_size=2"),
        (ring(2), ", block_multiple=2, cluster_size=«2|1»"),
        (first_of("thread", 32, 64, ring("«1|2»")), ", block_multiple=2, cluster_size=2"),
    ],
    ids=lambda text: text[-32:],
)
def test_a_collective_has_its_group(body, plan, tmp_path):
    check(tmp_path, function_with(body, plan=plan), NO_GROUP, "--pass=check")


def counter(storage="shared <c, bytes=16, start=zero>", before="", amount="%l1", after=""):
    """Each thread takes a place, and writes there."""
    return f"""{THREAD}%l8: long = const <8>
    %leads: bool = eq %thread, %i0
    %memory = {storage}
    %c = array %memory[%l1] stride [%l8] <c, element=long>
    {before}
    gap
    %place: long = atomic %c[%l0], {amount} if %yes <atomic=take>
    %fits: bool = lt %place, %l64
    store %out[%place], %thread if %fits
    {after}"""


@pytest.mark.parametrize(
    "body",
    [
        counter("shared <c, bytes=16, start=«zero|unwritten»>"),
        counter("shared <c, bytes=16>", before="store %c[%l0], «%l0|%minus» if %leads"),
        counter("state <c, bytes=16>", after="%x: long = atomic %c[%l0], «%l1|%minus» if %yes <atomic=take>"),
        counter("state <c, bytes=16>", after="%x: long = atomic %c[%l0], %l0 if %yes <atomic=«take|min»>"),
        counter("«state|local» <c, bytes=16>"),
    ],
    ids=["garbage", "negative start", "negative amount", "reset", "one for each thread"],
)
def test_a_counter_starts_at_zero_and_grows(body, tmp_path):
    setup = "%l1: long = const <1>\n%minus: long = const <-1>"
    text = function_with(body, setup=setup, plan=", grid=[%l1], state_bytes=16")
    check(tmp_path, text, "this counter may", "--pass=check")


def test_no_barrier_goes_in_a_tiles_function(tmp_path):
    body = f"""{THREAD}{SHARED}store %s[%me], %thread if %yes
    «gap|»
    %tile: int[64] = map {{
      gap
      %x: int = load %s[%l0] if %yes
      yield %x
    }}"""
    check(tmp_path, function_with(body), "error[race]", "--pass=check")


def test_a_function_that_says_it_is_checked_is_not_believed(tmp_path):
    assert opt(tmp_path, function_with("", stage="checked"), "--pass=check").returncode != 0

"""Each rule of the verifier that a proof counts on, with ir that keeps it and ir that just misses."""

import pytest
from commands import check, function_with

BOX = "%box: [64] = box %a[%l0] within [%l0] to [%l64] if %yes\n"
TILE = BOX + "%tile: int[64] = load_tile %box, %i0\n"
ARRAY = "%s = array %memory[%l4] stride [%l4] <s, element=int>\n"
SHARED_BOX = """%memory = shared <s, bytes=256>
%s = array %memory[%l64] stride [%l4] <s, element=int>
%to: [64] = box %s[%l0] within [%l0] to [%l64] if %yes
"""
RING = "%storage = shared <r, bytes=32>\n%ring = pipeline %storage <r, depth=2, slot_bytes=16>\n"


def mapped(code):
    return TILE + f"%mapped: int[64] = map %tile {{\n{code}\nyield %i0\n}}"


def pair_scan(yielded="%earlier, %later", later=3):
    elements = f"%earlier: int = element <0>\n%later: int = element <{later}>"
    return TILE + f"%pair: int[64] = scan %tile, %tile <axis=0> {{\n{elements}\nyield {yielded}\n}}\n"


def member(offset, team=1):
    return f"invoke %yes, %i0, %i0, %i0 <thread, size=32, offset={offset}, period=64, team={team}> {{\n}}\n"


@pytest.mark.parametrize(
    "body",
    [
        "%x: int = add %i0, %i0«| exact»",
        "%x: int = thread_id«| in [0, 0]»",
        "%x: bool = check %yes <[m]«|, proved»>",
        "gap«| <uniform>»",
        "shared <s, start=«zero|overwritten»>",
        "shared <s«|, brief»>",
        "%storage = shared <r>\npipeline %storage <r«|, may_lag»>",
        BOX + SHARED_BOX + "copy %to, %box«| <multicast>»",
    ],
)
def test_a_front_end_states_no_fact(body, tmp_path):
    check(tmp_path, function_with(body), "it states what has yet to be proved")


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("store «%out|%a»[%l0], %i0 if %yes", "writes a const parameter"),
        ("%x: int = atomic %a[%l0]«|, %i0» if %yes <atomic=«load|min»>", "writes a const parameter"),
        ("%x: uint64_t = address %out[%l0] if %yes« <unsafe>|»", "only `unsafe` may take an address"),
        ("%x: int = unknown «%i0|%a» <x>", "does not account for the memory"),
        ("%x: int = unknown «%i0|%a_memory» <x>", "it names storage"),
        ("«gap|buffer <a>»", "has a buffer already"),
        ("«require|admit» %yes <[m]>", "no launcher would enforce it"),
        ("«gap|scratch %l4 <s>»", "only a host function"),
        ("«gap|machine <copy_commit>»", "does not belong to the function's stage"),
        (
            '%memory = local <t, bytes=16«|, table="0123456789abcdef"»>\n'
            + ARRAY
            + "store %s[%l0], %i0 if %yes",
            "writes a table",
        ),
        ('local <t, bytes=«4|8», table="0123">', "a Local of its own size"),
        (
            "%memory = «shared|local» <s, bytes=16>\n"
            + ARRAY
            + "%b: [4] = box %s[%l0] within [%l0] to [%l4] if %yes",
            "no box in one thread's memory",
        ),
        (TILE + "%m: int[64] = map «%tile|%box» {\nyield %i0\n}", "another shape"),
        (mapped("«gap|barrier <block>»"), "one thread's scalar code"),
        (mapped("«%x: int = load %out[%l0]|store %out[%l0], %i0» if %yes"), "writes outside itself"),
        (
            "%v: int = var %i0 <v>\n" + mapped("%w: int = var %i0 <w>\nset «%w|%v», %i0"),
            "writes outside itself",
        ),
        (mapped("%x: int = element <«0|1»>"), "no such element"),
        (mapped("%x: int = coordinate <«0|1»>"), "no such axis"),
        ("%outer = block {\n" + mapped("%inner = block {\nexit <«%inner|%outer»>\n}") + "\n}", "it leaves"),
        ("«gap|%x: int = element <0>»", "outside a tile's function"),
        (TILE + "%t: int[64] = sort %tile <«0|1»>", "no such axis"),
        (TILE + "%t: int[«128|127»] = cat %tile, %tile <0>", "not the rest"),
        (TILE + "%t: int[«64|65»] = broadcast %tile", "wrong shape"),
        (RING.replace("slot_bytes=16", "slot_bytes=«16|17»"), "do not fit its storage"),
        (RING + "«gap|array %storage[%l4] stride [%l4] <s, element=int>»", "no other use"),
        (RING + "«gap|slot %ring»", "one slot, directly"),
        (RING + "produce %ring {\nslot %ring\n«gap|slot %ring»\n}", "one slot, directly"),
        (
            RING
            + "«produce|consume» %ring {\n%memory = slot %ring\n"
            + ARRAY
            + "store %s[%l0], %i0 if %yes\n}",
            "that it consumes",
        ),
        (RING + "%outer = block {\nproduce %ring {\n«gap|exit <%outer>»\n}\n}", "it leaves"),
        (member(0) + member("«32|31»"), "shares threads with another member"),
        (member(0) + "gap\n" + member(32, "«2|1»"), "stands between the members"),
        (member(0) + "block {\n" + member(32, "«2|1»") + "}", "stands in two regions"),
        ("state <s, bytes=16, offset=«16|32»>", "outside the launch's state"),
        ("state <s, bytes=16>\nstate <t, bytes=16, offset=«16|0»>", "overlaps another state"),
        (BOX + SHARED_BOX.replace("box %s", "box «%s|%out»") + "copy %to, %box", "not in shared memory"),
        (TILE + "split %tile <threads=[64:1i]«|, registers=[2:64i]»>", "does not deal the tile out"),
        (TILE + "split %tile <threads=[«64:1i]|32:1i], registers=[2:32i]»>", "does not deal the tile out"),
        (TILE + "%all = split %tile <threads=[64:1i]>\n%x: int = result %all <«0|1»>", "no such register"),
        (TILE + SHARED_BOX + "atomic_tile %to, %tile <atomic=«xor|exchange»>", "gives no value"),
        (pair_scan("%earlier«, %later|»"), "does not yield its type"),
        (pair_scan() + "%second: int[64] = member %pair <«1|2»>", "not a fold with such a member"),
        (pair_scan() + "%second: int[64] = member «%pair|%tile» <0>", "not a fold with such a member"),
        (pair_scan() + "block {\n«|%second: int[64] = member %pair <1>\n»}", "apart from its fold"),
        (pair_scan(later="«3|4»"), "no such element"),
        (TILE + "%picked: int[«64|32»] = pick %tile, %tile <0>", "an I32 place along an axis"),
        (
            TILE
            + "invoke %yes, %i0, %i0, %i0 <thread, size=«64|32», period=64> {\n%t: int[64] = sort %tile <0>\n}",
            "another group holds",
        ),
    ],
    ids=lambda text: text[-24:],
)
def test_a_kernel_keeps_each_rule(body, rule, tmp_path):
    check(tmp_path, function_with(body, plan=", state_bytes=32"), rule)


@pytest.mark.parametrize(
    "setup",
    [
        "«%x: int = neg %i0|%x: int = block_id»",
        "«%x: int = neg %i0|%x: int = var %i0 <v>»",
        "«%x: int = neg %i0|%x: int = unknown <x>»",
        "«%x: int = neg %i0|shared <s, bytes=16>»",
        "«%x: int = neg %i0|gap»",
        "«admit|require» %yes <[m]>",
        "%f: float = convert %i0\n%x: float = math %f <«sqrt|exp»>",
    ],
)
def test_a_setup_is_what_a_launcher_runs(setup, tmp_path):
    check(tmp_path, function_with("", setup=setup), "the launcher cannot run it")


def test_a_name_is_one_kernels(tmp_path):
    first = function_with("")
    check(tmp_path, first + first.replace("kernel k", "kernel «other|k»"), "another kernel has its name")


def test_the_block_is_the_plans(tmp_path):
    text = function_with("").replace("<threads=64>", "<threads=«64|128»>")
    check(tmp_path, text, "not the plan's number of threads")


def test_a_lowered_function_holds_no_tile(tmp_path):
    check(
        tmp_path, function_with(TILE, stage="«laid_out|lowered»"), "does not belong to the function's stage"
    )


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("«gap|%x: int = thread_id»", "a host function cannot run it"),
        ("launch %a_memory, ARRAY, %out_memory, ARRAY <«k|other»>", "no kernel of that name"),
        ("launch %a_memory, ARRAY, «%out_memory|%a_memory», ARRAY <k>", "lets a kernel write a const array"),
        ("launch %a_memory, ARRAY, %out_memory, ARRAY«|, %l0» <k>", "wrong operand count"),
        ("launch %a_memory, ARRAY, %out_memory, «%l0|%i0», %l64, %l4 <k>", "not of its parameter's type"),
    ],
)
def test_a_host_function_keeps_each_rule(body, rule, tmp_path):
    host = function_with(body.replace("ARRAY", "%l0, %l64, %l4"), kind="host")
    check(tmp_path, function_with("") + host, rule)

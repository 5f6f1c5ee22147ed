"""Draws the steps of a program from every tile operation but `mma`."""

import math
from collections.abc import Callable
from dataclasses import replace

from program import (
    BYTES,
    EXACT,
    INPUT_BOUND,
    STORED_ONLY,
    UNSIGNED,
    Shape,
    Tile,
    Writer,
    cast,
    listed,
    subscripts,
    within,
)

TYPES = [*BYTES, *["float", "float", "int", "bfloat16", "half"] * 2]
EXTENTS = [
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    8,
    12,
    16,
    16,
    17,
    24,
    31,
    32,
    32,
    33,
    48,
    64,
    64,
    96,
    100,
    128,
    200,
    256,
    520,
    1024,
]


def most_elements(w: Writer) -> int:
    return max(24, min(16 * w.program.group, 4096))


def draw_shape(w: Writer, rank: int | None = None) -> Shape:
    room = most_elements(w)
    shape = []
    for _ in range(rank or w.dice.choice([1, 2, 2, 2, 3])):
        shape.append(w.dice.choice([size for size in EXTENTS if size <= room]))
        room //= shape[-1]
    w.dice.shuffle(shape)
    return tuple(shape)


def with_extent(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def computable(tile: Tile, growth: int = 1) -> Tile:
    """The tile in a type with arithmetic, and small enough to stay exact if it grows by that factor."""
    if tile.type in STORED_ONLY or EXACT.get(tile.type, math.inf) < 4 * growth:
        tile = cast(tile, "float")
    return within(tile, EXACT.get(tile.type, math.inf) / growth)


def result(text: str, tile: Tile, shape: Shape, bound: float) -> Tile:
    """An integer may have wrapped, or been promoted."""
    fits = tile.type in EXACT or (tile.type not in UNSIGNED and bound < 128)
    text = text if BYTES[tile.type] >= 4 else f"cast<{tile.type}>({text})"
    return Tile(text, tile.type, shape, bound if fits else math.inf)


def source(w: Writer, element: str, shape: Shape) -> Tile:
    kind = w.dice.randrange(12)
    if kind == 0 and w.program.steps[1:]:
        return Tile(f"full<{element}, {listed(shape)}>({element}(id % 3 + 1))", element, shape, 3)
    if kind == 1:
        count = math.prod(shape)
        return cast(Tile(f"reshape<{listed(shape)}>(iota<{count}>())", "int", shape, count), element)
    return w.load(element, shape)


def combine(w: Writer, tile: Tile) -> Tile:
    tile = computable(tile, 2 * INPUT_BOUND)
    shape = tuple(1 if w.chance(0.3) else size for size in tile.shape)[w.dice.randrange(len(tile.shape)) :]
    other = within(source(w, tile.type, shape), INPUT_BOUND)
    form = w.dice.choice(
        [
            "{0} + {1}",
            "{1} - {0}",
            "{0} * {1}",
            "max({0}, {1})",
            "min({1}, {0})",
            "where({0} < {1}, {0}, {1})",
        ]
        + ["map([]({2} p, {2} q) {{ return p > q ? p : {2}(p + q); }}, {0}, {1})"]
    )
    return result(form.format(tile.text, other.text, tile.type), tile, tile.shape, 3 * tile.bound + 3)


def convert(w: Writer, tile: Tile) -> Tile:
    return cast(tile, w.dice.choice(TYPES))


def mapped(w: Writer, tile: Tile) -> Tile:
    """A function with control flow, a captured value, and a read of memory."""
    table = w.array("const ", "int", (4,), ["4"])
    body = f"int s = id; for (int i = 0; i < (p & 3); i++) s += {table}[i]; if (s < 0) return p; return s;"
    return Tile(f"map([&](int p) {{ {body} }}, {cast(tile, 'int').text})", "int", tile.shape)


def fold(w: Writer, tile: Tile) -> Tile:
    axis = w.dice.randrange(len(tile.shape))
    whole = w.chance(0.25)
    count = math.prod(tile.shape) if whole else tile.shape[axis]
    tile = computable(tile, 2 * count)
    along, shape = ("", (1,)) if whole else (f"<{axis}>", with_extent(tile.shape, axis, 1))
    name = w.dice.choice(["sum", "sum", "max", "min", "argmax", "argmin", "reduce"])
    text = f"{name}{along}({tile.text}{f', {last_nonzero(tile)}' if name == 'reduce' else ''})"
    if name.startswith("arg"):
        return Tile(f"full<int, 1>({text})" if whole else text, "int", shape, count)
    bound = count * tile.bound if name == "sum" else tile.bound
    if w.chance(0.4):
        return result(f"{tile.text} - {text}", tile, tile.shape, bound + tile.bound)
    return result(f"full<{tile.type}, 1>({text})" if whole else text, tile, shape, bound)


def last_nonzero(tile: Tile) -> str:
    """It does not commute."""
    return f"[]({tile.type} p, {tile.type} q) {{ return q != {tile.type}(0) ? q : p; }}"


def scan(w: Writer, tile: Tile) -> Tile:
    axis = w.dice.randrange(len(tile.shape))
    tile = computable(tile, tile.shape[axis])
    if w.chance(0.4):
        return replace(tile, text=f"scan<{axis}>({tile.text}, {last_nonzero(tile)})")
    return result(f"cumsum<{axis}>({tile.text})", tile, tile.shape, tile.bound * tile.shape[axis])


def sort(w: Writer, tile: Tile) -> Tile:
    tile = computable(tile)
    axis = w.dice.randrange(len(tile.shape))
    if tile.type == "float":
        odd = f"where({tile.text} == 1, NAN, where({tile.text} == 2, INFINITY, {tile.text}))"
        w.store(replace(tile, text=f"sort<{axis}>({odd})", bound=math.inf))
    return replace(tile, text=f"sort<{axis}>({tile.text})")


def fold_pairs(w: Writer, tile: Tile) -> Tile:
    """The last element that is not zero, with a member of another size that counts those after it."""
    tile = computable(tile)
    axis, pair, counter = (
        w.dice.randrange(len(tile.shape)),
        w.name("P"),
        w.dice.choice(["int16_t", "int", "long", "double"]),
    )
    w.say(f"struct {pair} {{ {tile.type} last; {counter} since; }};")
    pairs = f"map([]({tile.type} p) {{ return {pair}{{p, 1}}; }}, {tile.text})"
    later = f"q.last != {tile.type}(0) ? q : {pair}{{p.last, {counter}(p.since + q.since)}}"
    verb = w.dice.choice(["scan", "reduce"])
    shape = tile.shape if verb == "scan" else with_extent(tile.shape, axis, 1)
    both = w.define(
        f"{verb}<{axis}>({pairs}, []({pair} p, {pair} q) {{ return {later}; }})", pair, shape, math.inf
    )
    w.store(Tile(f"{both.text}.since", counter, shape, tile.shape[axis]))
    return Tile(f"{both.text}.last", tile.type, shape, tile.bound)


def order(w: Writer, tile: Tile) -> Tile:
    axis = w.dice.randrange(len(tile.shape))
    size = tile.shape[axis]
    if w.chance(0.3):
        return Tile(f"argsort<{axis}>({tile.text})", "int", tile.shape, size)
    count = w.dice.randint(1, w.dice.choice([size, min(size, 4)]))
    text, shape = f"topk<{count}, {axis}>({tile.text})", with_extent(tile.shape, axis, count)
    return (
        Tile(f"{text}.indices", "int", shape, size)
        if w.chance(0.5)
        else replace(tile, text=f"{text}.values", shape=shape)
    )


def pick(w: Writer, tile: Tile) -> Tile:
    axis = w.dice.randrange(len(tile.shape))
    size = tile.shape[axis]
    shape = with_extent(tile.shape, axis, w.dice.choice([size, size, w.dice.randint(1, 2 * size)]))
    places = f"(cast<unsigned>({w.load('int', shape).text}) + iota<{listed(shape)}>() * 7) % {size}"
    return replace(tile, text=f"gather<{axis}>({tile.text}, {places})", shape=shape)


def four_bits(w: Writer, tile: Tile) -> Tile:
    axis, form = w.dice.randrange(len(tile.shape)), w.dice.choice(["int4", "uint4", "fp4"])
    word = w.dice.choice(["uint8_t", "int16_t", "unsigned", "long"])
    size, each = tile.shape[axis], 2 * BYTES[word]
    if size % each == 0:
        text = f"cast<int>(pack_{form}<{word}, {axis}>({tile.text}) % 97)"
        return Tile(text, "int", with_extent(tile.shape, axis, size // each), 97)
    if math.prod(tile.shape) * each > 2 * most_elements(w):
        return tile
    element = w.dice.choice(["half", "bfloat16", "float", "int8_t", "int"])
    text = f"unpack_{form}<{element}, {axis}>(cast<{word}>(rand_bits(id, {cast(tile, 'int').text})))"
    return Tile(f"cast<int>({text} * 2)", "int", with_extent(tile.shape, axis, size * each), 30)


def random_numbers(w: Writer, tile: Tile) -> Tile:
    places = f"iota<{listed(tile.shape)}>() + {w.number(w.dice.choice([0, 8, 3]), True)}"
    w.store(Tile(f"{w.dice.choice(['rand', 'randn'])}(id, {places})", "float", tile.shape))
    return Tile(
        f"cast<int>(rand_bits(id, {places}) % 4) + {cast(within(tile, 100), 'int').text}",
        "int",
        tile.shape,
        103,
    )


def masked(w: Writer, tile: Tile) -> Tile:
    shape = tuple(1 if w.chance(0.4) else size for size in tile.shape)
    verb = w.dice.choice(
        ["store", "store", "atomic_sub", "atomic_min", "atomic_max", "atomic_and", "atomic_or", "atomic_xor"]
    )
    element = tile.type if verb == "store" else "int"
    place = f"{w.output(element, tile.shape)}, {listed(w.origin(tile.shape))}"
    w.say(f"{verb}({place}, {cast(tile, element).text}, {w.load('bool', shape).text});")
    return tile


def permute(w: Writer, tile: Tile) -> Tile:
    axes = w.dice.sample(range(len(tile.shape)), len(tile.shape))
    text = f"transpose({tile.text})" if axes == [1, 0] else f"permute<{listed(axes)}>({tile.text})"
    return replace(tile, text=text, shape=tuple(tile.shape[axis] for axis in axes))


def reshape(w: Writer, tile: Tile) -> Tile:
    shape = [math.prod(tile.shape)]
    for _ in range(w.dice.randrange(3)):
        part = w.dice.choice([n for n in range(1, shape[-1] + 1) if shape[-1] % n == 0])
        shape[-1:] = [part, shape[-1] // part]
    return replace(tile, text=f"reshape<{listed(shape)}>({tile.text})", shape=tuple(shape))


def broadcast(w: Writer, tile: Tile) -> Tile:
    shape = (1, *tile.shape) if len(tile.shape) < 3 and w.chance(0.5) else tile.shape
    for axis in range(len(shape)):
        room = max(1, most_elements(w) // math.prod(shape))
        if shape[axis] == 1:
            shape = with_extent(shape, axis, w.dice.choice([size for size in EXTENTS if size <= room]))
    return replace(tile, text=f"broadcast_to<{listed(shape)}>({tile.text})", shape=shape)


def cat(w: Writer, tile: Tile) -> Tile:
    axis = w.dice.randrange(len(tile.shape))
    size = w.dice.choice([tile.shape[axis], w.dice.randint(1, tile.shape[axis])])
    other = source(w, tile.type, with_extent(tile.shape, axis, size))
    text = f"cat<{axis}>({listed(w.dice.sample([tile.text, other.text], 2))})"
    return Tile(
        text, tile.type, with_extent(tile.shape, axis, tile.shape[axis] + size), max(tile.bound, other.bound)
    )


def extract(w: Writer, tile: Tile) -> Tile:
    shape = tuple(w.dice.choice([size, (size + 1) // 2, w.dice.randint(1, size)]) for size in tile.shape)
    rooms = [whole - part for whole, part in zip(tile.shape, shape, strict=True)]
    origin = [str(w.dice.choice([0, room, w.dice.randint(0, room)])) for room in rooms]
    if w.chance(0.3):
        origin = [f"{place} - id % {int(place) + 1}" for place in origin]
    return replace(tile, text=f"extract<{listed(shape)}>({tile.text}, {listed(origin)})", shape=shape)


def indices(w: Writer, tile: Tile, extents: Shape) -> str:
    """Some lie outside the array."""
    own = f"reshape<{listed(tile.shape)}>(iota<{math.prod(tile.shape)}>())"
    whole = cast(within(tile, 100), "int").text
    return listed(f"({whole} + {own} * {w.dice.randint(1, 5)}) % {size + 2} - 1" for size in extents)


def gather(w: Writer, tile: Tile) -> Tile:
    element, extents = w.dice.choice(TYPES), draw_shape(w, w.dice.choice([1, 2]))
    array = w.array("const ", element, extents, [w.number(size) for size in extents])
    return Tile(f"gather({array}, {indices(w, tile, extents)})", element, tile.shape, INPUT_BOUND)


def scatter(w: Writer, tile: Tile) -> Tile:
    element, extents = w.dice.choice(["int", "float"]), draw_shape(w, w.dice.choice([1, 2]))
    array = w.array("", element, extents, [w.number(size) for size in extents])
    if w.chance(0.7):
        w.say(f"atomic_add({array}, {indices(w, tile, extents)}, {within(cast(tile, element), 100).text});")
    else:
        w.say(
            f"atomic_store({array}, {indices(w, tile, extents)}, full<{element}, {listed(tile.shape)}>(9));"
        )
    return tile


def through_shared(w: Writer, tile: Tile) -> Tile:
    array = w.shared(tile.type, tile.shape)
    if w.chance(0.4):
        first, leading = w.input(tile.type, tile.shape)
        w.say(f"copy({listed([array, first, *leading, *w.origin(tile.shape)])});")
        w.say(f"store({array}, {listed(w.origin(tile.shape))}, {tile.text});")
    else:
        w.say(f"store({array}, {listed(0 for _ in tile.shape)}, {tile.text});")
    shape = tile.shape if w.chance(0.6) else draw_shape(w, len(tile.shape))
    text = f"load<{listed(shape)}>({array}, {listed(w.origin(shape))})"
    return Tile(text, tile.type, shape, max(tile.bound, INPUT_BOUND))


def through_threads(w: Writer, tile: Tile) -> Tile:
    """Thread code changes each thread's part of a tile, by something that it reads from shared memory."""
    tile = within(cast(tile, "int"), 100)
    array, own = w.shared("int", tile.shape), w.name("x")
    w.say(f"store({array}, {listed(0 for _ in tile.shape)}, {tile.text});")
    rank = f"__threadId % {w.program.group}"
    read = array + subscripts(f"{rank} % {size}" for size in tile.shape)
    shape = (w.program.group,)
    w.say(f"int {own} = from_tile({w.load('int', shape).text}) + {read};")
    if w.chance(0.5):
        return Tile(f"to_tile({own})", "int", shape, 103)
    row, length = w.name("x"), w.dice.choice([1, 3, 4, 8])
    w.say(f"int {row}[{length}]; for (int i = 0; i < {length}; i++) {row}[i] = {own} + i;")
    return Tile(f"to_tile({row})", "int", (*shape, length), 111)


def loop(w: Writer, tile: Tile) -> Tile:
    tile = computable(tile, 16)
    carried = w.define(tile.text, tile.type, tile.shape, tile.bound)
    array, leading = w.input(tile.type, tile.shape)
    origin = w.origin(tile.shape)
    origin[w.dice.randrange(len(origin))] = f"i * {w.dice.choice([1, 4, 16])}"
    square = len(tile.shape) == 2 and tile.shape[0] == tile.shape[1]
    before = f"transpose({carried.text})" if square else carried.text
    after = result(
        f"{before} + load<{listed(tile.shape)}>({listed([array, *leading, *origin])})", tile, tile.shape, 0
    )
    jump = w.dice.choice(["", "", "if (i == id) continue; ", "if (i > id) break; "])
    w.say(
        f"for (int i = 0; i < {w.number(w.dice.randint(0, 4), True)}; i++) {{ {jump}{carried.text} = {after.text}; }}"
    )
    return result(carried.text, tile, tile.shape, tile.bound + 4 * INPUT_BOUND)


def branch(w: Writer, tile: Tile) -> Tile:
    chosen = w.define(tile.text, tile.type, tile.shape, tile.bound)
    other = permute(w, w.load(tile.type, tile.shape[::-1]))
    if other.shape != tile.shape:
        other = source(w, tile.type, tile.shape)
    w.say(f"if ((id + {w.parameter(w.dice.randrange(2), True)}) % 2 == 0) {chosen.text} = {other.text};")
    return replace(chosen, bound=max(tile.bound, other.bound))


OPERATIONS: list[Callable[[Writer, Tile], Tile]] = [
    *(
        combine,
        combine,
        convert,
        mapped,
        fold,
        fold,
        fold,
        scan,
        scan,
        sort,
        permute,
        permute,
        reshape,
        broadcast,
    ),
    *(cat, extract, gather, scatter, through_shared, through_threads, loop, branch),
    *(fold_pairs, order, pick, four_bits, random_numbers, masked),
]

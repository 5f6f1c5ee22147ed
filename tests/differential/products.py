"""Draws steps that multiply matrices: once, in a loop, in a chain, or through a pipeline."""

from dataclasses import dataclass, replace

from program import BYTES, INPUT_BOUND, Shape, Tile, Writer, cast, listed, subscripts, within

FACTORS = [
    "half",
    "half",
    "bfloat16",
    "bfloat16",
    "bfloat16",
    "int8_t",
    "uint8_t",
    "fp8_e4m3",
    "fp8_e5m2",
    "float",
]
FACTORS += ["double", "int"]
PARTNERS = {
    "int8_t": "uint8_t",
    "uint8_t": "int8_t",
    "fp8_e4m3": "fp8_e5m2",
    "half": "float",
    "bfloat16": "half",
}


def sum_type(element: str) -> str:
    return "double" if element == "double" else "int" if "int" in element else "float"


@dataclass(frozen=True)
class Factor:
    """An array that a loop reads in steps along the shared dimension."""

    array: str
    stored: Shape
    transposed: bool
    origin: str

    def use(self, text: str) -> str:
        return f"transpose({text})" if self.transposed else text


def draw_sizes(w: Writer) -> tuple[int, int, int]:
    group = w.program.group
    if group < 32:
        return tuple(w.dice.randint(1, 4 if group == 1 else 12) for _ in range(3))
    if w.chance(0.25):
        return tuple(w.dice.choice([1, 5, 8, 16, 17, 24, 30, 40]) for _ in range(3))
    rows = w.dice.choice([16, 32, 48, 64] + [max(16, group // 32 * 16)] * 5 + [min(group, 128)])
    return rows, w.dice.choice([8, 16, 24, 32, 64, 64, 88, 128]), w.dice.choice([16, 32, 32, 48, 64])


def draw_factor(w: Writer, element: str, shape: Shape, shared_axis: int, steps: int) -> Factor:
    transposed = w.chance(0.35)
    stored, axis = (shape[::-1], 1 - shared_axis) if transposed else (shape, shared_axis)
    array, leading = w.input(
        element, tuple(size * (max(steps, 1) if d == axis else 1) for d, size in enumerate(stored))
    )
    origin = w.origin(stored) if w.chance(0.5) else ["0", "0"]
    if steps:
        origin[axis] = f"i * {stored[axis]} + {w.offset(steps * stored[axis], [0, 0, 0, 0, -1, 16])}"
    return Factor(array, stored, transposed, listed([*leading, *origin]))


def operand(w: Writer, element: str, factor: Factor) -> str:
    loaded = f"load<{listed(factor.stored)}>({factor.array}, {factor.origin})"
    if w.chance(0.7):
        return factor.use(loaded)
    array = w.shared(element, factor.stored)
    w.say(
        w.dice.choice(
            [f"copy({array}, {factor.array}, {factor.origin});", f"store({array}, 0, 0, {loaded});"]
        )
    )
    return factor.use(array)


def accumulator(w: Writer, element: str, shape: Shape) -> Tile:
    text = (
        w.load(sum_type(element), shape).text
        if w.chance(0.3)
        else f"zeros<{sum_type(element)}, {listed(shape)}>()"
    )
    return w.define(text, sum_type(element), shape, INPUT_BOUND)


def verb(w: Writer, element: str) -> str:
    return "mma_tf32" if element == "float" and w.chance(0.5) else "mma"


def product(w: Writer) -> Tile:
    element, (m, n, k), steps = w.dice.choice(FACTORS), draw_sizes(w), w.dice.choice([0, 0, 1, 2, 3, 6])
    other = PARTNERS.get(element, element) if w.chance(0.2) else element
    factors = [draw_factor(w, element, (m, k), 1, steps), draw_factor(w, other, (k, n), 0, steps)]
    total = accumulator(w, element, (m, n))
    if steps:
        w.say(
            f"for (int i = 0; i < {w.number(steps, True) if w.chance(0.95) else w.parameter(0, True)}; i++) {{"
        )
    operands = [operand(w, *pair) for pair in zip((element, other), factors, strict=True)]
    w.say(f"{total.text} = {verb(w, element)}({listed(operands)}, {total.text});")
    if steps:
        w.say(
            w.dice.choice(
                ["}", "}", "}", f"{total.text} = {total.text} - 1; }}", "if (i == id + 1) break; }"]
            )
        )
    return replace(total, bound=(9 * k + 4) * (steps + 1))


def chain(w: Writer, tile: Tile) -> Tile:
    """A tile that is already in registers is one of the operands."""
    if len(tile.shape) != 2 or max(tile.shape) > 200:
        return product(w)
    element, n = w.dice.choice(FACTORS), min(draw_sizes(w)[1], 64)
    held = within(cast(tile, element), 6)
    rows, columns = tile.shape
    if w.chance(0.7):
        operands, shape = (
            [held.text, operand(w, element, draw_factor(w, element, (columns, n), 0, 0))],
            (rows, n),
        )
    else:
        operands, shape = (
            [operand(w, element, draw_factor(w, element, (n, rows), 1, 0)), held.text],
            (n, columns),
        )
    total = accumulator(w, element, shape)
    return replace(
        total, text=f"{verb(w, element)}({listed(operands)}, {total.text})", bound=18 * max(tile.shape) + 3
    )


def attention(w: Writer) -> Tile:
    """Each step's product, less its rows' maxima, feeds a second one."""
    element, (m, n, k), steps = w.dice.choice(["half", "bfloat16"]), draw_sizes(w), w.dice.randint(1, 4)
    query = w.define(w.load(element, (m, k)).text, element, (m, k), INPUT_BOUND)
    keys, values = draw_factor(w, element, (k, n), 1, steps), draw_factor(w, element, (n, k), 0, steps)
    total, scores = accumulator(w, element, (m, k)), w.name("t")
    w.say(f"for (int i = 0; i < {w.number(steps, True)}; i++) {{")
    w.say(f"auto {scores} = mma({query.text}, {operand(w, element, keys)}, zeros<float, {m}, {n}>());")
    weights = f"cast<{element}>(max({scores} - max<1>({scores}), -40.0f))"
    w.say(
        f"{total.text} = mma({weights}, {operand(w, element, values)}, {total.text} + sum<1>({scores})); }}"
    )
    return replace(total, bound=steps * n * (120 + 9 * k) + 3)


@dataclass(frozen=True)
class Ring:
    declaration: str
    produce: str
    consume: str
    steps: str
    depth: int
    shape: Shape
    element: str


def draw_ring(w: Writer, total: str, blocks: int = 1) -> Ring:
    element, (m, n, k), steps = w.dice.choice(FACTORS), draw_sizes(w), w.dice.choice([1, 2, 3, 7])
    a, b = draw_factor(w, element, (m, k), 1, steps), draw_factor(w, element, (k, n), 0, steps)
    stage, pipe, depth = w.name("Stage"), w.name("pipe"), w.dice.randint(1, 3)
    w.say(f"struct {stage} {{ {element} a{subscripts(a.stored)}; {element} b{subscripts(b.stored)}; }};")
    w.step.shared_bytes += depth * ((m + n) * k * BYTES[element] + 32)
    fill_a = f"copy(slot.a, {a.array}, {a.origin});"
    if w.chance(0.2):
        fill_a = f"store(slot.a, 0, 0, load<{listed(a.stored)}>({a.array}, {a.origin}));"
    left = a.use(f"load<{listed(a.stored)}>(slot.a, 0, 0)" if w.chance(0.2) else "slot.a")
    return Ring(
        f"SHARED {f'block:{blocks} ' if blocks > 1 else ''}pipeline<{stage}, {depth}> {pipe};",
        f"produce({pipe}) slot {{ {fill_a} copy(slot.b, {b.array}, {b.origin}); }}",
        f"consume({pipe}) slot {{ {total} = {verb(w, element)}({left}, {b.use('slot.b')}, {total}); }}",
        w.number(steps, True),
        depth,
        (m, n),
        sum_type(element),
    )


def prefetch(w: Writer) -> Tile:
    """One group fills a ring ahead of itself."""
    total = w.name("t")
    ring = draw_ring(w, total)
    ahead = w.dice.randrange(ring.depth)
    w.say(f"auto {total} = zeros<{ring.element}, {listed(ring.shape)}>();")
    w.say(ring.declaration)
    w.say(f"for (int i = 0; i < {ring.steps}; i++) {{ {ring.produce} if (i >= {ahead}) {ring.consume} }}")
    w.say(f"for (int i = 0; i < min({ring.steps}, {ahead}); i++) {ring.consume}")
    return Tile(total, ring.element, ring.shape, 9 * 64 * 7)


def team(w: Writer) -> None:
    """A whole program: in each block of a cluster, one group produces and one or two consume."""
    producer, consumer = w.dice.choice(
        [(32, 32), (32, 96), (64, 64), (128, 128), (128, 128), (128, 256), (8, 24)]
    )
    consumers = 2 if consumer <= 128 and w.chance(0.4) else 1
    cluster = 2 if w.program.arch == "sm_90" and w.chance(0.4) else 1
    threads = producer + consumers * consumer
    w.program = replace(
        w.program, blocks=cluster, threads=threads, level="block:1", group=consumer, scratch=None
    )
    ring = draw_ring(w, "total", cluster)
    w.program = replace(w.program, group=threads, level=f"block:{cluster}")
    w.say(f"invoke(block:1) {{ {ring.declaration}")
    w.say(
        f"at(thread:{producer}) producer; "
        + " ".join(f"at(thread:{consumer}) c{c};" for c in range(consumers))
    )
    loop = f"for (int i = 0; i < {ring.steps}; i++)"
    jobs = f"for (int job = 0; job < {w.number(w.dice.choice([1, 2]), True)}; job++)"
    w.say(f"invoke(producer) {{ {jobs} {loop} {ring.produce} }}")
    for c in range(consumers):
        extents = (cluster, *w.extents_around(ring.shape, ring.element))
        array, view = w.array("", ring.element, extents, list(map(str, extents))), w.name("v")
        w.step.views.append(f"thread:{consumer} auto {view} <> {array};")
        w.say(f"invoke(c{c}) {{ {jobs} {{ auto total = zeros<{ring.element}, {listed(ring.shape)}>();")
        w.say("#pragma pingpong" if w.chance(0.2) else "")
        w.say(f"{loop} {ring.consume}")
        w.say(f"store({view}, id, {listed(w.origin(ring.shape))}, total + job); }} }}")
    w.say("}")

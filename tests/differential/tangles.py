"""Draws control flow over a few tiles and arrays, which products, copies and stores keep overwriting.

Lowering leaves those in flight, so each statement may have to wait for an earlier one.
"""

from dataclasses import replace

from products import FACTORS, accumulator, draw_factor, draw_sizes, sum_type
from program import BYTES, Tile, Writer, cast, listed, subscripts, within

STEPS = 3


class Tangle:
    def __init__(self, w: Writer) -> None:
        self.w = w
        self.element = element = w.dice.choice(FACTORS[:8])
        self.m, self.n, self.k = m, n, k = draw_sizes(w)
        self.factors = [draw_factor(w, element, (m, k), 1, STEPS), draw_factor(w, element, (k, n), 0, STEPS)]
        self.sums = [replace(accumulator(w, element, (m, n)), bound=2**21) for _ in range(2)]
        self.held = [
            w.define(w.load(element, f.stored).text, element, f.stored, 6).text for f in self.factors
        ]
        self.shared = [w.shared(element, f.stored) for f in self.factors]
        for array, tile in zip(self.shared, self.held, strict=True):
            w.say(f"store({array}, 0, 0, {tile});")
        self.own = [w.output(element, f.stored) for f in self.factors]
        self.out = w.output(sum_type(element), (m, n))
        self.pipe = self.declare_ring() if w.chance(0.3) else None

    def declare_ring(self) -> str:
        w, (a, b) = self.w, self.factors
        stage, pipe = w.name("Stage"), w.name("pipe")
        w.say(f"struct {stage} {{ {self.element} a{subscripts(a.stored)}, b{subscripts(b.stored)}; }};")
        w.say(f"SHARED pipeline<{stage}, 2> {pipe};")
        w.step.shared_bytes += 2 * ((self.m + self.n) * self.k * BYTES[self.element] + 32)
        return pipe

    def loaded(self, side: int) -> str:
        factor = self.factors[side]
        place = f"{self.own[side]}, 0, 0" if self.w.chance(0.2) else f"{factor.array}, {factor.origin}"
        return f"load<{listed(factor.stored)}>({place})"

    def operand(self, side: int) -> str:
        if side == 0 and self.k <= self.n and self.w.chance(0.15):
            total = self.w.dice.choice(self.sums)
            part = replace(total, text=f"extract<{self.m}, {self.k}>({total.text}, 0, 0)")
            return cast(within(part, 6), self.element).text
        choices = [self.loaded(side), self.loaded(side), self.held[side], self.shared[side]]
        return self.factors[side].use(self.w.dice.choice(choices))

    def product(self) -> str:
        total, other = self.w.dice.sample(self.sums, 2)
        start = self.w.dice.choice(
            [total.text] * 4 + [other.text, f"zeros<{total.type}, {self.m}, {self.n}>()"]
        )
        if self.pipe is None or self.w.chance(0.5):
            return f"{total.text} = mma({self.operand(0)}, {self.operand(1)}, {start});"
        a, b = self.factors
        copies = f"copy(slot.a, {a.array}, {a.origin}); copy(slot.b, {b.array}, {b.origin});"
        left = a.use("slot.a") if self.w.chance(0.7) else self.operand(0)
        use = f"{total.text} = mma({left}, {b.use('slot.b')}, {start});"
        return f"produce({self.pipe}) slot {{ {copies} }} consume({self.pipe}) slot {{ {use} }};"

    def statement(self) -> str:
        w = self.w
        if w.chance(0.45):
            return self.product()
        x, y = (total.text for total in w.dice.sample(self.sums, 2))
        side = w.dice.randrange(2)
        factor, held, shared = self.factors[side], self.held[side], self.shared[side]
        return w.dice.choice(
            [
                f"{x} = {y};",
                f"{x} = max({x}, {y}) - 1;",
                f"{x} = where({y} > max<1>({y}) - 9, {x}, {y});",
                f"{x} = load<{self.m}, {self.n}>({self.out}, 0, 0);",
                f"store({self.out}, 0, 0, {x});",
                f"store({self.out}, 0, 0, {x});",
                f"{held} = {self.loaded(side)};",
                f"{held} = load<{listed(factor.stored)}>({shared}, 0, 0);",
                f"copy({shared}, {factor.array}, {factor.origin});",
                f"copy({shared}, {self.own[side]}, 0, 0);",
                f"store({shared}, 0, 0, {held});",
                f"store({self.own[side]}, 0, 0, {held});",
                f"if (__threadId % {w.program.group} == {w.program.group - 1}) {shared}[0][0] = {self.element}(2);",
            ]
        )

    def statements(self, depth: int, in_loop: bool) -> None:
        w, indent = self.w, "  " * (depth + 1)
        for _ in range(w.dice.randint(1, 3)):
            kind = w.dice.random()
            condition = f"(i + id + {w.dice.randrange(3)}) % 3 == 0"
            if kind < 0.6 - 0.25 * depth:
                w.say(f"{indent}{self.loop_head()} {{")
                self.statements(depth + 1, True)
                w.say(f"{indent}}}")
            elif kind > 0.85 and depth < 3:
                w.say(f"{indent}if ({condition}) {{")
                self.statements(depth + 1, in_loop)
                w.say(f"{indent}}}")
            elif kind > 0.78 and in_loop:
                w.say(f"{indent}if ({condition}) {w.dice.choice(['break', 'continue'])};")
            else:
                w.say(indent + self.statement())

    def loop_head(self) -> str:
        count = self.w.number(self.w.dice.choice([1, 2, STEPS, STEPS]), True)
        heads = [f"for (int i = 0; i < {count}; i++)"] * 3 + [f"for (int i = {count} - 1; i >= 0; i--)"]
        return self.w.dice.choice(heads)


def tangle(w: Writer) -> Tile:
    drawn = Tangle(w)
    w.say("{ const int i = 0;")
    drawn.statements(0, False)
    w.say("  " + drawn.product())
    w.say("}")
    w.store(drawn.sums[0])
    return drawn.sums[1]

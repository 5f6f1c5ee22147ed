"""A random tile program under construction: its group, its parameters, and steps that can be taken out again."""

import math
import random
import re
from dataclasses import dataclass, field, replace

Shape = tuple[int, ...]

# Every integer up to this size is exact in the type. Floats are kept within it, so no order of summing matters.
EXACT = {"fp8_e5m2": 8, "fp8_e4m3": 16, "bfloat16": 256, "half": 2048, "float": 2**24, "double": 2**40}
BYTES = {
    "bool": 1,
    "int8_t": 1,
    "uint8_t": 1,
    "int16_t": 2,
    "uint16_t": 2,
    "int": 4,
    "unsigned": 4,
    "long": 8,
}
BYTES |= {"uint64_t": 8, "fp8_e5m2": 1, "fp8_e4m3": 1, "bfloat16": 2, "half": 2, "float": 4, "double": 8}
UNSIGNED = ("uint8_t", "uint16_t", "unsigned", "uint64_t")
STORED_ONLY = ("bool", "fp8_e5m2", "fp8_e4m3")
INPUT_BOUND = 3


@dataclass(frozen=True)
class Tile:
    text: str
    type: str
    shape: Shape
    bound: float = math.inf  # On the size of its elements, which are integers.


@dataclass
class Step:
    """Statements of the group, with the parameters and views that only they use."""

    lines: list[str] = field(default_factory=list)
    views: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)
    arguments: dict[str, object] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    shared_bytes: int = 0


@dataclass(frozen=True)
class Program:
    arch: str
    blocks: int
    threads: int
    level: str | None  # With none, the steps stand in the kernel's own scope.
    group: int
    scratch: int | None  # What a tight budget leaves each group beside its own arrays.
    rounds: int  # How often the steps repeat.
    steps: list[Step]

    @property
    def groups(self) -> int:
        return self.blocks * self.threads // self.group

    def arguments(self) -> dict[str, object]:
        return {name: value for step in self.steps for name, value in step.arguments.items()}

    def source(self) -> str:
        clauses = f"block == {self.blocks}, thread == {self.threads}"
        if self.scratch is not None:
            each = self.scratch + sum(step.shared_bytes for step in self.steps)
            clauses += f", SMEM: {each * (self.threads // self.group)}B"
        parameters = ",\n    ".join(text for step in self.steps for text in step.parameters)
        body = [line for step in self.steps for line in step.lines]
        if self.rounds > 1:
            body = [
                f"for (int round = 0; round < {self.rounds}; round++) {{",
                *(f"  {line}" for line in body),
                "}",
            ]
        if self.level:
            body = [f"invoke({self.level}) {{", *(f"  {line}" for line in body), "}"]
        own = (
            f" * {self.threads // self.group} + __threadId / {self.group}"
            if self.group < self.threads
            else ""
        )
        lines = [f"int id = __blockId{own};", *(view for step in self.steps for view in step.views), *body]
        structs = [line + "\n" for line in map(str.strip, lines) if line.startswith("struct")]
        text = "".join(f"  {line}\n" for line in lines if not line.strip().startswith("struct"))
        return f"// flags: --arch {self.arch}\n{''.join(structs)}__global__ void k({parameters})\n    @ {{{clauses}}} {{\n{text}}}\n"

    def without(self, index: int) -> "Program":
        """Also drops the steps that use what a dropped one defines."""
        gone = set(self.steps[index].names)
        kept = self.steps[:index]
        for step in self.steps[index + 1 :]:
            if gone.isdisjoint(re.findall(r"\w+", " ".join(step.lines))):
                kept.append(step)
            else:
                gone |= step.names
        return replace(self, steps=kept)


def listed(items: object) -> str:
    return ", ".join(map(str, items))


def subscripts(items: object) -> str:
    return "".join(f"[{item}]" for item in items)


class Writer:
    """Draws the frame of a program, and the arrays and coordinates of its steps."""

    def __init__(self, seed: int, block_level: str | None) -> None:
        self.dice = dice = random.Random(seed)
        level, group = dice.choice(
            [
                ("thread:1", 1),
                ("thread:8", 8),
                ("thread:48", 48),
                ("warp:1", 32),
                ("warp:1", 32),
                ("warp:3", 96),
            ]
            + [("warpgroup:1", 128), ("warpgroup:2", 256)]
            + [(block_level, size) for size in (32, 40, 64, 96, 128, 128, 160, 256, 256, 384)]
        )
        repeats = (
            1 if level in (None, "block:1") else dice.choice([n for n in (1, 2, 3, 4) if n * group <= 384])
        )
        arch = dice.choice(["sm_80", "sm_89", "sm_90", "sm_90"])
        scratch = dice.choice([None, None, None, 256, 1024, 4096, 16384])
        blocks, rounds = dice.choice([1, 1, 2]), dice.choice([1, 1, 1, 2])
        self.program = Program(arch, blocks, group * repeats, level, group, scratch, rounds, [])
        self.aligned = self.chance(0.6)  # Whether every row starts at a multiple of 16 bytes.
        self.count = 0

    @property
    def step(self) -> Step:
        return self.program.steps[-1]

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def name(self, letter: str) -> str:
        self.count += 1
        self.step.names.add(f"{letter}{self.count}")
        return f"{letter}{self.count}"

    def say(self, line: str) -> None:
        self.step.lines.append(line)

    def parameter(self, value: int, is_operand: bool = False) -> str:
        """An operand is narrow, so that arithmetic on it is proved not to overflow."""
        name = self.name("n")
        self.step.parameters.append(f"{'int16_t' if is_operand else 'int'} {name}")
        self.step.arguments[name] = value
        return name

    def number(self, value: int, is_operand: bool = False) -> str:
        """The compiler may know it, or only a factor of it, or nothing."""
        if self.chance(0.5):
            return str(value)
        if value % 8 == 0 and self.chance(0.6):
            return f"8 * {self.parameter(value // 8, True)}"
        return self.parameter(value, is_operand)

    def offset(self, size: int, choices: list[int]) -> int:
        """Seldom so large that it leaves little of that size."""
        return self.dice.choice([n for n in choices if 2 * abs(n) <= size or self.chance(0.03)])

    def extents_around(self, shape: Shape, element: str) -> Shape:
        extents = [max(1, size + self.offset(size, [0, 0, 0, 1, 8, -1, -5, 3])) for size in shape]
        if self.aligned:
            run = 16 // BYTES[element]
            extents[-1] = -(-extents[-1] // run) * run
        return tuple(extents)

    def coordinate(self, size: int) -> str:
        if self.chance(0.005):
            return self.number(self.dice.choice([2**31 - 2, 1 - 2**31]))
        place = self.offset(size, [0] * 8 + [1, -1, 2, 3, -3, 4, 8, -8, 16, size - 1, -size])
        if size < 8 or self.chance(0.8):
            return self.number(place)
        varying = ["id % 4", "8 * (id % 2)", *(["round", "8 * round"] if self.program.rounds > 1 else [])]
        return f"{self.number(place, True)} + {self.dice.choice(varying)}"

    def origin(self, shape: Shape) -> list[str]:
        return [self.coordinate(size) for size in shape]

    def values(self, element: str, extents: Shape) -> object:
        if extents:
            return [self.values(element, extents[1:]) for _ in range(extents[0])]
        if element == "bool":
            return self.chance(0.5)
        return self.dice.randint(0 if element in UNSIGNED else -INPUT_BOUND, INPUT_BOUND)

    def array(self, qualifier: str, element: str, extents: Shape, texts: list[str]) -> str:
        name = self.name("a")
        strides = ""
        if len(extents) == 2 and self.chance(0.25):
            rows, columns = extents
            pitch = columns + (16 if self.aligned else 3)
            padded = (self.parameter(pitch), 1)
            strides = f" stride({listed(self.dice.choice([padded, padded, (1, rows), (2 * pitch, 2)]))})"
        streaming = "streaming " if self.chance(0.05) else ""
        self.step.parameters.append(f"{streaming}{qualifier}{element} {name}{subscripts(texts)}{strides}")
        self.step.arguments[name] = self.values(element, extents)
        return name

    def input(self, element: str, shape: Shape) -> tuple[str, list[str]]:
        """An array of about that shape, and the indices that come before an origin in it."""
        extents = self.extents_around(shape, element)
        if self.chance(0.15):
            margins = [self.dice.choice([0, 1, 2]) for _ in shape[1:]] + [self.dice.choice([1, 4, 16])]
            whole = (*(size + 2 for size in extents[:-1]), extents[-1] + 16)
            source, window = self.array("const ", element, whole, list(map(str, whole))), self.name("w")
            level = self.program.level or "block:1"
            self.step.views.append(
                f"{level} const {element} {window}{subscripts(extents)} <> {source}{subscripts(margins)};"
            )
            return window, []
        leading = [self.dice.choice(["id % 2", "1", "1 - id"])] if self.chance(0.15) else []
        extents = (2,) * len(leading) + extents
        return self.array("const ", element, extents, [self.number(size) for size in extents]), leading

    def output(self, element: str, shape: Shape) -> str:
        """The arguments of a store that come before its origin. Each group has elements of its own."""
        extents = self.extents_around(shape, element)
        texts = [self.number(size) for size in extents]
        groups, level = self.program.groups, self.program.level
        leading = [] if groups == 1 and self.chance(0.7) else [groups]
        name = self.array("", element, (*leading, *extents), [*map(str, leading), *texts])
        index = ", id" if leading else ""
        if level is None:
            return name + index
        view = self.name("v")
        if leading and self.chance(0.5):
            self.step.views.append(f"{level} {element} {view}{subscripts(texts)} <> {name}[id];")
            return view
        self.step.views.append(f"{level} auto {view} <> {name};")
        return view + index

    def shared(self, element: str, shape: Shape) -> str:
        name = self.name("s")
        self.say(f"SHARED {element} {name}{subscripts(shape)};")
        self.step.shared_bytes += math.prod(shape) * BYTES[element]
        return name

    def define(self, text: str, element: str, shape: Shape, bound: float) -> Tile:
        name = self.name("t")
        self.say(f"auto {name} = {text};")
        return Tile(name, element, shape, bound)

    def load(self, element: str, shape: Shape) -> Tile:
        array, leading = self.input(element, shape)
        fill = [f"{element}(1)"] if self.chance(0.3) else []
        text = f"load<{listed(shape)}>({listed([array, *leading, *self.origin(shape), *fill])})"
        return Tile(text, element, shape, INPUT_BOUND)

    def store(self, tile: Tile) -> None:
        element = "float" if tile.type in EXACT and self.chance(0.2) else tile.type
        verb = "store"
        if element in ("int", "float") and self.chance(0.2):
            verb = "atomic_add" if tile.bound < 2**22 and self.chance(0.6) else "atomic_store"
        if verb == "atomic_store" and self.program.rounds > 1:
            verb = "store"  # Nothing orders one round's atomics before the next one's.
        self.say(
            f"{verb}({self.output(element, tile.shape)}, {listed(self.origin(tile.shape))}, {tile.text});"
        )


def within(tile: Tile, bound: float) -> Tile:
    """The tile, or one of the same type that depends on all its elements and is no larger than the bound."""
    if tile.bound <= bound:
        return tile
    modulus = min(int(bound), 6) + 1
    whole = "unsigned" if tile.type in UNSIGNED else "int"
    return Tile(
        f"cast<{tile.type}>(cast<{whole}>({tile.text}) % {modulus})", tile.type, tile.shape, modulus - 1
    )


def cast(tile: Tile, element: str) -> Tile:
    if element == tile.type:
        return tile
    tile = within(tile, EXACT.get(element, math.inf))
    keeps_value = element in EXACT or (element not in UNSIGNED and tile.bound < 128)
    return Tile(f"cast<{element}>({tile.text})", element, tile.shape, tile.bound if keeps_value else math.inf)

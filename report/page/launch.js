// The grid, one block's warps, and what its threads touch at the access that the reader points at.
function wasteOf(access) {
  return access.memory === "global"
    ? access.sectors / access.least_sectors || 1
    : access.passes / (access.passes - access.bank_conflicts);
}

const toneOf = (access) => (wasteOf(access) < 1.5 ? "good" : wasteOf(access) < 4 ? "poor" : "bad");

function costOf(access) {
  const isIdeal = wasteOf(access) < 1.005;
  if (access.memory === "shared")
    return isIdeal ? "no bank conflict" : `${rounded(wasteOf(access))}-way bank conflict`;
  return (
    counted(access.sectors, "sector") +
    (isIdeal ? ", the least possible" : `, where ${rounded(access.least_sectors)} would do`)
  );
}

// A row of lanes for each warp. `attributesOf` gives a thread's look.
function drawWarps(threads, attributesOf, first = 0, count = Math.ceil(threads / WARP)) {
  const [left, pitch] = [46, 13];
  const down = count > 12 ? 6 : pitch;
  const shapes = range(count).map((row) => [
    (down === pitch || row % 4 === 0) && caption(left - 5, row * down + 10, `warp ${first + row}`, "end"),
    range(Math.min(WARP, threads - (first + row) * WARP)).map((lane) =>
      box(
        left + lane * pitch,
        row * down + 1,
        pitch - 1,
        down - 1,
        attributesOf((first + row) * WARP + lane),
      ),
    ),
  ]);
  const picture = canvas(left + WARP * pitch + 1, count * down + 2, shapes);
  return {
    picture,
    placeOf: (thread) => [left + (thread % WARP) * pitch, (Math.floor(thread / WARP) - first) * down + 1],
    down,
  };
}

class LaunchView {
  constructor(kernel) {
    this.kernel = kernel;
    this.element = html("section", { class: "card", id: "launch" });
    this.blocks = [
      ...new Set(kernel.accesses.flatMap(({ snapshots }) => snapshots.map(({ block }) => block))),
    ].sort((a, b) => a - b);
    this.state = { access: undefined, block: this.blocks[0] ?? 0, step: 0 };
  }

  show(change) {
    const { access, step } = Object.assign(this.state, change);
    const inBlock = (block) => access?.snapshots.filter((snapshot) => snapshot.block === block) ?? [];
    if (change.access && inBlock(this.state.block).length === 0)
      this.state.block = access.snapshots[0]?.block ?? this.state.block;
    const snapshots = inBlock(this.state.block);
    this.snapshot = snapshots[Math.min(step, snapshots.length - 1)];
    this.elements = this.snapshot ? elementsOf(access, this.snapshot) : [];
    this.readout = html("div", { id: "readout", class: "faint" }, "Point at a thread or an element.");
    this.detail = html("div", { id: "detail" });
    this.element.replaceChildren();
    fill(this.element, {}, [
      html("h2", {}, "Who touches what"),
      html(
        "p",
        { class: "faint" },
        "A launch is a grid of blocks. A block's threads run in warps of 32, which make each access together. Point at an underlined access in the source.",
      ),
      html("div", { class: "pair" }, this.drawGrid(), this.drawBlock()),
      access && this.drawAccess(access, snapshots),
    ]);
    const active = this.snapshot?.offsets.findIndex((offset) => offset >= 0) ?? 0;
    this.chooseWarp(Math.floor(active / WARP));
    this.unfocus();
  }

  // A large grid is drawn with one cell for many blocks.
  drawGrid() {
    const [x, y, z] = this.kernel.grid;
    const blocks = x * y * z;
    const columns = Math.min(x, 16);
    const rows = Math.min(y * z > 1 ? y * z : Math.ceil(x / columns), 8);
    const cellOf = (block) =>
      y * z > 1
        ? Math.floor((Math.floor(block / x) * rows) / (y * z)) * columns +
          Math.floor(((block % x) * columns) / x)
        : Math.floor(block * Math.min((columns * rows) / x, 1));
    const cells = range(Math.min(blocks, columns * rows)).map((cell) => {
      const block = [this.state.block, ...this.blocks].find((candidate) => cellOf(candidate) === cell);
      const look =
        block === undefined
          ? { class: "empty" }
          : {
              class: `block-cell ${block === this.state.block ? "chosen" : "pictured"}`,
              onclick: () => this.show({ block }),
            };
      return box(
        (cell % columns) * 12,
        Math.floor(cell / columns) * 12,
        11,
        11,
        look,
        block !== undefined && svg("title", {}, `block ${block}`),
      );
    });
    const shape = this.kernel.grid
      .slice(0, z > 1 ? 3 : y > 1 ? 2 : 1)
      .map(rounded)
      .join(" × ");
    const choices = this.blocks.map((block) =>
      chip(rounded(block), block === this.state.block, () => this.show({ block })),
    );
    return html(
      "div",
      { id: "grid" },
      html("h3", {}, `Grid: ${shape} block${blocks === 1 ? "" : "s"}`),
      canvas(192, rows * 12 + 4, cells),
      html("div", { class: "chips" }, choices),
    );
  }

  drawBlock() {
    const isActive = (thread) => !this.state.access || this.snapshot?.offsets[thread] >= 0;
    this.warps = drawWarps(this.kernel.threads, (thread) => ({
      ...(isActive(thread) ? { class: "thread", fill: colourOf(thread) } : { class: "thread empty" }),
      onmouseenter: () => this.pointAtThread(thread),
    }));
    this.threadShapes = [...this.warps.picture.querySelectorAll(".thread")];
    this.outline = box(45.5, 0, WARP * 13, this.warps.down, { class: "chosen-warp" });
    fill(this.warps.picture, { onmouseleave: () => this.unfocus() }, [this.outline]);
    return html(
      "div",
      { id: "block" },
      html("h3", {}, `Block ${rounded(this.state.block)}: ${counted(this.kernel.threads, "thread")}`),
      this.warps.picture,
    );
  }

  drawAccess(access, snapshots) {
    const siblings = this.kernel.accesses.filter((other) => String(other.span) === String(access.span));
    const who = access.engine === "TMA" ? "TMA moves" : `each thread ${access.action}s`;
    const shape = access.geometry.extents.map((extent) => `[${extent}]`).join("");
    const steps = snapshots.map((snapshot, step) =>
      chip(step + 1, snapshot === this.snapshot, () => this.show({ step })),
    );
    const picture =
      this.snapshot && drawElements(access, this.elements, (element) => this.pointAtElement(element));
    picture?.addEventListener("mouseleave", () => this.unfocus());
    return [
      html(
        "p",
        { id: "verdict" },
        html("b", {}, html("code", {}, access.text)),
        `: ${who} ${counted(access.width, "byte")} of ${access.memory} memory. `,
        html("b", { class: toneOf(access) }, `On average ${costOf(access)}.`),
        access.follows && prose(` Where it goes depends on \`${access.follows}\`.`),
      ),
      html(
        "div",
        { class: "chips" },
        siblings.length > 1 &&
          siblings.map((other) =>
            chip(`${other.action} ${other.array}`, other === access, () => this.show({ access: other })),
          ),
        html("code", {}, access.array + shape),
        steps.length > 1 && [html("span", { class: "faint" }, "· its first executions:"), steps],
      ),
      html(
        "div",
        { class: "scroll", id: "elements" },
        picture ?? html("p", { class: "faint" }, "This block does not make the access."),
      ),
      this.readout,
      this.detail,
    ];
  }

  chooseWarp(warp) {
    this.outline.setAttribute("y", this.warps.placeOf(warp * WARP)[1] - 0.5);
    const takesPart =
      this.snapshot?.box.length === 0 &&
      this.snapshot.offsets.slice(warp * WARP, (warp + 1) * WARP).some((offset) => offset >= 0);
    if (!takesPart) return;
    this.detail.replaceChildren(
      ...(this.state.access.memory === "global" ? drawSectors : drawBanks)(this.snapshot, warp),
    );
  }

  nameOf({ coordinates }) {
    return this.state.access.array + coordinates.map((coordinate) => `[${coordinate}]`).join("");
  }

  pointAtThread(thread) {
    const own = this.elements.filter(({ threads }) => threads.includes(thread));
    const what =
      own.length === 0
        ? "takes no part"
        : `${this.state.access.action}s ${this.nameOf(own[0])}${own.length > 1 ? ` to ${this.nameOf(own.at(-1))}` : ""}`;
    this.focus(
      [thread],
      own,
      `Thread ${thread} (warp ${Math.floor(thread / WARP)}, lane ${thread % WARP}) ${what}`,
    );
  }

  pointAtElement(element) {
    const { threads } = element;
    const who =
      threads.length === 1
        ? `thread ${threads[0]}`
        : `${threads.length} threads: ${threads.slice(0, 6).join(", ")}${threads.length > 6 ? ", …" : ""}`;
    this.focus(threads, [element], `${this.nameOf(element)}: ${who}`);
  }

  focus(threads, elements, words) {
    for (const shape of this.element.querySelectorAll(".hit")) shape.classList.remove("hit");
    for (const shape of [
      ...threads.map((thread) => this.threadShapes[thread]),
      ...elements.map(({ shape }) => shape),
    ])
      shape.classList.add("hit");
    this.element.classList.add("focused");
    this.readout.textContent = words;
    this.chooseWarp(Math.floor(threads[0] / WARP));
  }

  unfocus() {
    this.element.classList.remove("focused");
  }
}

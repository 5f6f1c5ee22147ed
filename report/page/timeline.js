// The timeline: a row for each warp of the first block, and under them a row for each slot of each pipeline.
const BAR_NAMES = {
  read: "read",
  write: "write",
  update: "atomic",
  copy: "copy",
  compute: "mma, shuffle or reduction",
  barrier: "barrier",
  group: "a group's scope",
  produce: "slot being filled",
  full: "slot full",
  consume: "slot being read",
};

// The runs of neighbouring warps in a mask, as [first, count].
function runsOf(mask) {
  const runs = [];
  for (const warp of range(WARP).filter((bit) => (mask >>> bit) & 1)) {
    const last = runs.at(-1);
    if (last && last[0] + last[1] === warp) last[1]++;
    else runs.push([warp, 1]);
  }
  return runs;
}

function describeBar(bar) {
  if (bar.kind === "barrier")
    return bar.label
      ? `${bar.label}, line ${bar.line}`
      : `a barrier that the compiler inserted, at line ${bar.line}`;
  const turn = bar.pipeline >= 0 ? `, turn ${bar.turn}` : "";
  return `${bar.kind} ${bar.label}${turn}, line ${bar.line}`.replaceAll("`", "");
}

// A slot is full from the end of its filling to the end of its last reading.
function slotBarsOf(bars, pipeline) {
  const own = bars.filter((bar) => bar.pipeline === pipeline);
  const full = own
    .filter(({ kind }) => kind === "produce")
    .flatMap((filling) => {
      const readings = own.filter(({ kind, turn }) => kind === "consume" && turn === filling.turn);
      return readings.map(({ end }) => ({ ...filling, kind: "full", start: filling.end, end }));
    });
  return [...full, ...own];
}

function drawTimeline(kernel, source) {
  const { bars, pipelines, length, cut } = kernel.timeline;
  if (bars.length === 0) return null;
  const warps = Math.ceil(kernel.threads / WARP);
  const [left, down, slotDown] = [78, Math.max(Math.min(Math.floor(200 / warps), 22), 7), 16];
  const unit = Math.min((PICTURE_WIDTH - left - 2) / length, 80);
  const kinds = new Set();
  const draw = (bar, y, height, { style = "", text = "", inset = 1 } = {}) => {
    const width = (bar.end - bar.start) * unit;
    const margin = bar.kind === "barrier" ? Math.max(width / 2 - 1.5, 0) : inset / 2;
    kinds.add(bar.kind);
    const look = { ...source.link(bar), class: `bar ${bar.kind} ${style}`, rx: 2 };
    const fits = text.length * 5.6 < width - 2 && height > 10;
    return [
      box(
        left + bar.start * unit + margin,
        y + inset,
        width - 2 * margin,
        height - 2 * inset,
        look,
        svg("title", {}, describeBar(bar)),
      ),
      fits && caption(left + bar.start * unit + width / 2, y + height / 2 + 3, text, "middle", "on-colour"),
    ];
  };
  const inWarps = (bar) => {
    const surrounds = bar.kind === "group" || bar.pipeline >= 0;
    const options = surrounds
      ? { style: bar.kind === "group" ? "" : "holds", inset: 0.5 }
      : { text: bar.kind === "barrier" ? "" : bar.label, inset: 2 };
    return runsOf(bar.warps).map(([first, count]) => draw(bar, first * down, count * down, options));
  };
  const lane = (y, height, name) => [
    box(left, y + 1, length * unit, height - 2, { class: "empty" }),
    name && caption(left - 5, y + height / 2 + 3, name, "end"),
  ];
  const shapes = [
    range(warps).map((warp) => lane(warp * down, down, (down > 10 || warp % 4 === 0) && `warp ${warp}`)),
    bars.map(inWarps),
  ];
  const named = bars.filter(
    ({ kind, label, start, end }) => kind === "group" && label.length * 5.6 < (end - start) * unit,
  );
  const groupName = (bar, [first, count]) =>
    count * down > 30 &&
    caption(
      left + bar.start * unit + 5,
      first * down + 13,
      bar.label.replaceAll("`", ""),
      "start",
      "group-name",
    );
  const isOutermost = (bar, i) =>
    !named.slice(0, i).some((other) => other.warps & bar.warps && other.end > bar.start);
  shapes.push(named.filter(isOutermost).map((bar) => groupName(bar, runsOf(bar.warps)[0])));
  let top = warps * down;
  pipelines.forEach(({ name, depth }, pipeline) => {
    top += 10;
    shapes.push(
      range(depth).map((slot) => lane(top + slot * slotDown, slotDown, `${name.slice(0, 8)} slot ${slot}`)),
    );
    for (const bar of slotBarsOf(bars, pipeline)) {
      shapes.push(
        draw(bar, top + (bar.turn % depth) * slotDown, slotDown, {
          style: "slot",
          text: bar.kind === "full" ? "" : String(bar.turn),
        }),
      );
    }
    top += depth * slotDown;
  });
  const legend = Object.entries(BAR_NAMES)
    .filter(([kind]) => kinds.has(kind))
    .map(([kind, name]) =>
      html("span", {}, canvas(11, 11, box(0.5, 0.5, 10, 10, { class: `key bar ${kind}`, rx: 2 })), name),
    );
  const hint = `The steps of block 0, from left to right, in order and not to scale. A warp waits where its row is empty. Loops show their first trips${cut ? ", and the rest is cut off" : ""}.`;
  return card(
    "timeline",
    "Timeline",
    hint,
    canvas(PICTURE_WIDTH, top + 2, shapes),
    html("div", { class: "legend" }, legend),
  );
}

// Errors and warnings, with a picture of the threads in an error's example.
const FAULT_TONES = ["bad", "accent"];
const CODES_WITH_THREADS = ["race", "bounds", "overflow", "divergence", "level"];

// A block's warps around the given threads, which are marked.
function drawCulprits(touches, threads, y) {
  const warps = touches.map(({ thread }) => Math.floor(thread / WARP));
  const total = Math.ceil(threads / WARP);
  const first = total > 8 ? Math.max(Math.min(...warps) - 1, 0) : 0;
  const count = total > 8 ? Math.min(Math.max(...warps) + 2, total) - first : total;
  const { picture, placeOf, down } = drawWarps(
    threads,
    (thread) => {
      const touch = touches.find((candidate) => candidate.thread === thread);
      return touch ? { class: "culprit", style: `fill: var(--${touch.tone})` } : { class: "empty" };
    },
    first,
    count,
  );
  const centreOf = ({ thread }) => [placeOf(thread)[0] + 6, y + 18 + placeOf(thread)[1] + down / 2];
  return {
    shapes: [
      caption(46, y + 12, `block ${touches[0].block}`, "start", "strong"),
      svg("g", { transform: `translate(0 ${y + 18})` }, [...picture.children]),
    ],
    height: count * down + 28,
    centres: touches.map((touch) => [touch, centreOf(touch)]),
  };
}

// The element between its neighbours, with an arrow from each thread.
function drawMeeting(centres, y) {
  const [{ array, coordinates }] = centres[0];
  const last = BigInt(coordinates.at(-1) ?? 0);
  const x = 560;
  const cells = range(5).map((i) => {
    const index = last + BigInt(i - 2);
    if (index < 0 || (coordinates.length === 0 && i !== 2)) return null;
    const look =
      i === 2 ? { class: "meeting", style: "fill: var(--lit); stroke: var(--ink)" } : { class: "empty" };
    return [
      box(x, y + (i - 2.5) * 22, 84, 20, look),
      caption(x + 42, y + (i - 2) * 22 + 3, index, "middle", i === 2 ? "strong" : ""),
    ];
  });
  const arrows = centres.map(([{ tone }, [fromX, fromY]], i) => {
    const end = y - 1 + (i === 0 ? -5 : 5);
    return svg(
      "g",
      { style: `stroke: var(--${tone}); fill: var(--${tone})` },
      svg("path", {
        d: `M${fromX} ${fromY}C${fromX + 60} ${fromY + (i === 0 ? -22 : 22)} 480 ${end} ${x - 8} ${end}`,
        fill: "none",
        "stroke-width": 2,
      }),
      svg("path", { d: `M${x - 1} ${end}l-9 -4v8z` }),
    );
  });
  const name = array + coordinates.map((coordinate) => `[${coordinate}]`).join("");
  return [cells, arrows, caption(PICTURE_WIDTH - 8, y - 62, name, "end", "strong meeting-name")];
}

function touchesOf({ example, code }) {
  if (!example || !CODES_WITH_THREADS.includes(code)) return [];
  return example.touches.map((touch, i) => ({ ...touch, tone: FAULT_TONES[i] }));
}

function drawExample(diagnostic, source) {
  const touches = touchesOf(diagnostic);
  if (touches.length === 0) return null;
  const blocks = [...new Set(touches.map(({ block }) => block))].sort((a, b) => a - b);
  let height = 0;
  const parts = blocks.map((block) => {
    const part = drawCulprits(
      touches.filter((touch) => touch.block === block),
      diagnostic.example.threads,
      height,
    );
    height += part.height;
    return part;
  });
  const meets = touches[0].array !== "";
  if (meets) height = Math.max(height, 150);
  const roles = touches.map((touch) => {
    const deed = meets && [
      ` ${touch.writes ? "writes" : "reads"} it with `,
      html("code", {}, touch.text),
      `, line ${touch.line}`,
    ];
    return html(
      "div",
      source.link(touch),
      html("b", { style: `color: var(--${touch.tone})` }, `Thread ${touch.thread} of block ${touch.block}`),
      deed,
    );
  });
  const meeting =
    meets &&
    drawMeeting(
      parts.flatMap(({ centres }) => centres),
      Math.max(height / 2, 84),
    );
  return html(
    "div",
    { class: "example" },
    canvas(
      PICTURE_WIDTH,
      height,
      parts.map(({ shapes }) => shapes),
      meeting,
    ),
    roles,
  );
}

function drawDiagnostic(diagnostic, source) {
  const { severity, code, message, label, notes, remarks, line } = diagnostic;
  const tone = severity === "error" ? "bad" : "poor";
  return html(
    "section",
    { class: "card diagnostic", style: `--tone: var(--${tone})` },
    html(
      "h2",
      source.link(diagnostic, ...notes),
      html("span", { class: tone }, `${severity}[${code}] `),
      prose(message),
    ),
    drawExample(diagnostic, source),
    html(
      "ul",
      {},
      html("li", {}, html("span", source.link(diagnostic), `line ${line}`, label && [": ", prose(label)])),
      notes.map((note) =>
        html("li", {}, html("span", source.link(note), `line ${note.line}: `, prose(note.message))),
      ),
      remarks.map((remark) => html("li", {}, prose(remark))),
    ),
  );
}

function marksOf(diagnostic, choose) {
  const touches = touchesOf(diagnostic).filter(({ array }) => array !== "");
  const places = touches.length > 0 ? touches : [{ ...diagnostic, tone: "bad" }];
  return places.filter(({ span }) => span).map(({ span, tone }) => ({ span, tone, choose }));
}

// Pictures of one execution of an access: the array's elements, and one warp's sectors or banks.
const PICTURE_WIDTH = 660;
const SECTOR = 32;
const BANKS = 32;

function coordinatesOf({ extents, strides }, offset) {
  const coordinates = extents.map(() => 0);
  for (const d of range(extents.length).sort((a, b) => strides[b] - strides[a])) {
    if (strides[d] === 0 || extents[d] === 1) continue;
    coordinates[d] = Math.floor(offset / strides[d]);
    offset -= coordinates[d] * strides[d];
  }
  return coordinates;
}

// Each element that is touched, with its threads.
function elementsOf({ geometry }, snapshot) {
  const elements = new Map();
  snapshot.offsets.forEach((start, thread) => {
    if (start < 0) return;
    let offsets = range(Math.ceil(snapshot.bytes / geometry.element)).map(
      (i) => start + i * geometry.element,
    );
    snapshot.box.forEach((size, d) => {
      offsets = offsets.flatMap((offset) => range(size).map((i) => offset + i * geometry.strides[d]));
    });
    for (const offset of offsets) {
      if (!elements.has(offset))
        elements.set(offset, { coordinates: coordinatesOf(geometry, offset), threads: [] });
      elements.get(offset).threads.push(thread);
    }
  });
  return [...elements.values()];
}

// Gives each element a row and a column, and gives the extents of the picture. An array's row is folded into rows
// of 32 if it is the only one, or too much of it is touched to fit across.
function arrange({ extents }, elements) {
  const last = extents.at(-1) ?? 1;
  const isFolded =
    extents.length < 2 || new Set(elements.map(({ coordinates }) => coordinates.at(-1))).size > 130;
  const outer = isFolded ? [...extents.slice(0, -1), Math.ceil(last / WARP)] : extents.slice(0, -1);
  for (const element of elements) {
    const along = element.coordinates.at(-1) ?? 0;
    const place = [...element.coordinates.slice(0, -1), Math.floor(along / WARP)];
    element.row = outer.reduce((row, extent, d) => row * extent + place[d], 0);
    element.column = isFolded ? along % WARP : along;
  }
  return { isFolded, outer, width: isFolded ? Math.min(last, WARP) : last };
}

// The rows or columns to draw. A null stands for a stretch that is left out.
function axisOf(used, extent, most) {
  if (extent <= most) return range(extent);
  const sorted = [...new Set(used)].sort((a, b) => a - b);
  const shown = [];
  sorted.forEach((index, i) => {
    const gap = index - (i === 0 ? -1 : sorted[i - 1]) - 1;
    const isShort = gap < 3 || (i > 0 && sorted.at(-1) - sorted[0] < 2 * most);
    shown.push(...(isShort ? range(gap).map((k) => index - gap + k) : [null]), index);
  });
  return sorted.at(-1) < extent - 1 ? [...shown, null] : shown;
}

function rowName({ isFolded, outer }, row) {
  const coordinates = [];
  for (const extent of outer.toReversed()) {
    coordinates.unshift((row % extent) * (isFolded && coordinates.length === 0 ? WARP : 1));
    row = Math.floor(row / extent);
  }
  return `[${coordinates.join("][")}]`;
}

// Labels as many of an axis's places as have room.
function labelsOf(axis, size, room, draw) {
  let free = 0;
  return axis.map((index, i) => {
    if (index === null || i * size < free) return null;
    free = i * size + room;
    return draw(index, i * size);
  });
}

function drawElements(access, elements, onpoint) {
  const layout = arrange(access.geometry, elements);
  const rows = axisOf(
    elements.map(({ row }) => row),
    layout.outer.reduce((a, b) => a * b),
    34,
  );
  const columns = axisOf(
    elements.map(({ column }) => column),
    layout.width,
    66,
  );
  const [left, top] = [
    12 +
      6 *
        rowName(
          layout,
          rows.findLast((row) => row !== null),
        ).length,
    14,
  ];
  const across = Math.max(Math.min(Math.floor((PICTURE_WIDTH - left) / columns.length), 18), 2);
  const down = Math.max(Math.min(Math.floor(300 / rows.length), 18), 2);
  const gap = Math.min(across, down) > 5 ? 1 : 0;
  const places = (axis, start, size) => new Map(axis.map((index, i) => [index, start + i * size]));
  const [xs, ys] = [places(columns, left, across), places(rows, top, down)];
  const [right, bottom] = [left + columns.length * across, top + rows.length * down];
  const rule = (d, width) => svg("path", { class: "rule", d, "stroke-width": width });
  for (const element of elements) {
    element.shape = box(xs.get(element.column), ys.get(element.row), across - gap, down - gap, {
      class: "element",
      fill: colourOf(element.threads[0]),
      onmouseenter: () => onpoint(element),
    });
  }
  return canvas(
    right + 24,
    bottom + 4,
    box(left, top, right - left, bottom - top, { class: "empty" }),
    columns.map((column, i) =>
      rule(
        `M${left + i * across + (column === null ? across / 2 : -0.5)} ${top}V${bottom}`,
        column === null ? across / 2 : gap,
      ),
    ),
    rows.map((row, i) =>
      rule(
        `M${left} ${top + i * down + (row === null ? down / 2 : -0.5)}H${right}`,
        row === null ? down / 2 : gap,
      ),
    ),
    labelsOf(columns, across, Math.max(4 * across, 44), (column, x) =>
      caption(left + x, 10, layout.isFolded ? `+${column}` : `[${column}]`),
    ),
    labelsOf(rows, down, 14, (row, y) =>
      caption(left - 4, top + y + down / 2 + 3, rowName(layout, row), "end"),
    ),
    elements.map(({ shape }) => shape),
  );
}

// For each unit of memory that the warp touches, the threads and where in it they start.
function unitsOf(snapshot, warp, unit) {
  const units = new Map();
  for (const thread of range(WARP).map((lane) => warp * WARP + lane)) {
    if (!(snapshot.offsets[thread] >= 0)) continue;
    const start = snapshot.offsets[thread] + snapshot.skew;
    for (let address = start; address < start + snapshot.bytes; address += unit) {
      const index = Math.floor(address / unit);
      units.set(index, [...(units.get(index) ?? []), { thread, offset: address % unit }]);
    }
  }
  return [...units].sort(([a], [b]) => a - b);
}

function drawSectors(snapshot, warp) {
  const sectors = unitsOf(snapshot, warp, SECTOR);
  const used =
    new Set(sectors.flatMap(([index, parts]) => parts.map(({ offset }) => index * SECTOR + offset))).size *
    snapshot.bytes;
  const perRow = sectors.length > 8 ? 16 : 8;
  const pitch = PICTURE_WIDTH / perRow;
  const scale = (pitch - 5) / SECTOR;
  const shapes = sectors.map(([, parts], i) => {
    const [x, y] = [(i % perRow) * pitch, Math.floor(i / perRow) * 20];
    const part = ({ thread, offset }) =>
      box(x + offset * scale, y, snapshot.bytes * scale - 0.5, 16, { fill: colourOf(thread) });
    return [box(x, y, pitch - 5, 16, { class: "empty sector" }), parts.map(part)];
  });
  const words = `Memory moves in sectors of 32 bytes. Here warp ${warp} moves ${counted(sectors.length, "sector")} for ${used} bytes.`;
  return [
    html("p", { class: "faint" }, words),
    canvas(PICTURE_WIDTH, Math.ceil(sectors.length / perRow) * 20, shapes),
  ];
}

function drawBanks(snapshot, warp) {
  const banks = range(BANKS).map(() => []);
  for (const [word, [{ thread }]] of unitsOf(snapshot, warp, 4)) banks[word % BANKS].push(thread);
  const deepest = Math.max(...banks.map((bank) => bank.length));
  const pitch = PICTURE_WIDTH / BANKS;
  const size = Math.min(14, 96 / deepest);
  const floor = deepest * size;
  const shapes = banks.map((threads, bank) => [
    box(bank * pitch, 0, pitch - 2, floor, { class: "empty" }),
    threads.map((thread, i) =>
      box(bank * pitch, floor - (i + 1) * size, pitch - 2, size - 0.6, {
        class: "word",
        fill: colourOf(thread),
      }),
    ),
    caption(bank * pitch + pitch / 2 - 1, floor + 11, bank, "middle"),
  ]);
  const words = `Shared memory has 32 banks, and each serves one 4-byte word at a time. Here warp ${warp} asks the busiest for ${counted(deepest, "word")}.`;
  return [html("p", { class: "faint" }, words), canvas(PICTURE_WIDTH, floor + 14, shapes)];
}

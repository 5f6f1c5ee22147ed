// Makes elements. Strings only ever become text nodes, so nothing from the source can turn into markup.
const WARP = 32;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const canvas = (width, height, ...children) =>
  svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` }, children);
const box = (x, y, width, height, attributes, ...children) =>
  svg("rect", { x, y, width, height, ...attributes }, children);
const caption = (x, y, text, anchor = "start", style = "") =>
  svg("text", { x, y, "text-anchor": anchor, class: style }, String(text));

// The compiler puts names in backticks.
const prose = (text) => text.split("`").map((part, i) => (i % 2 ? html("code", {}, part) : part));
const card = (id, title, hint, ...children) =>
  html(
    "section",
    { class: "card", id },
    html("h2", {}, title),
    hint && html("p", { class: "faint" }, prose(hint)),
    children,
  );
const chip = (label, isOn, onclick) => html("button", { "aria-pressed": isOn, onclick }, label);

const range = (count) => Array.from({ length: count }, (_, i) => i);
const rounded = (number) =>
  (number < 1000 ? Number(number.toPrecision(3)) : Math.round(number)).toLocaleString("en");
const counted = (count, noun) =>
  `${rounded(count)} ${noun}${rounded(count) === "1" ? "" : noun.endsWith("s") ? "es" : "s"}`;

function scaled(number, units) {
  const power = Math.min(Math.max(Math.floor(Math.log10(number || 1) / 3), 0), units.length - 1);
  return `${rounded(number / 1000 ** power)} ${units[power]}`;
}
const bytes = (number) => scaled(number, ["B", "kB", "MB", "GB", "TB"]);
const duration = (microseconds) => scaled(microseconds, ["µs", "ms", "s"]);

// A warp has a hue, and its lanes go from light to dark.
const colourOf = (thread) =>
  `oklch(${0.84 - (0.36 * (thread % WARP)) / WARP} 0.14 ${(255 + Math.floor(thread / WARP) * 137.5) % 360})`;

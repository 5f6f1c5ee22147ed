// The source, cut into pieces wherever a place in the report begins or ends.
const TOKENS =
  /(\/\/.*|\/\*[^]*?\*\/)|\b(?:__global__|__device__|__host__|SHARED|at|invoke|produce|consume|for|while|if|else|return|requires|template|import|struct|const|constexpr)\b/g;

function spansIn(value, found = []) {
  if (value?.span) found.push(value.span);
  for (const [key, inner] of Object.entries(value ?? {})) {
    if (typeof inner === "object" && key !== "snapshots") spansIn(inner, found);
  }
  return found;
}

// Spans count bytes of UTF-8, and strings do not.
function indicesOfBytes(text) {
  const encoder = new TextEncoder();
  const indices = [];
  let index = 0;
  for (const character of text) {
    for (let i = encoder.encode(character).length; i > 0; i--) indices.push(index);
    index += character.length;
  }
  indices.push(index);
  return indices;
}

class SourceView {
  // A mark is { span, tone, choose }. The barriers are those that were inserted.
  constructor(sources, spans, marks, barriers) {
    this.pieces = [];
    this.indices = new Map();
    this.element = html("div", { class: "card", id: "source" });
    for (const source of sources) {
      const here = (span) => span[0] === source.id;
      if (source.id !== 0 && !spans.some(here)) continue;
      this.indices.set(source.id, indicesOfBytes(source.text));
      const placed = (items) =>
        items.filter((item) => here(item.span)).map((item) => ({ ...item, at: this.locate(item.span) }));
      this.element.append(html("h3", {}, source.name));
      this.addFile(
        source,
        spans.filter(here).flatMap((span) => this.locate(span)),
        placed(marks),
        placed(barriers),
      );
    }
  }

  locate([file, begin, end]) {
    const indices = this.indices.get(file);
    return [indices[begin], indices[end]];
  }

  addFile({ id, text }, cuts, marks, barriers) {
    const styles = new Array(text.length);
    for (const token of text.matchAll(TOKENS)) {
      const end = token.index + token[0].length;
      styles.fill(token[1] ? "comment" : "keyword", token.index, end);
      cuts.push(token.index, end);
    }
    const isCut = new Set(cuts);
    marks.sort((a, b) => a.at[1] - a.at[0] - (b.at[1] - b.at[0]));
    let start = 0;
    for (const [number, line] of text.replace(/\n$/, "").split("\n").entries()) {
      const end = start + line.length;
      const code = html("span", { class: "code" });
      for (let begin = start, i = start + 1; i <= end; i++) {
        if (i < end && !isCut.has(i)) continue;
        const mark = marks.find(({ at }) => at[0] <= begin && i <= at[1]);
        const element = html(
          "span",
          { class: styles[begin] ?? "", ...(mark && this.pointable(mark, begin)) },
          text.slice(begin, i),
        );
        this.pieces.push({ file: id, begin, end: i, element });
        code.append(element);
        begin = i;
      }
      this.addBarriers(
        barriers.filter(({ at }) => start <= at[0] && at[0] <= end),
        start + line.search(/\S/),
      );
      this.element.append(html("div", { class: "row" }, html("span", { class: "number" }, number + 1), code));
      start = end + 1;
    }
  }

  addBarriers(barriers, lineStart) {
    if (barriers.length === 0) return;
    const groups = [...new Set(barriers.map(({ group }) => group))].join(" and ");
    const what = barriers.length === 1 ? "a barrier" : `${barriers.length} barriers`;
    const where = barriers.every(({ at }) => at[0] === lineStart) ? "here" : "in the next line";
    const onmouseenter = () => this.light(barriers.flatMap(({ after, before }) => [after, before]));
    this.element.append(
      html("div", { class: "inserted", onmouseenter }, `the compiler puts ${what} for ${groups} ${where}`),
    );
  }

  pointable(mark, begin) {
    const focus = begin === mark.at[0] ? { tabindex: 0, onfocus: mark.choose } : {};
    return { class: "mark", style: `--tone: var(--${mark.tone})`, onmouseenter: mark.choose, ...focus };
  }

  // Lights up the places, and gives the first piece of them.
  light(places) {
    const spans = places.filter((place) => place?.span).map(({ span }) => [span[0], ...this.locate(span)]);
    let first;
    for (const { file, begin, end, element } of this.pieces) {
      const isLit = spans.some((span) => span[0] === file && span[1] <= begin && end <= span[2]);
      element.classList.toggle("lit", isLit);
      if (isLit) first ??= element;
    }
    return first;
  }

  // Scrolls the source alone, so that what the pointer is on stays under it.
  reveal(places) {
    const piece = this.light(places)?.getBoundingClientRect();
    const view = this.element.getBoundingClientRect();
    if (piece && (piece.top < view.top || piece.bottom > view.bottom))
      this.element.scrollTop += piece.top - view.top - view.height / 3;
  }

  // The attributes of an element that stands for those places.
  link(...places) {
    return { class: "linked", onmouseenter: () => this.reveal(places) };
  }
}

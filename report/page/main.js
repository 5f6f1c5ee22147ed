// Puts the page together: the source on the left, and one kernel's cards on the right.
const report = JSON.parse(document.getElementById("data").textContent);

function table(heads, rows) {
  if (rows.length === 0) return html("p", {}, "None.");
  const row = ([attributes, ...cells]) =>
    html(
      "tr",
      attributes,
      cells.map((cell) => html("td", {}, cell)),
    );
  return html(
    "table",
    {},
    heads &&
      html(
        "tr",
        {},
        heads.map((head) => html("th", {}, head)),
      ),
    rows.map(row),
  );
}

const quote = (place) => html("code", {}, place.text);

function drawSummary(kernel) {
  const { time, work, occupancy, registers } = kernel;
  const tile = (figure, words) => html("div", {}, html("b", {}, figure), html("span", {}, words));
  const chosen = kernel.defaults.length > 0 ? " Give NAME=VALUE for others." : "";
  return html(
    "section",
    { class: "card", id: "summary" },
    html(
      "div",
      { class: "tiles" },
      tile(duration(time.predicted_us), `predicted, mostly for ${Object.keys(time.demands_us)[0]}`),
      tile(duration(time.bound_us), `at best, set by ${time.bound_by}`),
      tile(bytes(work.read_bytes + work.written_bytes), "read and written"),
      tile(
        `${Math.floor((100 * occupancy.warps) / occupancy.most_warps)}%`,
        `occupancy, limited by ${occupancy.limited_by}`,
      ),
      registers &&
        tile(
          registers.count,
          `registers, ${registers.spilled_bytes ? `${registers.spilled_bytes} bytes` : "none"} spilled`,
        ),
    ),
    kernel.arguments.length > 0 &&
      html("div", { class: "faint" }, "With ", html("code", {}, kernel.arguments.join(", ")), ".", chosen),
  );
}

function drawScope(scope, source) {
  return html(
    "li",
    {},
    html("span", source.link(scope), prose(scope.description)),
    scope.inside.length > 0 &&
      html(
        "ul",
        { class: "tree" },
        scope.inside.map((inner) => drawScope(inner, source)),
      ),
  );
}

function drawTime({ time, work, remarks }) {
  const operations =
    work.half_operations + work.float_operations + work.double_operations + work.tensor_operations;
  const rows = Object.entries(time.demands_us).map(([resource, alone]) => [
    {},
    resource,
    html("meter", { value: alone, max: time.predicted_us }),
    duration(alone),
  ]);
  const amounts = `It reads ${bytes(work.read_bytes)}, writes ${bytes(work.written_bytes)} and does ${scaled(operations, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"])}.`;
  return card(
    "time",
    "Time",
    `${amounts} Each row is how long one resource alone would take.`,
    table(null, rows),
    html("p", { class: "faint" }, prose(remarks.join(" "))),
  );
}

function drawTables(kernel, source, choose) {
  const accessRow = (access) => [
    {
      class: "linked",
      onmouseenter: () => source.reveal([access]),
      onclick: () => {
        choose(access);
        document.getElementById("launch").scrollIntoView();
      },
    },
    access.line,
    quote(access),
    `${access.action} ${access.memory} ${access.engine}`,
    `${access.width} B`,
    html("span", { class: toneOf(access) }, costOf(access)),
  ];
  const budgetRow = (budget) => [
    source.link(budget),
    prose(`${budget.resource} of ${budget.owner}`),
    html("meter", { value: budget.used ?? 0, max: budget.limit }),
    `${budget.used ?? "?"} of ${budget.limit}${budget.declared ? " declared" : ""}`,
    prose(budget.users),
  ];
  const barrierRow = (barrier) => [
    barrier.inserted ? source.link(barrier.after, barrier.before) : source.link(barrier),
    barrier.line,
    barrier.group,
    barrier.inserted
      ? [
          "inserted between ",
          quote(barrier.after),
          " and ",
          barrier.before ? quote(barrier.before) : "what follows",
        ]
      : prose(barrier.what),
  ];
  const checkRow = (check) => [source.link(check), check.line, quote(check), prose(check.reason)];
  const branchRow = (branch) => [
    source.link(branch),
    branch.line,
    quote(branch),
    `${rounded((100 * branch.divergent) / branch.decisions)}% of the time`,
  ];
  return [
    card(
      "accesses",
      "Accesses",
      "What one warp's request costs, on average. Click a row for its picture.",
      table(["line", "", "", "width", ""], kernel.accesses.map(accessRow)),
    ),
    card(
      "scopes",
      "Scopes",
      "Each group of threads, and the shared memory that it owns.",
      html("ul", { class: "tree" }, drawScope(kernel.scopes, source)),
    ),
    card(
      "budgets",
      "Budgets",
      "What the kernel uses of each limit, and who uses it.",
      table(null, kernel.budgets.map(budgetRow)),
    ),
    card(
      "barriers",
      "Barriers",
      "A barrier holds a group's threads until all have arrived.",
      table(["line", "holds", ""], kernel.barriers.map(barrierRow)),
    ),
    card(
      "checks",
      "Run-time checks",
      "What could not be proved safe is tested as the kernel runs.",
      table(["line", "", "not proved, because"], kernel.runtime_checks.map(checkRow)),
    ),
    card(
      "branches",
      "Branches that diverge",
      "Where a warp's threads disagree, it runs both sides in turn.",
      table(["line", "", "splits the warp"], kernel.divergent_branches.map(branchRow)),
    ),
    drawTime(kernel),
  ];
}

function show(kernel) {
  const launch = kernel && new LaunchView(kernel);
  const choose = (access) => {
    source.light([access]);
    if (access !== launch.state.access) launch.show({ access, step: 0 });
  };
  const accesses = kernel?.accesses ?? [];
  // Of the accesses at one place, the first is shown.
  const byInterest = (a, b) => a.memory.localeCompare(b.memory) || wasteOf(b) - wasteOf(a);
  const marks = [
    ...[...accesses]
      .sort(byInterest)
      .flatMap((access) =>
        [access, access.caller]
          .filter((place) => place?.span)
          .map(({ span }) => ({ span, tone: toneOf(access), choose: () => choose(access) })),
      ),
    ...report.diagnostics
      .filter(({ severity }) => severity === "error")
      .flatMap((error) => marksOf(error, () => source.light([error, ...error.notes]))),
  ];
  const barriers = (kernel?.barriers ?? []).filter(({ inserted, span }) => inserted && span);
  const source = new SourceView(report.sources, spansIn([kernel, report.diagnostics]), marks, barriers);
  const tabs = report.kernels.map((other) => chip(other.name, other === kernel, () => show(other)));
  const cards = kernel
    ? [drawSummary(kernel), launch.element, drawTimeline(kernel, source), drawTables(kernel, source, choose)]
    : [];
  const [errors, warnings] = ["error", "warning"].map((wanted) =>
    report.diagnostics
      .filter(({ severity }) => severity === wanted)
      .map((diagnostic) => drawDiagnostic(diagnostic, source)),
  );
  const status =
    errors.length > 0 ? html("b", { class: "bad" }, "rejected") : html("b", { class: "good" }, "accepted");
  document.body.replaceChildren(
    html(
      "header",
      {},
      html("h1", {}, report.sources[0].name),
      status,
      html("span", { class: "faint" }, `${report.arch}, ${report.gpu}`),
      html("nav", {}, tabs),
    ),
    html(
      "main",
      {},
      html("div", { class: "left" }, source.element, kernel && warnings),
      html(
        "div",
        {},
        errors,
        kernel
          ? cards
          : [warnings, errors.length === 0 && html("p", {}, "Nothing is launched with these values.")],
      ),
    ),
  );
  launch?.show({ access: accesses[0] });
  source.reveal([accesses[0] ?? report.diagnostics[0]]);
}

document.title = `${report.sources[0].name} - safecuda report`;
show(report.kernels[0]);

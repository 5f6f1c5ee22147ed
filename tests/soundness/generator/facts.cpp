// Kernels that follow their data, and are right only by the facts in their `requires`. The slips break a
// fact, or go where none reaches: a fill, a failed load's 0, padding, a narrowed value.
#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {

Text Generator::index_array(const Text& extents) {
  return array(dice_.among({"const int", "const int", "const int", "const long", "const int16_t"}), extents);
}

// The slip states another fact in its place.
void Generator::state_fact(const Text& kind, const Text& indices) {
  const Text other = kind == "distinct" ? "ascending({})" : "distinct({})";
  requirements_.push_back(spell(unless_slip(kind + "({})", {other, "within({}, -1, 9)"}), indices));
}

void Generator::state_bounds(const Text& indices, int low, const Text& high) {
  const int stated_low = slip() ? low - 1 : low;
  requirements_.push_back(spell("within({}, {}, {})", indices, stated_low, slip() ? high + " + 1" : high));
}

// Gives each number under `count` to one thread, or to one block.
void Generator::deal(std::string_view level, const Text& count,
                     const std::function<void(const Text&)>& body) {
  const Text i = fresh("i");
  braces(spell("for (long {0} = rank({1}); {0} < {2}; {0} += size({1}))", i, level, count), [&] { body(i); });
}

void Generator::walk_rows() {
  const Text start = index_array("[m + 1]");
  const Text values = array("int", "[n]");
  state_fact("ascending", start);
  const bool by_blocks = dice_.one_in(3);
  // A thread's number is added to the offset then, which must not wrap.
  if (by_blocks || dice_.one_in(2)) state_bounds(start, 0, "n + 1");
  // The last row then runs to the end, and one past that would start at a failed load's 0.
  const bool has_rest = dice_.one_in(3);
  deal(by_blocks ? "block" : "thread", has_rest ? unless_slip("m + 1L", {"m + 2L"}) : "m",
       [&](const Text& r) {
         const Text first =
             spell(unless_slip("{0}[{1}]", {"{0}[{1}] - 1L", "(uint8_t){0}[{1}]", "{0}[{1} / 2]"}), start, r);
         Text end = spell(unless_slip("{0}[{1} + 1]", {"{0}[min({1} + 2, (long)m)]", "{0}[m]"}), start, r);
         if (has_rest) end = spell("({} < m ? (long){} : n)", r, end);
         if (dice_.one_in(2)) end = declare("const long", "end", end);
         line("for (long e = {}{}; e {} {}; e += {}) {}[e] += x;", first,
              by_blocks ? " + (long)__threadId" : "", unless_slip("<", {"<="}), end,
              by_blocks ? about(threads_) : 1, values);
       });
}

void Generator::scatter_by_threads() {
  const int columns = dice_.among({0, 0, 2, 3});
  const Text to = index_array(columns == 0 ? "[n]" : spell("[n][{}]", columns));
  const Text out = array("int", "[m][2]");
  state_fact("distinct", to);
  const int low = dice_.among({-1, 0, 1});
  if (low <= 0) state_bounds(to, low, "m");
  deal("thread", unless_slip("n", {"n + 1L"}), [&](const Text& i) {
    braces(columns == 0 ? "" : spell("for (int j = 0; j < {}; j++)", about(columns)), [&] {
      const Text element =
          spell("{}[{}]{}", to, unless_slip(i, {i + " / 2", i + " + 1"}), columns == 0 ? "" : "[j]");
      const Text at = declare("const " + unless_slip("long", {"uint8_t"}), "at", element);
      const Text place =
          spell(unless_slip("{}", {"max({}, 0)", "{} / 2", "{} % 4", "{} + 1", "abs({})"}), at);
      const Text guard = dice_.one_in(2) ? spell("if ({} >= 0) ", place) : "";
      line("{}{}[{}][0] {} x;", guard, out, place, dice_.among({"=", "+="}));
      // Each array is distinct by itself, and may share values with the other.
      if (!slip()) return;
      const Text other = index_array("[n]");
      requirements_.push_back(spell("distinct({})", other));
      line("{}[{}[{}]][0] = x;", out, other, i);
    });
  });
}

// A tile of `count` elements from `first`, with -1 for those past the end.
Text Generator::tile_of_indices(const Text& indices, const Text& first, int count) {
  const Text fill = unless_slip(", -1", {"", ", 0", ", 1"});
  const Text places = spell("({} + iota<{}>())", first, count);
  switch (dice_.below(5)) {
    case 0:
      return spell(fill == ", -1" ? "where({1} < n, gather({0}, {1}), -1)" : "gather({0}, {1})", indices,
                   places);
    case 1: {
      const Text part = fresh("part");
      line("const auto {}[min(n - {}, {}L)] <> {}[{}];", part, first, count, indices, first);
      return spell("load<{}>({}, 0{})", count + dice_.below(2), part, fill);
    }
    case 2:
      return spell("map([&](long i) {{ return i < n ? (long){}[i] : -1L; }}, {}){}", indices, places,
                   fill == ", -1" ? "" : " + 1");
    default: return spell("load<{}>({}, {}{})", count, indices, first, fill);
  }
}

void Generator::scatter_by_tiles() {
  const int count = dice_.among({2, 4, 6, 16, 40});
  const Text to = index_array("[n]");
  const int width = dice_.among({0, 0, 3, 8});
  const Text out = array("int", width == 0 ? "[m]" : spell("[m][{}]", width));
  state_fact("distinct", to);
  deal("block", spell("ceil_div(n, {})", count + 1), [&](const Text& b) {
    const Text first = declare("const long", "f", spell("{} * {}", b, about(count)));
    const Text rows = declare("auto", "rows", tile_of_indices(to, first, count));
    if (dice_.one_in(3))
      line("if (p > 1) {0} = where({0} < 3, {1}, {0});", rows, unless_slip("-1", {"0", "3"}));
    const Text named =
        spell(unless_slip("{}", {"max({}, 0)", "{} / 2", "cast<uint8_t>({})", "({} & 7)"}), rows);
    if (width == 0) return line("store({}, {}, {});", out, named, dice_.among({rows, b}));
    line("store({}, {}, reshape<{}, 1>(iota<{}>(){}), {});", out, named, width, width,
         unless_slip("", {" / 2"}), rows);
  });
}

// With no fact: the lanes' places are computed, and one thread may hold them all.
void Generator::scatter_computed_lanes() {
  const int count = dice_.among({2, 5, 8, 24});
  const int size = dice_.one_in(2) ? 1 : divisor_of(threads_);
  const Text out = array("int", spell("[{}][{}]", blocks_ + spell(" * {}", threads_ / size), count));
  const Text own = fresh("own");
  line("thread:{} int {}[{}] <> {}[rank(thread) / {}][0];", size, own, count, out, size);
  braces(spell("invoke(thread:{})", size), [&] {
    const Text lanes = spell("iota<{}>()", count);
    const Text right = dice_.among({spell("{} - {}", count - 1, lanes), spell("({} + 3) % {}", lanes, count),
                                    spell("{} * 2 - 3", lanes)});
    const Text places =
        unless_slip(right, {lanes + " / 2", spell("{} % {}", lanes, count - 1),
                            spell("min({}, {})", lanes, count - 2), spell("sort({} & 1)", lanes)});
    if (dice_.one_in(2)) return line("store({}, {}, {});", own, places, lanes);
    // The slip spoils them only for the second trip.
    const Text carried = declare("auto", "at", places);
    braces("for (int j = 0; j < 2; j++)", [&] {
      line("store({}, {}, {});", own, carried, lanes);
      if (slip()) line("{0} = {0} / 2;", carried);
    });
  });
}

void Generator::write_ragged_tiles() {
  const Text ends = array("const int", "[m + 1]");
  const Text out = array("int", "[n]");
  state_fact("ascending", ends);
  state_bounds(ends, 0, "n + 1");
  const int count = dice_.among({2, 8, 12});
  deal("block", "m", [&](const Text& b) {
    const Text first = declare("const int", "f", spell("{}[{}]", ends, b));
    const Text length = declare(
        "const int", "length",
        spell(unless_slip("{0}[{1} + 1] - {2}", {"{0}[{1} + 1]", "{0}[{1} + 1] - {2} + 1L", "{0}[m] - {2}"}),
              ends, b, first));
    const Text own = fresh("own");
    line("int {}[{}] <> {}[{}];", own, length, out, first);
    line("for (long t = 0; t < {}; t += {}) store({}, t, iota<{}>());", length, count, slip() ? out : own,
         count);
  });
}

// A slip here only leaves a check to run time, which must then not be dropped.
void Generator::index_within_bounds() {
  const Text indices =
      array(dice_.among({"const int", "const uint8_t", "const long", "const uint64_t"}), "[n]");
  const bool is_fixed = dice_.one_in(2);
  const Text extent = is_fixed ? spell("{}", dice_.between(2, 9)) : "m";
  const Text table = array("const int", "[" + extent + "]");
  state_bounds(indices, 0, extent);
  if (dice_.one_in(2)) {
    return deal("thread", unless_slip("n", {"n + 1L"}), [&](const Text& i) {
      line("x += {}[{}[{}]{}];", table, indices, i, unless_slip("", {" + 1", " - 1"}));
      line("x += 100 / (int)({}[{}] + {});", indices, i, slip() ? 0 : 1);
    });
  }
  const Text tile = spell("load<4>({}, __blockId * 3L{})", indices, unless_slip("", {", 9", ", 100"}));
  line(dice_.one_in(2) ? "x += {}[max({})];" : "x += sum(map([&](auto i) {{ return {}[i]; }}, {}));", table,
       tile);
}

void Generator::pass_facts_to_function() {
  const Text to = array("const int", "[m][n]");
  const Text out = array("int", "[m][8]");
  const Text name = fresh("put");
  const Text wanted = unless_slip("distinct(to)", {"ascending(to)", "count > 0"});
  define_function(
      spell("void {}(block:1 int count, block:1 int room, const int to[count], int y[room], int x) "
            "@ {{block == 1}} requires({} && within(to, -1, room))",
            name, wanted),
      [&] {
        line("for (long i = rank(thread); i < count; i += size(thread)) if (to[i] >= 0) y[to[i]] = x;");
      });
  requirements_.push_back(spell(unless_slip("distinct({})", {"within({}, -1, 9)"}), to));
  state_bounds(to, dice_.among({-1, 0}), dice_.among({"8", "7"}));
  deal("block", "m", [&](const Text& b) {
    const int skipped = dice_.below(2);
    line("if (n > 0) {}(n - {}, 8, &{}[{}][{}], {}[{}], x);", name, skipped, to, b, skipped, out,
         unless_slip(b, {b + " / 2"}));
  });
}

// One group takes in one loop the slots that the other fills in two.
void Generator::count_slots_by_offsets() {
  const Text start = array("const int", "[3]");
  state_fact("ascending", start);
  const Text ring = fresh("ring");
  const auto over = [&](int first, int end) {
    return spell("for (long e = {0}[{1}]; e < {0}[{2}]; e++)", start, first, end);
  };
  braces("invoke(block:1)", [&] {
    line("SHARED pipeline<int[1], 2> {};", ring);
    line("at(thread:{}) maker;", threads_ / 2);
    line("at(thread:{}) taker;", threads_ / 2);
    braces("invoke(maker)", [&] {
      for (const int part : {0, 1})
        line("{} produce({}) slot {{ if (rank(thread) == 0) slot[0] = e; }}", over(part, part + 1), ring);
    });
    braces("invoke(taker)",
           [&] { line("{} consume({}) slot {{ x += slot[0]; }}", over(slip() ? 1 : 0, 2), ring); });
  });
}

// Kernels compute the indices, which may be wrong: then a launch must fail its test, and not race.
Specimen Generator::host_function_with_facts() {
  const auto places = [&] {
    return dice_.among<Text>({"n - 1 - i", "(i + 1) % n", "i", "i / 2", "i % 2 == 0 ? i : -1", "key[i % 8]"});
  };
  Text text = spell("{}", kHostComment);
  const Text grid = "@ {block == ceil_div(n, 4), thread == 4}";
  for (const char* name : {"first", "second"}) {
    text += spell(
        "__global__ void {}(int n, const int key[8], int to[n]) {} {{\n"
        "const long i = rank(thread);\nif (i < n) to[i] = {};\n}}\n",
        name, grid, places());
  }
  text += spell(
      "__global__ void put(int n, const int to[n], int y[n]) {} requires({}(to) && within(to, -1, n)) {{\n"
      "const long i = rank(thread);\nif (i < n && to[i] >= 0) y[to[i]] += i;\n}}\n",
      grid, unless_slip("distinct", {"ascending"}));
  text +=
      "__host__ void forward(int n, const int to[n], int y[n]) requires(distinct(to)) {\nput(n, to, y);\n}\n";
  text +=
      "__host__ void k(int n, const int key[8], int y[n]) requires(n > 0 && n < 400) {\nint to[n];\n"
      "first(n, key, to);\n";
  for (int step = dice_.between(1, 3); step > 0; step--) {
    text += dice_.among({"put(n, to, y);\n", "forward(n, to, y);\n"});
    text += dice_.among({"", "second(n, key, to);\n", "to[0] = to[n - 1];\n"});
  }
  return {.text = indented(text + "put(n, to, y);\n}\n"), .is_right = slip_ < 0};
}

Specimen Generator::fact_kernel(int /*most_statements*/) {
  using G = Generator;
  if (dice_.one_in(16)) return host_function_with_facts();
  threads_ = dice_.among({2, 4, 6, 8, 32, 40});
  blocks_ = spell("{}", dice_.between(1, 3));
  return kernel_around([&] {
    for (int left = dice_.among({1, 1, 1, 2}); left > 0; left--) {
      (this->*dice_.among({&G::walk_rows, &G::walk_rows, &G::scatter_by_threads, &G::scatter_by_threads,
                           &G::scatter_by_tiles, &G::scatter_by_tiles, &G::scatter_computed_lanes,
                           &G::write_ragged_tiles, &G::index_within_bounds, &G::index_within_bounds,
                           &G::pass_facts_to_function, &G::count_slots_by_offsets}))();
    }
    return "== " + blocks_;
  });
}

}  // namespace safecuda::soundness

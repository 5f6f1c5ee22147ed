// Kernels in which groups hand data over through latches. Whichever group fills a row, it writes the same.
#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {

// The grid's groups, `width` to a row. In the kernel, `g` numbers them and `t` their threads.
struct Crowd {
  int size = 0;  // Of a group.
  Text level;    // Empty if blocks arrive from the grid's scope.
  Text rows;
  int width = 0;
  bool has_parts = true;  // Otherwise its groups only arrive, and a wrong seat is the one fault.

  Text count() const { return spell("{} * {}", rows, width); }
};

Text Generator::declare_latch(std::string_view stem, const Text& extents) {
  Text name = fresh(stem);
  counters_ += spell("  latch {}{};\n", name, extents);
  return name;
}

// Of one element for each thread of a group, after those extents.
Text Generator::crowd_array(const Crowd& crowd, const Text& extents) {
  Text whole = array("int", spell("{}[{}]", extents, crowd.size));
  if (crowd.level.empty()) return whole;
  Text view = fresh("v");
  line("{} auto {} <> {};", crowd.level, view, whole);
  return view;
}

void Generator::in_crowd(const Crowd& crowd, const Body& body) {
  braces(crowd.level.empty() ? "" : spell("invoke({})", crowd.level), body);
}

void Generator::write_part(const Crowd& crowd, const Text& part) {
  if (!crowd.has_parts) return;
  if (crowd.size >= 8 && dice_.one_in(4)) return line("store({}, 0, iota<{}>() + g);", part, crowd.size);
  line("{}[t] = x + {};", part, dice_.below(9));
}

// Gives the name of the sum over `p` below `end`. Each thread reads what another has written.
Text Generator::add_parts(const Crowd& crowd, const Text& part, const Text& end) {
  Text sum = declare("int", "total", "0");
  if (!crowd.has_parts) return sum;
  braces(spell("for (int p = 0; p < {}; p++)", end), [&] {
    if (crowd.size >= 8 && dice_.one_in(4)) return line("{} += sum(load<{}>({}, 0));", sum, crowd.size, part);
    line("{} += {}[{} - t];", sum, part, crowd.size - 1);
  });
  return sum;
}

// A last-block reduction, perhaps in rounds, with one seat or several for each group.
void Generator::add_when_last(const Crowd& crowd) {
  const int width = crowd.width;
  const int each = dice_.among({1, 1, 2, 3});
  const int rounds = dice_.among({1, 1, 2, 3});
  const int kept = slip() ? width - 1 : width;  // The last of a row then takes no seat.
  const Text done = declare_latch("done", spell("[{}][{}][{}]", rounds, crowd.rows, kept * each));
  const Text parts = crowd_array(crowd, spell("[{}][{}]", rounds, crowd.count()));
  const Text sums = crowd_array(crowd, spell("[{}][{}]", rounds, crowd.rows));
  const Text row = spell("g / {}", width);
  const Text place = spell(dice_.one_in(3) ? "({0} - 1 - g % {0})" : "(g % {0})", width);
  const Text part = spell("{}[{}]", parts, rounds > 1 ? unless_slip("i", {"0", "i / 2"}) : "0");
  const Text seat = spell("{}[{}][{}][{} * {}]", done, rounds > 1 ? unless_slip("i", {"0", "i / 2"}) : "0",
                          unless_slip(row, {"0", spell("(g + 1) / {} % {}", width, crowd.rows)}),
                          unless_slip(place, {place + " / 2", "t % 2", "(key[g % 8] & 1)"}), each);
  const Text overlapping = spell("min({0} + 1, ({1} - {2}) * {0})", each, width, place);
  const Text count = kept < width ? spell("{} < {} ? {} : 0", place, kept, each)
                                  : unless_slip(spell("{}", about(each)), {overlapping});
  const Text arrival = spell(count == "1" ? "arrive({})" : "arrive({}, {})", seat, count);

  const auto write = [&] { write_part(crowd, part + "[g]"); };
  const auto arrive = [&] {
    const Text last = declare("bool", "last", arrival);
    if (!crowd.has_parts) return line("if ({}) atomic_add(&digest[0], 1);", last);
    if (slip()) write();
    braces(spell("if ({})",
                 unless_slip(last, {"!" + last, spell("{} || g == 0", last), spell("{} == 0", place)})),
           [&] {
             const Text end = unless_slip(
                 spell("{}", width), {spell("min({}, {} - {} * {})", width + 1, crowd.count(), row, width)});
             const Text sum = add_parts(crowd, spell("{}[{} * {} + p]", part, row, width), end);
             line("{}[i][{}][t] = {};", sums, unless_slip(row, {"0", row + " / 2"}), sum);
             if (crowd.has_parts && dice_.one_in(3))
               line("{}[{} * {}][{} - t] = 0;", part, row, width, crowd.size - 1);
           });
  };
  const Text loop = spell("for (int i = 0; i < {}; i++)", rounds);
  in_crowd(crowd, [&] {
    if (dice_.one_in(4)) {
      braces(loop, write);
      return braces(loop, arrive);
    }
    braces(loop, [&] {
      write();
      arrive();
    });
  });
}

// The filler of the second latch also touches what only the first has ordered.
void Generator::add_in_two_levels(const Crowd& crowd) {
  const Text first = declare_latch("first", spell("[{}][{}]", crowd.rows, crowd.width));
  const Text second = declare_latch("second", spell("[{}]", crowd.rows));
  const Text parts = crowd_array(crowd, spell("[{}]", crowd.count()));
  const Text sums = crowd_array(crowd, spell("[{}]", crowd.rows));
  const Text total = crowd_array(crowd, "");
  const Text row = spell("g / {}", crowd.width);
  in_crowd(crowd, [&] {
    write_part(crowd, parts + "[g]");
    const Text last = declare("bool", "last", spell("arrive({}[{}][g % {}])", first, row, crowd.width));
    const auto add_row = [&] {
      const Text sum =
          add_parts(crowd, spell("{}[{} * {} + p]", parts, row, crowd.width), spell("{}", crowd.width));
      line("{}[{}][t] = {};", sums, row, sum);
    };
    const bool has_sums = dice_.one_in(2);
    const bool adds_late = has_sums && slip();
    if (has_sums && !adds_late) braces(spell("if ({})", last), add_row);
    const Text goes_on =
        unless_slip(last, {spell("g % {} == 0", crowd.width), spell("g % {} == 1", crowd.width)});
    const Text is_final = declare(
        "bool", "last", spell("{} && arrive({}[{}])", goes_on, second, unless_slip(row, {row + " / 2"})));
    if (adds_late) braces(spell("if ({})", last), add_row);
    braces(spell("if ({})", unless_slip(is_final, {last})), [&] {
      const Text sum = add_parts(crowd, parts + "[p]", crowd.count());
      line("{}[t] = {} + {};", total, sum, has_sums ? add_parts(crowd, sums + "[p]", crowd.rows) : "1");
    });
  });
}

// The groups are the leaves of a heap, and the last child to finish goes on to its parent.
void Generator::climb_a_tree(const Crowd& crowd) {
  const Text leaves = crowd.count();
  const Text done = declare_latch("done", spell("[{}][2]", leaves));
  const Text sums = crowd_array(crowd, spell("[2 * {} + 1]", leaves));
  in_crowd(crowd, [&] {
    const Text node = declare("int", "node", spell("{} + {}", leaves, unless_slip("g", {"g - 1", "g / 2"})));
    const auto write = [&](const Text& value) { line("{}[{}][t] = {};", sums, node, value); };
    write("x");
    braces(spell("while ({} > {})", node, unless_slip("1", {"0"})), [&] {
      const Text arrival =
          spell("arrive({0}[{1} / 2][{2}])", done, node, unless_slip(node + " % 2", {"g % 2"}));
      line("if ({}) break;",
           unless_slip("!" + arrival, {arrival, spell("!{} && {} % 2 == 1", arrival, node)}));
      line("{} /= {};", node, unless_slip("2", {"3", "4"}));
      write(spell("{0}[2 * {1}][{2} - t] + {0}[2 * {1} + {3}][t]", sums, node, crowd.size - 1,
                  unless_slip("1", {"2", "-1"})));
    });
  });
}

// Each group takes a run of steps, which may begin and end inside a row.
void Generator::add_runs_of_steps(const Crowd& crowd) {
  const int steps = dice_.between(2, 7);
  const int share = dice_.between(1, 9);
  const Text rows = spell("ceil_div({} * {}, {})", crowd.count(), share, steps);
  const Text done = declare_latch("done", spell("[{}][{}]", rows, steps));
  const Text parts = crowd_array(crowd, spell("[{}][{} + 1]", rows, steps));
  const Text sums = crowd_array(crowd, spell("[{}]", rows));
  in_crowd(crowd, [&] {
    line("const int begin = g * {}, end = begin + {};", share, about(share));
    braces(spell("for (int r = begin / {0}; r < min(ceil_div(end, {0}), {1}); r++)", steps, rows), [&] {
      line("const int from = max(begin - r * {0}, 0), to = min(end - r * {0}, {0});", steps);
      const Text row = spell("{}[{}]", parts, unless_slip("r", {"r / 2", "0"}));
      write_part(crowd, spell("{}[{}]", row, unless_slip("from", {"0", "from / 2"})));
      const Text taken = unless_slip("to - from", {"min(to - from + 1, " + spell("{} - from)", steps), "to"});
      braces(spell("if (arrive({}[r][from], {}))", done, taken), [&] {
        const Text sum = add_parts(crowd, row + "[p]", spell("{}", steps));
        const Text place = unless_slip("r", {"r / 2", "begin / " + spell("{}", steps)});
        // A place of the group's own is no race, but then it matters which rows the group happens to fill.
        is_deterministic_ &= place == "r";
        line("{}[{}][t] = {};", sums, place, sum);
      });
    });
  });
}

// One thread arrives for its group, between two barriers.
void Generator::arrive_by_proxy(Crowd crowd) {
  if (crowd.level.empty()) crowd.level = "block:1";
  const Text done = declare_latch("done", spell("[{}][{}]", crowd.rows, crowd.width));
  const Text parts = crowd_array(crowd, spell("[{}]", crowd.count()));
  const Text sums = crowd_array(crowd, spell("[{}]", crowd.rows));
  const Text row = spell("g / {}", crowd.width);
  const int proxy = dice_.below(crowd.size);
  in_crowd(crowd, [&] {
    write_part(crowd, parts + "[g]");
    line("{}", unless_slip("sync();", {"", "if (g % 2 == 0) sync();"}));
    const Text last = declare("bool", "last", "false");
    braces("invoke(thread:1)",
           [&] { line("if (t == {}) {} = arrive({}[{}][g % {}]);", proxy, last, done, row, crowd.width); });
    const Text shared = declare("bool", "last", spell("broadcast({}, {})", last, proxy));
    line("{}", unless_slip("sync();", {""}));
    braces(spell("if ({})", shared), [&] {
      const Text sum =
          add_parts(crowd, spell("{}[{} * {} + p]", parts, row, crowd.width), spell("{}", crowd.width));
      line("{}[{}][t] = {};", sums, row, sum);
    });
  });
}

// Group 1 changes an element after group 0 has read it and before group 2 does, with the same load. Which of
// them gets how far is left to chance.
void Generator::change_between_reads(const Crowd& crowd) {
  is_deterministic_ = false;
  const Text there = declare_latch("there", "[2]");
  const Text back = declare_latch("back", "[2]");
  const Text cell = crowd_array(crowd, "");
  const Text marks = crowd_array(crowd, "[4]");
  const auto read = [&] {
    braces(spell("if (g == 0 || (g == 2 && {}))", unless_slip(spell("arrive({}[1])", back), {"true"})), [&] {
      const Text seen = declare("int", "seen", spell("{}[t] & 1", cell));
      line("if (g == 0) arrive({}[0]);", there);
      line("{}[{} + {}][t] = 1;", marks, seen, unless_slip("g", {"g / 2"}));
    });
  };
  const auto change = [&] {
    braces(spell("if (g == 1 && arrive({}[1]))", there), [&] {
      line("{0}[t] = {0}[t] + 1;", cell);
      line("arrive({}[0]);", back);
    });
  };
  in_crowd(crowd, [&] {
    const bool reads_first = dice_.one_in(2);
    if (reads_first) read();
    change();
    if (!reads_first) read();
  });
}

// Of three groups, the last changes an element between two loads of the middle one, which itself never
// arrives. The order runs out and back in through the barriers of teams that overlap.
void Generator::change_through_teams(const Crowd& crowd) {
  is_deterministic_ = false;
  const Text done = declare_latch("done", spell("[{}][2]", crowd.count()));
  const Text cell = crowd_array(crowd, spell("[{}]", crowd.count())) + "[__blockId][0]";
  const Text marks = array("int", spell("[{}][1]", crowd.count()));
  const Text before = declare("int", "before", "0");
  const auto in_team = [&](int first, int size, const Body& body) {
    braces("", [&] {
      if (first > 0) line("at(thread:{}) earlier;", first * crowd.size);
      line("at(thread:{}) team;", size * crowd.size);
      if (first + size < 3) line("at(thread:{}) later;", (3 - first - size) * crowd.size);
      braces("invoke(team)", body);
    });
  };
  in_team(2, 1, [&] {
    line("for (int i = 0; i < {}; i++) sync();", dice_.among({1, 20, 20}));
    line("if (arrive({}[__blockId][0]) && t == 0) {} += 1;", done, cell);
  });
  in_team(0, 2, [&] {
    line("{} = {};", before, cell);
    line("{}", unless_slip("sync();", {""}));
  });
  in_team(1, 2, [&] { line("sync();"); });
  line("if (__threadId == {}) {}[__blockId][(long){} - {}] = 1;", crowd.size, marks, cell, before);
  in_team(0, 1, [&] { line("arrive({}[__blockId][1]);", done); });
}

// The first group would take the seat that the second takes, if it ever got there.
void Generator::stall_before_arriving(const Crowd& crowd) {
  const Text done = declare_latch("done", "[2]");
  const Text part = crowd_array(crowd, "");
  const Text sums = crowd_array(crowd, "");
  const bool stalls = slip();
  in_crowd(crowd, [&] {
    braces("if (g == 0)", [&] { write_part(crowd, part); });
    line("{}",
         stalls ? "while (g == 0) atomic_load(&digest[0]);" : "for (int i = key[0] & 7; i > 0; i /= 2) x++;");
    braces(spell("if (g < 2 && arrive({}[{}], {}))", done, stalls ? "0" : "g", stalls ? 2 : 1), [&] {
      const Text sum = add_parts(crowd, part, "1");
      line("{}[t] = {};", sums, sum);
    });
  });
}

Specimen Generator::latch_kernel(int /*most_statements*/) {
  auto_sync_ = !dice_.one_in(3);
  threads_ = dice_.among({1, 2, 4, 8, 12, 32, 48, 64});
  Crowd crowd{dice_.one_in(2) ? threads_ : std::max(divisor_of(threads_), threads_ / 4)};
  if (threads_ % crowd.size != 0) crowd.size = threads_;
  const int construct = dice_.below(13);
  constexpr int kTeams = 7;
  if (construct == kTeams) threads_ = 3 * (crowd.size = dice_.among({2, 4, 32}));
  crowd.has_parts = !dice_.one_in(3);
  crowd.level = crowd.size < threads_ ? spell("thread:{}", crowd.size) : dice_.among({"", "block:1"});
  crowd.rows = dice_.among({"1", "2", "3", "m"});
  if (crowd.rows == "m") requirements_.emplace_back("m >= 1 && m <= 5");
  const int blocks = dice_.between(crowd.size == threads_ ? 2 : 1, 3);  // To a row.
  crowd.width = blocks * threads_ / crowd.size;
  return kernel_around([&] {
    line("const int g = __blockId * {0} + __threadId / {1}, t = __threadId % {1};", threads_ / crowd.size,
         crowd.size);
    switch (construct) {
      case 0:
      case 1: add_in_two_levels(crowd); break;
      case 2:
      case 3: add_runs_of_steps(crowd); break;
      case 4: arrive_by_proxy(crowd); break;
      case 5: change_between_reads(crowd); break;
      case 6: stall_before_arriving(crowd); break;
      case kTeams: change_through_teams(crowd); break;
      case 8: climb_a_tree(crowd); break;
      default: add_when_last(crowd);
    }
    return spell("== {} * {}", crowd.rows, blocks);
  });
}

}  // namespace safecuda::soundness

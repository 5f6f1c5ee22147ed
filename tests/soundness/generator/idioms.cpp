// Loops and values as people write them: `!=`, guarded cursors, flags, bit counts, votes, tickets, and
// numbers that one thread hands to others. Where the order of atomics picks a place, all write the same
// value.
#include "target/target.h"
#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {
namespace {

int warp_of(const Scope& scope) { return std::min(scope.size, kWarpSize); }

}  // namespace

Specimen Generator::idiom_kernel() {
  const bool has_ring = dice_.one_in(6);
  threads_ = has_ring ? 64 : dice_.among({4, 8, 32, 64, 64, 96});
  return kernel_around([&]() -> Text {
    if (has_ring) return relay_through_slot();
    Scope scope = whole_block();
    braces("invoke(block)", [&] {
      scope.rank = declare("int", "r", "rank(thread)");
      use_idiom(scope);
    });
    return "== 1";
  });
}

void Generator::use_idiom(const Scope& scope) {
  using G = Generator;
  if (in_function_ || scope.spans_blocks) return try_corner(scope);
  (this->*dice_.among({&G::loop_until_equal, &G::move_under_guard, &G::halve_under_guard, &G::flag_last_trip,
                       &G::count_known_bits, &G::vote_alike, &G::vote_alike, &G::place_by_votes,
                       &G::draw_tickets, &G::draw_tickets, &G::relay_through_cell, &G::relay_through_cell}))(
      scope);
}

// Gives the body a shared array of zeros, and reads it afterwards.
void Generator::with_cells(const Scope& scope, int count, const std::function<void(const Text&)>& body) {
  const Text cells = fresh("s");
  braces("", [&] {
    line("SHARED int {}[{}];", cells, count);
    body(cells);
    line("sync();");
    line("x += {}[{} % {}];", cells, scope.rank, count);
    order_rounds(scope);
  });
}

// A byte that steps past its end comes round to it at last, since the step is odd.
void Generator::loop_until_equal(const Scope& scope) {
  const int step = dice_.among({1, 3, 5});
  const Text table = fresh("t");
  const Text end = declare("int", "u", spell("(p & 3) * {} + {}", step, unless_slip("0", {"1", "2"})));
  const Text first = unless_slip("0", {spell("{}", step)});
  const Text leaves = unless_slip(dice_.among({"", "", "if (key[j & 7] > 2) break; "}),
                                  {spell("if (j == {}) break; ", scope.rank), "if (x & 1) break; "});
  const Text body = spell("{}x += {}[j]; {}", leaves, table, dice_.among({"", "sync(); "}));
  line("int {}[{}];", table, 3 * step + 3);
  switch (dice_.below(3)) {
    case 0: return line("for (uint8_t j = {}; j != {}; j += {}) {{ {}}}", first, end, step, body);
    case 1: return line("for (int8_t j = {}; j != {}; j -= {}) {{ {}}}", end, first, step, body);
    default: return line("{{ uint8_t j = {}; while (j != {}) {{ {}j += {}; }} }}", first, end, body, step);
  }
}

void Generator::move_under_guard(const Scope& scope) {
  const int width = dice_.between(1, scope.size);
  with_cells(scope, 4 * width, [&](const Text& cells) {
    const Text place = declare("int", "y", scope.rank);
    const Text inside = spell("{} < {}", scope.rank, about(width));
    const Text guard = dice_.among(
        {inside, spell("{} && j < (p & 3)", inside), spell("{} && {} < {}", inside, place, 3 * width)});
    braces("for (int j = 0; j < 4; j++)", [&] {
      line("if ({}) {{ {}[{}] = x; {} += {}; }}", guard, cells, place, place, about(width));
      if (slip()) line("else {}--;", place);
    });
  });
}

void Generator::halve_under_guard(const Scope& scope) {
  with_cells(scope, 2 * scope.size, [&](const Text& cells) {
    const Text& r = scope.rank;
    const Text live = declare("int", "y", spell("{}", scope.size));
    line("{0}[{1}] = {0}[{1} + {2}] = x;", cells, r, scope.size);
    braces(spell("for (int j = 0; j < {}; j++)", dice_.between(6, 9)), [&] {
      line("sync();");
      line("if ({0} < {1}{2}) {{ {3}[{0}] += {3}[{0} + {1}]; {1} /= 2; }}", r, live,
           unless_slip("", {spell(" && {} != j", r), " + 1", spell(" && ({} + j) % 2", r)}), cells);
    });
  });
}

// One thread is left with the flag.
void Generator::flag_last_trip(const Scope& scope) {
  with_cells(scope, 1, [&](const Text& cells) {
    const Text& r = scope.rank;
    const bool is_sticky = dice_.one_in(2);
    const Text live = declare("bool", "y", is_sticky ? "true" : unless_slip("false", {"true"}));
    const Text trips =
        declare("int", "u", spell("(p & 127) + {}", is_sticky ? unless_slip("1", {"0"}) : "0"));
    line("for (int j = 0; j < {}; j++)", trips);
    if (is_sticky) {
      line("  if ({0} < j || {0} {1} {2}) {3} = false;", r, unless_slip(">=", {">"}), trips, live);
    } else {
      line("  {} = {} {} j;", live, r, unless_slip("==", {">=", "/ 2 =="}));
    }
    line("if ({}) {}[0] = x;", live, cells);
  });
}

void Generator::count_known_bits(const Scope& scope) {
  const Text table = fresh("t");
  const Text source = dice_.among<Text>({"p", scope.rank, "key[3]"});
  const Text word = declare("unsigned", "y", spell("({} & 7) + {}", source, unless_slip("1", {"0"})));
  line("x += key[{}((uint{}_t)({} & 6)) % 7];", dice_.among({"countr_zero", "countl_zero", "popcount"}),
       dice_.among({32, 64}), source);
  line("int {}[{}];", table, about(4));
  line("x += {}[{}];", table,
       spell(source == "key[3]" ? "countr_zero({}) / 8"
                                : dice_.among({"countr_zero({})", "31 - countl_zero({})", "popcount({})"}),
             word));
}

void Generator::vote_alike(const Scope& scope) {
  if (!scope.is_warps()) return count_known_bits(scope);
  if (dice_.one_in(6)) {
    return line("if (__threadId / {} % 2 == 0) x += shuffle_xor(x, 1);",
                unless_slip(spell("{}", kWarpSize), {"16", "48", "2"}));
  }
  const Text lane = unless_slip(spell("{} % {}", scope.rank, warp_of(scope)),
                                {scope.rank, scope.rank, scope.rank + " % 64", scope.rank + " % 48"});
  const Text vote = spell(dice_.among({"{} < 5", "{} > 30 + key[0] % 4", "key[({}) / 12 % 8] > 1"}), lane);
  line("if ({}) sync();", spell(dice_.among({"any({})", "all({})", "ballot({}) != 0"}), vote));
}

void Generator::place_by_votes(const Scope& scope) {
  if (!scope.is_warps()) return draw_tickets(scope);
  const int warp = warp_of(scope);
  with_cells(scope, scope.size + 1, [&](const Text& cells) {
    const Text lane = declare("int", "i", spell("{} % {}", scope.rank, warp));
    const Text keeps = declare("bool", "y", spell("key[{} % 8] % 3 != 0", scope.rank));
    const Text votes = declare("unsigned", "y", spell("ballot({})", keeps));
    const Text rank = unless_slip(
        dice_.among({"popcount({0} & ((1u << {1}) - 1))", "popcount({0} & ((2u << {1}) - 1)) - 1",
                     "popcount({0} >> {1}) - 1", "popcount({0} << (31 - {1})) - 1",
                     "popcount({0} & (0xfffffffeu << {1}))"}),
        {"popcount({0} & ((1u << {1}) - 2))", "popcount({0} & (1u << {1}))", "popcount({0} << (32 - {1}))",
         "popcount({0} & ((1u << {1} / 2) - 1))", "popcount({0} & ((4u << {1}) - 1)) - 1"});
    const Text first = declare("int", "f", spell("{} / {} * {}", scope.rank, warp, warp));
    if (dice_.one_in(2)) {
      const Text count = fresh("s");
      line("SHARED int {}[1];", count);
      line("if ({} == 0) {} = atomic_add(&{}[0], popcount({}){});", lane, first, count, votes,
           unless_slip("", {" / 2"}));
      line("{0} = shuffle({0}, {1});", first, unless_slip("0", {lane}));
    }
    line("if ({}) {}[{} + {}] = 7;", unless_slip(keeps, {"true", "!" + keeps}), cells, first,
         spell(rank, votes, lane));
    is_deterministic_ &= !has_slipped();
  });
}

void Generator::draw_tickets(const Scope& scope) {
  const int each = dice_.between(1, 2);
  const int bins = dice_.between(1, 2);
  const int room = 4 * scope.size * each;
  is_deterministic_ = false;  // Which tickets are drawn early leaves gaps.
  with_cells(scope, room * bins, [&](const Text& cells) {
    const Text& r = scope.rank;
    const Text count = fresh("s");
    const bool wraps = slip();
    const Text type = wraps ? "uint8_t" : dice_.among({"unsigned", "int", "uint64_t"});
    line("SHARED {} {}[{}];", type, count, bins);
    line("if ({0} < {1}) {2}[{0}] = {3};", r, bins, count, dice_.among({"0", "0", "2", "-2"}));
    line("sync();");
    const Text bin = declare("int", "i", spell("{} % {}", r, bins));
    const Text draw =
        spell("atomic_add(&{}[{}], {})", count, unless_slip(bin, {spell("{} / 2 % {}", r, bins)}),
              unless_slip(spell("{}", each), {spell("{}", each - 1)}));
    const auto use = [&] {
      const Text ticket = declare("long", "f", draw);
      for (int j = 0; j < each; j++)
        line("if ({0} >= 0 && {0} < {1}) {2}[{3} * {4} + {0} + {5}] = 7;", ticket, room - each, cells, bin,
             room, j);
      return ticket;
    };
    const Text early = declare("long", "f", draw);
    if (slip()) line("atomic_{}(&{}[0], 1);", dice_.among({"sub", "exchange", "and"}), count);
    if (slip()) line("sync(); if ({} == 0) {}[0] -= {}; sync();", r, count, each);
    if (dice_.one_in(3) && !wraps) {
      braces("while (true)", [&] { line("if ({} >= {}) break;", use(), room); });
    } else {
      braces(spell("for (int j = 0; j < {}; j++)", wraps ? 600 / scope.size + 1 : dice_.between(1, 2)),
             [&] { use(); });
    }
    line("if ({0} >= 0 && {0} < {1}) {2}[{3} * {4} + {0}] = 7;", early, room, cells, bin, room);
  });
}

// All the threads write one element, unless the cell holds what the leader last stored.
void Generator::relay_through_cell(const Scope& scope) {
  with_cells(scope, 1, [&](const Text& cells) {
    const Text& r = scope.rank;
    const Text cell = fresh("s");
    const int leader = dice_.below(scope.size);
    const auto post = [&](const Text& where, const Text& value) {
      line("if ({} == {}{}) {}[{}] = {};", r, leader, unless_slip("", {" && key[1] > 1", " && p > 2"}), cell,
           where, value);
      if (slip())
        line("sync(); if ({} == {}) {}[{}] = 0;", dice_.among<Text>({r, r + " + (p & 1)"}),
             dice_.below(scope.size), cell, where);
      line("sync();");
    };
    const auto use = [&](const Text& where, const Text& wanted) {
      const Text got = declare("int", "y", spell("{}[{}]", cell, where));
      line("if ({} != {}) {}[0] = x;", got, wanted, cells);
      line("sync();");
    };
    line("SHARED int {}[2];", cell);
    switch (dice_.below(3)) {
      case 0:
        return braces("for (int j = 0; j < 3; j++)", [&] {
          post("j % 2", "j + 1");
          use(unless_slip("j % 2", {"0"}), "j + 1");
        });
      case 1:
        post("0", "1");
        return braces("for (int j = 0; j < 3; j++)", [&] {
          use("0", unless_slip("j + 1", {"1"}));
          post("0", "j + 2");
        });
      default:
        post("0", "1");
        post("1", "1");
        return braces("for (int j = 0; j < 4; j++)", [&] {
          use("j % 2", "1");
          if (slip()) post("j % 2", "2");
        });
    }
  });
}

// The producer takes rows until there are none, and tells its consumer each one and when to stop.
Text Generator::relay_through_slot() {
  const Text rows = array("int", "[5][32]");
  const bool has_sentinel = dice_.one_in(2);
  functions_ += "struct Order { int spare; int work; };\n";
  counters_ += "  counter next;\n";
  line("warp:1 auto mine <> {};", rows);
  const auto post = [&](const Text& value) {
    line("produce(ring) slot {{ if (rank(thread) == {}{}) slot.{} = {}; }}", dice_.among({0, 0, 7}),
         unless_slip("", {" && p > 1"}), unless_slip("work", {"spare"}), value);
  };
  braces("invoke(block)", [&] {
    line("SHARED pipeline<Order, {}> ring;", dice_.between(1, 3));
    line("at(warp:1) producer;");
    line("at(warp:1) consumer;");
    braces("invoke(producer)", [&] {
      if (slip()) post("0");
      braces("for (int j = 0; j < 9; j++)", [&] {
        line("long w = take(next, 1);");
        if (has_sentinel) line("if (w >= 5) break;");
        post(unless_slip("w < 5 ? w : -1", {"w < 5 ? w / 2 : -1", "w < 4 ? w : -1", "w < 5 ? j : -1"}));
        if (slip()) post("w < 5 ? w : -1");
        if (!has_sentinel) line("if (w >= {}) break;", about(5));
      });
      if (has_sentinel) post("-1");
    });
    braces("invoke(consumer)", [&] {
      braces(spell("for (int j = 0; j < {}; j++)", has_sentinel ? 10 : 9), [&] {
        line("int w;");
        line("consume(ring) slot {{ w = slot.work; }}");
        line("if (w {} 0) break;", unless_slip("<", {"<="}));
        line("mine[w][rank(thread)] = 7;");
      });
    });
  });
  is_deterministic_ &= !has_slipped();
  return "== 2";
}

}  // namespace safecuda::soundness

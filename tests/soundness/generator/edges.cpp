// Constructs at the edges of the language's promises: loops that never start or never end, arithmetic that
// must be exact, amounts wider than an `int`, and memory that nothing wrote.
#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {

void Generator::try_edge(const Scope& scope) {
  using G = Generator;
  if (in_function_ || scope.spans_blocks) return try_corner(scope);
  (this->*dice_.among({&G::spin_in_a_round, &G::spin_in_a_round, &G::step_by_parameter, &G::require_exactly,
                       &G::move_widely, &G::share_in_part, &G::share_in_part, &G::share_after_another,
                       &G::share_in_rounds, &G::invoke_some_groups, &G::place_tile_far,
                       &G::shrink_an_index}))(scope);
}

// One thread may never finish a round, and then no later barrier orders what it did before.
void Generator::spin_in_a_round(const Scope& scope) {
  is_wild_ = true;
  const Text& r = scope.rank;
  const Text cell = fresh("s");
  const int spinner = dice_.below(scope.size);
  const int round = dice_.between(1, 2);
  const Text stuck = dice_.among({"", " && key[5] > 1", " && p > 2"});
  braces("", [&] {
    line("SHARED int {}[1];", cell);
    line("if ({} == 0) {}[0] = 0;", r, cell);
    line("sync();");
    braces(spell("for (int j = 0; j <= {}; j++)", round), [&] {
      std::vector<Text> lines = {
          spell("while ({} == {} && j == {}{}) atomic_load(&digest[0]);", r, spinner, round, stuck),
          dice_.one_in(4) ? "sync();"
                          : spell("if ({} == {} || !(j == {}{})) sync();", r, spinner, round, stuck),
          spell("if ({} == {} && j == {}) {}[0] = x;", r, spinner, round - 1, cell)};
      if (dice_.one_in(3)) std::swap(lines[dice_.below(3)], lines[2]);
      for (const Text& text : lines) line("{}", text);
    });
    line("if ({} != {}) x += {}[0];", r, spinner, cell);
    order_rounds(scope);
  });
}

// The step may be zero or negative where the loop is not entered. If it is where it is, the loop never ends.
void Generator::step_by_parameter(const Scope& scope) {
  const Text step = declare("int", "u", dice_.among({"p % 3", "p & 3", "key[6] % 2", "min(p, 2)"}));
  const Text count = declare("int", "y", "0");
  const auto count_to = [&](int most, const Text& by) {
    line("for (int j = 0; j < {} && j < {}; j += {}) {{ {}++; {}}}", most,
         unless_slip(dice_.among({"p", "key[7]", "9"}), {scope.rank}), by, count,
         dice_.among({"", "sync(); ", "x += key[j]; "}));
  };
  is_wild_ = true;
  braces(spell("if ({} {} 0)", step, unless_slip(">", {">=", "!="})), [&] { count_to(2, step); });
  braces("else", [&] { count_to(8, "1"); });
  line("if ({} > 2) sync();", count);
}

// The loop keeps its variable in range only if that starts there.
void Generator::shrink_an_index(const Scope& /*scope*/) {
  const Text index = declare("int", "y", unless_slip("p & 7", {"(p & 7) - 3", "p % 8", "p & 15"}));
  line("for (int j = 0; j < {1}; j++) if (key[j] & 1) {0} = {0} * 2 / 3;", index, dice_.between(1, 4));
  line("x += key[{}];", index);
}

// The condition means what it does in mathematics, so a call that passes it by wrapping is wrong.
void Generator::require_exactly(const Scope& /*scope*/) {
  struct Contract {
    const char* condition;
    const char* broken;
    const char* right;
    const char* wrong;
  };
  const Contract contract = dice_.among<Contract>({
      {"v * v < 100", "({0} > 9) | ({0} < -9)", "p % 10", "(long)(p & 1) << 32"},
      {"v >= 0 && v * 4 < 32", "{0} > 7", "p & 7", "(long)(p & 1) << 62"},
      {"v >= 0 && v + 1 <= 8", "{0} > 7", "p & 7", "(p & 1) * INT64_MAX"},
      {"100 / v < 60", "{0} == 0", "(p & 3) + 2", "(p & 1) * 2"},
      {"7 % v < 3", "{0} == 0", "(p & 1) + 2", "(p & 1) * 2"},
      {"v >= 0 && (v << 60) < 8", "{0} != 0", "0", "(p & 1) * 16"},
      {"-v <= 5", "{0} < -5", "p % 5", "(p & 1) * INT64_MIN"},
  });
  // The function's own body takes every value, so its condition may be refused.
  is_wild_ = true;
  const Text name = fresh("exact");
  define_function(spell("long {}(long v) requires({})", name, contract.condition),
                  [&] { line("return v;"); });
  const Text value =
      declare("long", "y", spell("{}({})", name, dice_.one_in(3) ? contract.wrong : contract.right));
  expect_zero(spell(contract.broken, value));
}

// An amount is not cut to 32 bits.
void Generator::move_widely(const Scope& scope) {
  const Text wide = declare(
      "long", "y", spell("((long)(p & 3) << {}) + {}", dice_.among({31, 32, 32, 38}), dice_.below(3)));
  if (scope.is_warps() && dice_.one_in(2)) {
    const Text own = declare("int", "y", "__threadId");
    const Text moved = declare("int", "y",
                               spell("shuffle{}({}, {}{})", dice_.among({"", "_up", "_down", "_xor"}), own,
                                     dice_.among({"", "", "(uint64_t)", "-"}), wide));
    return expect_zero(spell("({} > 2) & ({} != {})", wide, moved, own));
  }
  const Text counter = fresh("next");
  braces("", [&] {
    line("SHARED counter {};", counter);
    const Text first = declare("long", "f", spell("take({}, {})", counter, wide));
    line("sync();");
    const Text second = declare("long", "f", spell("take({}, 1)", counter));
    expect_equal(second + " - " + first, wide);
    order_rounds(scope);
  });
}

// What nothing wrote reads as zero, whatever an earlier round or another array left in those bytes.
void Generator::share_in_part(const Scope& scope) {
  const Text& r = scope.rank;
  const Text name = fresh("s");
  const Text type = dice_.among({"int", "int", "long", "uint8_t", "int16_t"});
  const int spread = dice_.between(1, 2);
  const int size = scope.size * spread + dice_.among({0, 0, 1, 5});
  const Text writes =
      dice_.among({"({0} + j) % 2 == 0", "{0} < p + j", "{0} != j", "j == 0", "true", "key[{0} % 8] > j"});
  const bool opts_out = dice_.one_in(5);
  if (dice_.one_in(2)) {
    braces("", [&] {
      line("SHARED long dirt[{}];", size);
      line("for (int i = {}; i < {}; i += {}) dirt[i] = -1;", r, size, scope.size);
      order_rounds(scope);
    });
  }
  if (slip()) {
    return line("if ({0}) {{ SHARED int {1}[{2}]; x += {1}[{3}]; }}", nearly_uniform_condition(scope), name,
                size, r);
  }
  Scope inner = scope;
  inner.is_repeated = true;
  braces(spell("for (int j = 0; j < {}; j++)", dice_.between(1, 3)), [&] {
    line("SHARED {} {}[{}]{};", type, name, size, opts_out ? " = unwritten" : "");
    const bool adds = !opts_out && dice_.one_in(4);
    if (!opts_out && dice_.one_in(5)) {
      expect_equal(spell("{}[{} * {}]", name, r, spread), "0");
      return line("{}[{} * {}] = 9;", name, r, spread);
    }
    line("if ({}) {}[{} * {}] {} {} % 100 + 1;", spell(writes, r), name, r, spread, adds ? "+=" : "=", r);
    line("sync();");  // So every writer is here, whatever conditions stand around this.
    const Text i =
        declare("int", "i", spell("({} * {} + {}) % {}", r, dice_.between(1, 3), dice_.below(4), size));
    const Text writer = declare("int", "i", spell("{} / {}", i, spread));
    const Text is_written =
        spell("{} % {} == 0 && {} < {} && {}", i, spread, writer, scope.size, spell(writes, writer));
    const Text wanted = declare("int", "y", spell("{} ? {} % 100 + 1 : 0", is_written, writer));
    expect_equal(spell(opts_out ? "({2} ? {0}[{1}] : 0)" : "{0}[{1}]", name, i, wanted), wanted);
    order_rounds(inner);
  });
}

// An array is cleared just after another has had its bytes, and the zeros reach past its own end.
void Generator::share_after_another(const Scope& scope) {
  const Text earlier = fresh("s");
  const Text later = fresh("s");
  const int cell = dice_.below(8);
  braces("", [&] {
    line("SHARED int {}[{}];", earlier, cell + dice_.between(1, 2));
    line("if ({} == {}) {}[{}] = 7;", scope.rank, dice_.below(scope.size), earlier, cell);
    line("sync();");
    expect_equal(spell("{}[{}]", earlier, cell), "7");
    order_rounds(scope);
  });
  braces("", [&] {
    line("SHARED {} {}[{}];", dice_.among({"int", "uint8_t", "int16_t"}), later, dice_.between(1, 5));
    expect_equal(later + "[0]", "0");
  });
}

// Each round's array is the same memory.
void Generator::share_in_rounds(const Scope& scope) {
  const Text name = fresh("s");
  Scope inner = scope;
  inner.is_repeated = true;
  braces(spell("for (int j = 0; j < {}; j++)", dice_.among({"2", "min(p, 3)"})), [&] {
    line("SHARED int {}[{}];", name, scope.size);
    line("{}[{}] = x;", name, scope.rank);
    order(scope);
    line("x += {}[{}];", name, permutation(scope));
    order_rounds(inner);
  });
}

// Whole groups enter an `invoke`, even one that holds no other collective.
void Generator::invoke_some_groups(const Scope& scope) {
  const int size = divisor_of(scope.size);
  const Text group = unless_slip(spell("{} / {}", scope.rank, size), {scope.rank});
  line("if ({} % 2 == 0) invoke(thread:{}) {{ x++; }}", group, size);
}

// A position that wraps back into the array is refused or checked. One that is computed exactly is clipped.
void Generator::place_tile_far(const Scope& scope) {
  if (in_function_ || scope.spans_blocks) return try_corner(scope);
  has_tiles_ = true;
  const int count = dice_.between(1, 8);
  const int offset = dice_.between(-2, 5);
  const Text far = declare("int", "u", spell("({} & 1) * 65536", dice_.among({"p", "key[4]"})));
  const Text exact = spell("(long){} * 65536 + {}", far, offset);
  const bool wraps = dice_.one_in(3);
  is_wild_ |= wraps;
  const Text position =
      !wraps && !slip()
          ? exact
          : dice_.among({spell("{} * 65536 + {}", far, offset), spell("(int)({})", exact),
                         spell("({} << 16) + {}", far, offset), spell("(int16_t)({} + {})", far, offset)});
  const Text wanted = declare("int", "y", "0");
  line("for (long i = {0}; i < {0} + {1}; i++) if (i >= 0 && i < 8) {2} += key[i];", exact, count, wanted);
  const Text total = declare("int", "y", "0");
  switch (dice_.below(4)) {
    case 0: line("{} = sum(gather(key, iota<{}>() + ({})));", total, count, position); break;
    case 1:
      line(
          "{{ SHARED int copied[{0}]; copy(copied, key, {1}); sync(); {2} = sum(load<{0}>(copied, 0)); "
          "sync(); }}",
          count, position, total);
      break;
    case 2: line("{} = sum(load<{}>(key, {}));", total, count, declare("auto", "i", position)); break;
    default: line("{} = sum(load<{}>(key, {}));", total, count, position);
  }
  expect_equal(total, wanted);
}

}  // namespace safecuda::soundness

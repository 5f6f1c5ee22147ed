// The generator's statements within one group: control, shared memory, shuffles and counters.
#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {
namespace {

constexpr int kMaxDepth = 3;

}  // namespace

void Generator::statements(Scope scope) {
  scope.depth++;
  int count = dice_.between(2, 4);
  do {
    statement(scope);
  } while (--count > 0 && statements_left_ > 0);
}

void Generator::statement(Scope& scope) {
  const bool may_nest = --statements_left_ > 0 && scope.depth <= kMaxDepth;
  if (scope.regions.empty() && may_nest && !scope.spans_blocks) return share(scope);
  if (favours_tiles_ && !scope.regions.empty() && dice_.one_in(2)) {
    dice_.one_in(6) ? place_tile_far(scope) : touch_by_tile(scope, dice_.among(scope.regions));
    return order(scope);
  }
  if (dice_.one_in(7)) return track_value(scope);
  if (dice_.one_in(7)) return try_corner(scope);
  if (dice_.one_in(7)) return try_edge(scope);
  if (dice_.one_in(9)) return use_idiom(scope);
  if (dice_.one_in(12)) return steer_by_floats(scope);
  if (dice_.one_in(12)) return dice_.one_in(2) ? compute_twice(scope) : steer_indirectly(scope);
  const int choice = may_nest ? dice_.below(24) : dice_.below(11);
  if (choice < 9 && !scope.regions.empty()) return touch_memory(scope);
  if (choice < 10) return compute(scope);
  if (choice < 11) return exchange(scope);
  if (choice < 13) return branch(scope);
  if (choice < 16) return loop(scope);
  if (scope.spans_blocks) return touch_memory(scope);
  switch (choice) {
    case 16: return share(scope);
    case 17:
    case 18: return split(scope);
    case 19: return split_in_a_pattern(scope);
    case 20: return call_group_function(scope);
    case 21: return call_thread_function(scope);
    case 22: return call_generic_function(scope);
    default: return take(scope);
  }
}

void Generator::compute(Scope& scope) {
  switch (dice_.below(5)) {
    case 0: {
      const Text local = fresh("t");
      line("int {}[{}];", local, scope.size);
      line("{}[{}] = x;", local, any_index(scope, scope.size));
      return line("x += {}[{} / 2];", local, scope.rank);
    }
    case 1:
      return line("x += 1000 {} ({});", dice_.among({"/", "%"}),
                  unless_slip(scope.rank + " + 1", {scope.rank, "p", "x"}));
    case 2: {
      if (scope.spans_blocks || scope.alignment % scope.size != 0) return line("assert(x != p);");
      const Text name = declare(spell("thread:{} int", scope.size), "u",
                                unless_slip("p & 3", {"x & 3", "__threadId / 32 % 4"}));
      line("if ({}) {} = 1;", uniform_condition(scope), name);
      return scope.numbers.push_back({name, 3});
    }
    case 3:
      // A wider group may yet wait for these threads.
      is_wild_ |= scope.size != threads_;
      return line("if ({}) return{};",
                  unless_slip("key[3] == 3", {varying_condition(scope), "__blockId == 1"}),
                  in_function_ ? " x" : "");
    default: return line("x ^= {};", wild(scope, 3));
  }
}

void Generator::exchange(Scope& scope) {
  if (scope.spans_blocks) return compute(scope);
  const Text guard = slip() ? spell("if ({}) ", nearly_uniform_condition(scope)) : "";
  const int lane = dice_.among({0, 1, 2, 3, 16, 31, 32, -1});
  if (!scope.is_warps() || dice_.one_in(4)) {
    const Text source =
        unless_slip(spell("{}", dice_.below(scope.size)), {spell("{}", scope.size), scope.rank, "p"});
    if (!guard.empty()) return line("{}x += broadcast(x, {});", guard, source);
    return scope.numbers.push_back({declare("int", "u", spell("broadcast(x, {}) & 3", source)), 3});
  }
  if (dice_.one_in(3))
    return line("{}x += {}(x % 3{});", guard, dice_.among({"ballot", "any", "all", "match_any"}),
                dice_.one_in(2) ? " == 0" : "");
  if (!scope.regions.empty() && guard.empty() && dice_.one_in(3)) {
    const Text moved =
        unless_slip(spell("shuffle_xor({}, 1)", scope.rank),
                    {spell("shuffle({}, 0)", scope.rank), spell("shuffle_up({}, 1)", scope.rank)});
    is_wild_ = true;
    access(scope.regions.back(), declare("int", "i", moved), dice_.among({"{} = x;", "x += {};"}));
    return order(scope);
  }
  line("{}x += shuffle{}(x, {});", guard, dice_.among({"", "_up", "_down", "_xor"}),
       dice_.one_in(4) ? "x & 7" : spell("{}", lane));
}

void Generator::share(Scope scope) {
  braces("", [&] {
    Region region{fresh("s"), scope.size * dice_.among({1, 1, 2, 3}),
                  dice_.among({"int", "int", "int", "long", "int16_t", "uint8_t"})};
    if (dice_.one_in(4)) {
      region.columns = divisor_of(region.size);
      line("SHARED {} {}[{}][{}];", region.type, region.array, region.size / region.columns,
           region.columns + dice_.below(2));
    } else {
      region.size += dice_.among({0, 0, 1, 5});
      line("SHARED {} {}[{}];", region.type, region.array, region.size);
    }
    region.size == scope.size&& dice_.one_in(2) ? access(region, permutation(scope), "{} = x;")
                                                : write_all(scope, region);
    order(scope);
    scope.regions.push_back(region);
    if (statements_left_ > 0) statements(scope);
    read_any(scope, region);
    order_rounds(scope);
  });
}

void Generator::branch(const Scope& scope) {
  if (dice_.one_in(5)) {
    return braces(spell("switch ({})", unless_slip("p & 3", {"x & 3", scope.rank + " / 32"})), [&] {
      braces("case 0:", [&] { statements(scope); });
      if (dice_.one_in(2)) line("break;");
      braces("case 1:", [&] { statements(scope); });
    });
  }
  braces(spell("if ({})", uniform_condition(scope)), [&] { statements(scope); });
  if (dice_.one_in(3)) braces("else", [&] { statements(scope); });
}

void Generator::loop_body(const Scope& scope) {
  const auto jump = [&] {
    if (dice_.one_in(5)) line("if ({}) {};", uniform_condition(scope), dice_.among({"break", "continue"}));
  };
  jump();
  statements(scope);
  jump();
}

void Generator::loop(Scope scope) {
  const Text i = fresh("k");
  const Text count = unless_slip(dice_.among({"2", "3", "0", "min(p, 3)", "min(p, 3)", "(key[0] & 3)"}),
                                 {"(x & 3)", "min(" + scope.rank + ", 3)", "2 + (" + scope.rank + " == 0)"});
  scope.numbers.push_back({i, 3});
  scope.is_repeated = true;
  const auto body = [&] { loop_body(scope); };
  switch (dice_.below(8)) {
    case 0: return braces(spell("for (int {0} = {1}; {0} >= 0; {0}--)", i, count), body);
    case 1:
      line("int {} = 0;", i);
      return braces(spell("while ({} < {})", i, count), [&] {
        line("{}++;", i);
        body();
      });
    case 2:
      line("int {} = 0;", i);
      braces("do", body);
      return line("while (++{} < {});", i, count);
    case 3:
    case 4: {
      const int most = dice_.among({2, 4, 8});
      scope.numbers.back() = {i, most, true};
      return braces(spell(dice_.among({"for (int {0} = 1; {0} <= {1}; {0} *= 2)",
                                       "for (int {0} = {1}; {0} > 0; {0} >>= 1)"}),
                          i, most),
                    body);
    }
    default:
      return braces(
          spell("for ({0} {1} = 0; {1} < {2}; {1}++)", dice_.among({"int", "int", "long"}), i, count), body);
  }
}

// All takes are alike and write one value, so their order does not show in the result.
void Generator::take(const Scope& scope) {
  const int share = dice_.between(1, 2);
  const Text counter = fresh("next");
  const Text places = fresh("s");
  const int part = divisor_of(scope.size);
  braces("", [&] {
    line("SHARED counter {};", counter);
    line("SHARED int {}[{}];", places, scope.size);
    line("{}[{}] = 0;", places, scope.rank);
    order(scope);
    const Text view = lower({places, scope.size}, spell("thread:{}", part), "", scope.size, false).array;
    braces(spell("invoke(thread:{})", part), [&] {
      const Text first = declare(dice_.among({"long", "long", "int", "int8_t"}), "f",
                                 spell("take({}, {})", counter, about(part * share)));
      line("if ({0} < {1} && {0} + rank(thread) < {1}) {2}[{0} + rank(thread)] = 7;", first, scope.size,
           view);
    });
    order(scope);
    line("x += {}[{}];", places, permutation(scope));
    order_rounds(scope);
  });
}

}  // namespace safecuda::soundness

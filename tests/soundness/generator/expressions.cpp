// The generator's indices and conditions.
#include <bit>
#include <numeric>

#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {

// A different number under the group's size for each of its threads.
Text Generator::permutation(const Scope& scope) {
  const Text& r = scope.rank;
  const int size = scope.size;
  const int step = dice_.between(1, 5);
  const int even_part = size & -size;
  switch (dice_.below(11)) {
    case 0: return spell("{} - {}", about(size - 1), r);
    case 1:
      return unless_slip(spell("({} + {}) % {}", r, step, about(size)),
                         {spell("({} - {}) % {}", r, step, size)});
    case 2: return spell("{} ^ {}", r, slip() ? even_part + dice_.below(2) : dice_.below(even_part));
    case 3: {
      int factor = step + 1;
      const bool shares_a_factor = slip() && size > 1;
      while ((std::gcd(factor, size) > 1) != shares_a_factor) factor++;
      return spell("{} * {} % {}", r, factor, size);
    }
    case 4: {
      const int rows = divisor_of(size);
      return spell("{0} % {1} * {2} + {0} / {3}", r, rows, about(size / rows), about(rows));
    }
    case 5: {
      if (scope.numbers.empty()) return r;
      const Number number = dice_.among(scope.numbers);
      if (number.is_power_of_two && (number.most < even_part || slip()))
        return spell("{} ^ {}", r, number.name);
      return spell("({} + {}) % {}", r, number.name, about(size));
    }
    case 6:
      return unless_slip(spell("({} + (unsigned)p % {}) % {}", r, size, size),
                         {spell("({} + p) % {}", r, size), spell("({} + (unsigned)p) % {}", r, size),
                          spell("({} + (unsigned)x % {}) % {}", r, size, size)});
    case 7: {
      if (even_part < 4) return r;
      const int shift = std::countr_zero(static_cast<unsigned>(even_part)) / 2;
      return spell("{0} {1} (({0} >> {2}) & {3})", r, unless_slip("^", {"|", "+"}), shift, (1 << shift) - 1);
    }
    case 8:
      return unless_slip(spell("(uint16_t)({0} + 200) - 200", r),
                         {spell("(uint8_t)({0} + 250) - 250", r), spell("(int8_t)({} * 8) / 8", r)});
    default: return unless_slip(r, {r + " + 1", r + " / 2", "__threadId", "__threadId % 32", r + " & ~1"});
  }
}

// Some number under `size`, which is at least the group's.
Text Generator::any_index(const Scope& scope, int size) {
  const Text& r = scope.rank;
  const int step = dice_.between(1, 7);
  const int mask = static_cast<int>(std::bit_floor(static_cast<unsigned>(size))) - 1;
  const Text data = dice_.among<Text>({"x", "p", "key[" + r + " % 8]"});
  switch (dice_.below(12)) {
    case 0: return spell("{}", slip() ? size : dice_.below(size));
    case 1: return spell("({} * {} + 1) % {}", r, step, about(size));
    case 2: return spell("min({} + {}, {})", r, step, slip() ? size : size - 1);
    case 3: return spell("max({} - {}, {})", r, step, slip() ? -1 : 0);
    case 4: return spell("{}{} % {}", unless_slip("(unsigned)", {"", "(long)"}), data, size);
    case 5:
      return unless_slip(spell("({0} % {1} + {1}) % {1}", data, size),
                         {spell("abs({}) % {}", data, size), spell("({0} + {1}) % {1}", data, size)});
    case 6: return spell("{} & {}", data, slip() ? 2 * mask + 1 : mask);
    case 7: is_wild_ = true; return spell("key[{} % 8]", r);
    case 8: return spell("(unsigned)({}) % {}", wild(scope, 2), size);
    case 9: return spell("{0} > {1} ? {0} - {2} : 0", r, step, slip() ? step + 2 : step);
    default: return permutation(scope);
  }
}

// Any integer at all.
Text Generator::wild(const Scope& scope, int depth) {
  if (depth == 0 || dice_.one_in(5)) {
    if (!scope.numbers.empty() && dice_.one_in(3)) return dice_.among(scope.numbers).name;
    return dice_.among<Text>({scope.rank, scope.rank, scope.rank, "__threadId", "p", "__blockId", "key[1]"});
  }
  const Text inner = wild(scope, depth - 1);
  const int small = dice_.among({1, 2, 2, 3, 4, 5, 7, 8, 16, 31, 32, scope.size});
  switch (dice_.below(10)) {
    case 0:
      return spell("({}){}",
                   dice_.among({"unsigned", "long", "uint8_t", "int8_t", "int16_t", "uint64_t", "int"}),
                   inner);
    case 1:
      return spell("({} {} {})", inner, dice_.among({"+", "-", "+", "-", "^", "&", "*"}),
                   wild(scope, depth - 1));
    case 2:
      return spell("({} {} {})", inner, dice_.among({"<<", ">>"}), dice_.among({1, 1, 2, 3, 5, 28, 31, 33}));
    case 3: return spell("{}((int){}, {})", dice_.among({"min", "max", "ceil_div"}), inner, small);
    case 4:
      return spell("{}({})", dice_.among({"-", "~", "abs", "popcount", "countl_zero"}), "(int)" + inner);
    case 5:
      return spell("({} {} {})", inner, dice_.among({"+", "*", "/", "%", "&"}),
                   dice_.among({-1, -2, -3, -8, 1 << 30, INT32_MAX}));
    case 6: return spell("({} < {} ? {} : {})", wild(scope, 0), small, inner, wild(scope, 0));
    default:
      return spell("({} {} {})", inner, dice_.among({"+", "-", "*", "/", "/", "%", "%", "&", "|", "^"}),
                   small);
  }
}

Text Generator::wild_condition(const Scope& scope) {
  return spell("{} {} {}", wild(scope, 2), dice_.among({"==", "==", "<", ">=", "!="}),
               dice_.among({0, 0, 1, 2, 8, 32}));
}

Text Generator::varying_condition(const Scope& scope) {
  const int some = dice_.below(scope.size);
  return dice_.among({spell("{} < {}", scope.rank, some), spell("{} != {}", scope.rank, some),
                      spell("{} % 2 == 0", scope.rank), Text("(x & 4) == 0"), spell("{} < p", scope.rank),
                      spell("key[{} % 8] > 1", scope.rank)});
}

// It varies in the group, but looks as if it did not.
Text Generator::nearly_uniform_condition(const Scope& scope) {
  switch (dice_.below(8)) {
    case 0:
      return scope.spans_blocks ? "__blockId % 2 == 0"
                                : spell("__threadId / {} == 0", std::max(1, scope.size - 1));
    case 1: return spell("(__threadId + 1) / {} % 2 == 0", scope.size);
    case 2:
      return scope.is_warps() ? dice_.among({"any(x % 16 == 0)", "(shuffle_xor(x, 1) & 2) == 0",
                                             "(shuffle(x, 40) & 2) == 0", "(shuffle(x, 0) & 2) == 0"})
                              : "x > 0";
    case 3: {
      const Text flag = declare("int", "u", "0");
      line("if ({}) {} = 1;", varying_condition(scope), flag);
      return flag + " == 0";
    }
    case 4: {
      const Text count = declare("int", "u", "0");
      line("for (int j = {}; j < 3; j++) {}++;", scope.rank, count);
      return count + " > 1";
    }
    case 5:
      if (in_function_) return "x < 0";
      is_deterministic_ = false;
      return "atomic_add(&digest[0], 1) % 2 == 0";
    default: return varying_condition(scope);
  }
}

Text Generator::uniform_condition(const Scope& scope) {
  if (slip()) return nearly_uniform_condition(scope);
  if (!scope.numbers.empty() && dice_.one_in(2)) {
    return spell("{} {} 1", dice_.among(scope.numbers).name, dice_.among({"==", "!=", ">", "% 2 =="}));
  }
  switch (scope.spans_blocks ? dice_.below(2) : dice_.below(8)) {
    case 0: return spell("p {} {}", dice_.among({">", "<", "% 3 =="}), dice_.below(3));
    case 1: return spell("key[{}] > 1", dice_.below(8));
    case 2: return "__blockId % 2 == 0";
    case 3: return spell("(__threadId - {}) / {} % 2 == 0", scope.rank, scope.size);
    case 4: return spell("(broadcast(x, {}) & 2) == 0", dice_.below(scope.size));
    case 5: return scope.is_warps() && scope.size <= 32 ? "any(x % 16 == 0)" : "p != 1";
    case 6: {
      if (scope.regions.empty() || !scope.regions.back().limit.empty()) return "p >= 0";
      const Text flag = declare("bool", "u", spell("({} & 2) == 0", scope.regions.back().element("0")));
      order(scope);
      return flag;
    }
    default: is_wild_ = true; return wild_condition(scope);
  }
}

}  // namespace safecuda::soundness

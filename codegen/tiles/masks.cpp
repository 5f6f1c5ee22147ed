#include "codegen/tiles/masks.h"

#include <algorithm>
#include <set>

#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

// A branch and its test must cost much less than the selects.
constexpr size_t kLeastConditions = 12;
constexpr size_t kConditionsForEachTest = 6;
constexpr int64_t kLargestOffset = 1 << 20;

// An integer as a constant plus and minus some others, in the arithmetic of its type.
struct Offset {
  std::vector<int> terms{};  // Sorted. Each is the index of an operation, complemented if it is subtracted.
  Wide constant = 0;

  void add(const Function& kernel, OpId value, bool is_added, int depth = 6) {
    const Op& op = kernel[value];
    if (const std::optional<Wide> known = constant_integer(kernel, value);
        known > -kLargestOffset && known < kLargestOffset) {
      constant += is_added ? *known : -*known;
    } else if (depth > 0 && (op.kind == OpKind::Add || op.kind == OpKind::Sub)) {
      add(kernel, op.left(), is_added, depth - 1);
      add(kernel, op.right(), is_added == (op.kind == OpKind::Add), depth - 1);
    } else if (depth > 0 && op.kind == OpKind::Convert && op.type == Type::I64 &&
               kernel[op.operand()].type == Type::I32 && kernel[op.operand()].exact) {
      add(kernel, op.operand(), is_added, 1);
    } else {
      const int term = is_added ? value.index : ~value.index;
      terms.insert(std::ranges::lower_bound(terms, term), term);
    }
  }
};

// The values of one side of some comparisons, which differ only by constants.
using Comparands = std::map<Wide, OpId>;

class Comparisons {
 public:
  explicit Comparisons(const Function& kernel) : kernel_(kernel) {}

  // False if the condition is not made of comparisons of integers.
  bool add(OpId condition) {
    const Op& op = kernel_[condition];
    if (op.kind == OpKind::And) return add(op.left()) && add(op.right());
    if ((op.kind != OpKind::Lt && op.kind != OpKind::Le) || size_of(kernel_[op.left()].type) < 4 ||
        !is_integer(kernel_[op.left()].type))
      return false;
    Offset left;
    Offset right;
    left.add(kernel_, op.left(), true);
    right.add(kernel_, op.right(), true);
    auto& [lower, upper] = groups_[{op.kind == OpKind::Lt, kernel_[op.left()].type, left.terms, right.terms}];
    lower[left.constant] = op.left();
    upper[right.constant] = op.right();
    return true;
  }

  size_t tests() const { return groups_.size(); }

  // Unless a side wraps between its least constant and its greatest, the closest two decide.
  OpId add_all_hold(ThreadCode& code) const {
    OpId all = code.boolean(true);
    for (const auto& [key, sides] : groups_) {
      for (const Comparands* side : {&sides.first, &sides.second}) {
        if (side->size() > 1)
          all = code.both(all, code.binary(OpKind::Le, side->begin()->second, side->rbegin()->second));
      }
      all = code.both(all, code.binary(std::get<0>(key) ? OpKind::Lt : OpKind::Le,
                                       sides.first.rbegin()->second, sides.second.begin()->second));
    }
    return all;
  }

 private:
  using Terms = decltype(Offset::terms);

  const Function& kernel_;
  // By whether they are strict, their type, and the terms of each side.
  std::map<std::tuple<bool, Type, Terms, Terms>, std::pair<Comparands, Comparands>> groups_;
};

}  // namespace

Registers select_unless_interior(ThreadCode& code, const Registers& conditions, const Registers& then,
                                 const Registers& otherwise) {
  const std::set<OpId> distinct(conditions.begin(), conditions.end());
  Comparisons comparisons(code.function());
  if (distinct.size() < kLeastConditions ||
      !std::ranges::all_of(distinct, [&](OpId condition) { return comparisons.add(condition); }) ||
      comparisons.tests() * kConditionsForEachTest > conditions.size())
    return {};
  const OpId is_interior = comparisons.add_all_hold(code);
  if (code.constant_of(is_interior)) return {};
  const Registers results = add_variables(code, then);
  code.when(code.negation(is_interior), [&] {
    for (size_t i = 0; i < results.size(); i++)
      code.set(results[i], code.select(conditions[i], then[i], otherwise[i]));
  });
  return get_each(code, results);
}

}  // namespace safecuda::codegen

// With `0 <= e && e < n` as a check, `for (e = first; e < end; e++) body` becomes
//
//   if (0 <= first && end - 1 < n) the loop without that check; else the loop as written
//
// What is compared must be linear in the counter. Then it holds in every trip if it does at both ends, and if
// no step of its arithmetic wraps there.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "codegen/analysis/integers.h"
#include "codegen/analysis/neighbours.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

// No sum of numbers within the first, and no product of numbers within the second, wraps in 64 bits.
constexpr Wide kLargestTerm = Wide{1} << 61;
constexpr Wide kLargestFactor = Wide{1} << 31;

// How a value follows the counter.
enum class Degree : uint8_t { Fixed, Linear, Other };

class CheckHoister {
 public:
  CheckHoister(Builder& b, const std::set<OpId>& written, OpId loop)
      : b_(b), written_(written), loop_(loop), rule_(b[loop]) {
    walk(kernel_, {loop}, [&](OpId id) {
      const Op& op = kernel_[id];
      if (op.kind == OpKind::Set || op.kind == OpKind::Asm)
        assigned_.insert(op.operands.begin(), op.operands.end());
      degrees_[id] = Degree::Other;
    });
    degrees_[loop] = Degree::Linear;
    walk(kernel_, kernel_[loop].body(), [&](OpId id) { degrees_[id] = find_degree(kernel_[id]); });
  }

  // Appends what stands for the loop, and gives the copy. Gives nothing if the loop should stay as it is.
  OpId hoist() {
    find_checks(kernel_[loop_].body());
    if (checks_.empty() || !has_positive_step(kernel_, kernel_[loop_]) || !can_copy_loop(kernel_, loop_))
      return {};

    all_hold_ = b_.boolean(true);
    // No trip goes further. If the loop is not entered, it does not matter what the test gives.
    const Wide inward = rule_.down ? -rule_.slack() : rule_.slack();
    for (const OpId counter : {widened(rule_.start), b_.plus(widened(rule_.bound), inward)}) {
      at_end_ = {{loop_, counter}};
      for (const OpId check : checks_) require(holds(obligation_parts(kernel_[check]).condition));
    }
    const OpId copy = unchecked_copy();
    walk(kernel_, {loop_}, [&](OpId id) {
      if (kernel_[id].kind == OpKind::For && !constant_trips(kernel_, CountedLoop(kernel_[id])))
        kernel_[id].info<LoopInfo>().unroll = 1;
    });
    kernel_[b_.add(OpKind::If, Type::Void, {all_hold_})].regions = {{copy}, {loop_}};
    return copy;
  }

 private:
  Degree degree_of(OpId value) const { return degrees_.contains(value) ? degrees_.at(value) : Degree::Fixed; }

  bool reads_constant(const Op& op) const {
    if (op.kind != OpKind::Load || op.info<AccessInfo>().unsafe) return false;
    const OpId storage = access_parts(kernel_, op).storage;
    return kernel_[storage].kind == OpKind::Buffer && !written_.contains(storage);
  }

  Degree find_degree(const Op& op) const {
    using enum OpKind;
    if (op.kind == Get)
      return assigned_.contains(op.operand()) || degrees_.contains(op.operand()) ? Degree::Other
                                                                                 : Degree::Fixed;
    if (op.kind == Check)
      return degree_of(obligation_parts(op).condition) == Degree::Fixed ? Degree::Fixed : Degree::Other;
    if (op.kind != Const && !is_primitive(op.kind) && !is_of(op.kind, OpClass::Position) &&
        !reads_constant(op))
      return Degree::Other;
    const auto count = [&](Degree degree) {
      return std::ranges::count(op.operands, degree, [&](OpId operand) { return degree_of(operand); });
    };
    if (count(Degree::Other) > 0) return Degree::Other;
    if (count(Degree::Linear) == 0) return Degree::Fixed;
    const bool is_linear = op.kind == Add || op.kind == Sub || op.kind == Convert ||
                           (op.kind == Mul && count(Degree::Linear) == 1);
    return is_linear && is_integer(op.type) ? Degree::Linear : Degree::Other;
  }

  // Whether the trips in which it holds are consecutive.
  bool is_range(OpId condition) const {
    const Op& op = kernel_[condition];
    if (degree_of(condition) == Degree::Fixed) return true;
    if (op.kind == OpKind::And) return is_range(op.left()) && is_range(op.right());
    return (op.kind == OpKind::Lt || op.kind == OpKind::Le) && degree_of(op.left()) != Degree::Other &&
           degree_of(op.right()) != Degree::Other;
  }

  // Under a condition on the counter, a check need not hold at the ends. In a short loop that guards a tail,
  // which few threads have.
  void find_checks(const Region& region) {
    for (const OpId id : region) {
      const Op& op = kernel_[id];
      if (op.kind == OpKind::Check && is_range(obligation_parts(op).condition)) checks_.push_back(id);
      if (op.kind == OpKind::If && is_range(op.operand()) && !is_short_loop(kernel_, loop_)) continue;
      for (const Region& inner : op.regions) find_checks(inner);
    }
  }

  void require(OpId condition) { all_hold_ = b_.both(all_hold_, condition); }

  OpId within(OpId number, Type type, Wide largest) {
    require(b_.binary(OpKind::Le, b_.i64(std::max(min_of(type), -largest)), number));
    require(b_.binary(OpKind::Le, number, std::min(max_of(type), largest)));
    return number;
  }

  OpId widened(OpId value) {
    const OpId wide = b_.convert(value, Type::I64);
    return size_of(b_[value].type) < 8 ? wide : within(wide, b_[value].type, kLargestTerm);
  }

  // A Fixed value before the loop, without the checker's facts, which held only in place.
  OpId before_loop(OpId value) {
    if (!degrees_.contains(value)) return value;
    if (const auto found = copied_.find(value); found != copied_.end()) return found->second;
    const Op& op = kernel_[value];
    if (op.kind == OpKind::Check) return before_loop(obligation_parts(op).condition);
    Registers operands = mapped(op.operands, [&](OpId operand) { return before_loop(operand); });
    // The loop might not have made this load.
    if (op.kind == OpKind::Load) {
      const AccessParts parts = access_parts(kernel_, operands);
      Access access = {parts.array,
                       b_.both(parts.guard, add_is_inside(b_, parts)),
                       {parts.coordinates.begin(), parts.coordinates.end()}};
      operands = access.operands();
    }
    return copied_[value] = b_.at(op.span).add(op.kind, op.type, std::move(operands), op.attribute);
  }

  // As an I64, at the present end.
  OpId number(OpId value) {
    if (degree_of(value) == Degree::Fixed) return widened(before_loop(value));
    if (const auto found = at_end_.find(value); found != at_end_.end()) return found->second;
    const Op& op = kernel_[value];
    const Registers operands = mapped(op.operands, [&](OpId operand) {
      return op.kind == OpKind::Mul ? within(number(operand), Type::I64, kLargestFactor) : number(operand);
    });
    const OpId result =
        op.kind == OpKind::Convert ? operands.front() : b_.binary(op.kind, operands[0], operands[1]);
    return at_end_[value] = within(result, op.type, kLargestTerm);
  }

  OpId holds(OpId condition) {
    if (degree_of(condition) == Degree::Fixed) return before_loop(condition);
    const Op& op = kernel_[condition];
    const Registers sides =
        mapped(op.operands, [&](OpId id) { return op.kind == OpKind::And ? holds(id) : number(id); });
    return b_.binary(op.kind, sides.front(), sides.back());
  }

  // Whether it says that the counter is not negative.
  bool shows_sign(OpId condition) const {
    const Op& op = kernel_[condition];
    if (op.kind == OpKind::And) return shows_sign(op.left()) || shows_sign(op.right());
    return op.kind == OpKind::Le && constant_integer(kernel_, op.left()) == 0 &&
           are_equal(kernel_, op.right(), loop_);
  }

  OpId unchecked_copy() {
    Replacements copies;
    const OpId copy = clone(kernel_, loop_, copies);
    for (const OpId check : checks_) {
      Op& op = kernel_[copies.at(check)];
      op = {.kind = OpKind::Const, .type = Type::Bool, .span = op.span, .attribute = Bits{1}};
    }
    // LLVM then knows that the trips of an unrolled loop read at constant distances.
    const auto tests_sign = [&](OpId check) {
      return shows_sign(obligation_parts(kernel_[check]).condition);
    };
    if (!rule_.down && !is_non_negative(kernel_, rule_.start) && std::ranges::any_of(checks_, tests_sign)) {
      const OpId start = b_.add(OpKind::Max, rule_.type, {rule_.start, b_.zero(rule_.type)});
      kernel_[start].range = Range{0, static_cast<int64_t>(max_of(rule_.type))};
      kernel_[copy].operands.front() = start;
    }
    return copy;
  }

  Builder& b_;
  Function& kernel_ = b_.function();
  const std::set<OpId>& written_;
  OpId loop_;
  CountedLoop rule_;
  std::unordered_set<OpId> assigned_;
  std::unordered_map<OpId, Degree> degrees_;  // Of the loop and all in it.
  std::vector<OpId> checks_;
  OpId all_hold_{};
  Replacements copied_;
  Replacements at_end_;
};

// Outer loops first, and then only inside their copies, so a nest grows by one copy for each level.
void hoist_in(Function& kernel, const std::set<OpId>& written, Region& region) {
  for (const OpId id : std::exchange(region, {})) {
    Builder b(kernel, region, kernel[id].span);
    const OpId copy = kernel[id].kind == OpKind::For ? CheckHoister(b, written, id).hoist() : OpId{};
    if (!copy) region.push_back(id);
    for (Region& inner : kernel[copy ? copy : id].regions) hoist_in(kernel, written, inner);
  }
}

}  // namespace

void hoist_checks(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  if (contains(kernel, kernel.body, OpKind::Check)) hoist_in(kernel, written_storages(kernel), kernel.body);
}

}  // namespace safecuda::codegen

#include "codegen/analysis/index_runs.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "codegen/analysis/boxes.h"
#include "codegen/analysis/integers.h"
#include "codegen/analysis/uses.h"

namespace safecuda::codegen {
namespace {

constexpr int64_t kLargestMultiple = int64_t{1} << 20;

// How a value behaves in each run of neighbours along one axis of its tile. Runs start at multiples of their
// length.
struct Course {
  enum class Kind : uint8_t {
    Level,   // One value throughout.
    Rising,  // It counts up by 1, from a multiple of the length. So no wrap falls inside a run.
    Any,
  };
  Kind kind = Kind::Any;
  int64_t multiple = 1;        // A power of two that divides each value. It is 1 if they rise.
  std::optional<Wide> most{};  // The greatest value, if none is negative.

  bool is_level() const { return kind == Kind::Level; }
  bool rises() const { return kind == Kind::Rising; }
};

class Courses {
 public:
  Courses(const Function& kernel, int length) : kernel_(kernel), length_(length) {}

  Course of_offsets(OpId tile) {
    const Op& op = kernel_[tile];
    const int axis = static_cast<int>(op.shape.size()) - 1;
    if (op.kind != OpKind::Map) return of_tile(tile, axis);
    const OpId value = without_far_clamps(yield_of(kernel_, op.body()));
    const OpId unmasked = masked_tile(tile, value);
    if (!unmasked) return of_element(tile, value, axis);
    is_cut_ |= !of_element(tile, select_parts(kernel_[value]).condition, axis).is_level();
    return of_offsets(unmasked);
  }

  // Whether some offsets that it was asked about have a mask, which may leave out a part of a run.
  bool is_cut() const { return is_cut_; }

 private:
  using enum Course::Kind;

  // The tile whose elements the value is, except where a mask puts them outside every array.
  OpId masked_tile(OpId map, OpId value) const {
    if (kernel_[value].kind != OpKind::Select) return {};
    const SelectParts parts = select_parts(kernel_[value]);
    const Op& kept = kernel_[parts.then];
    if (kept.kind != OpKind::Element || constant_integer(kernel_, parts.otherwise) != kMaskedOut) return {};
    const OpId tile = kernel_[map].operands[kept.info<Index>().value];
    return kernel_[tile].shape == kernel_[map].shape ? tile : OpId{};
  }

  // What such a clamp changes is outside every array both before and after.
  OpId without_far_clamps(OpId value) const {
    constexpr Wide kFar = Wide{1} << 60;
    const Op& op = kernel_[value];
    if (op.kind == OpKind::Convert && kernel_[op.operand()].type == Type::U64)
      return without_far_clamps(op.operand());
    if (op.kind != OpKind::Min && op.kind != OpKind::Max) return value;
    const Wide bound = constant_integer(kernel_, op.right()).value_or(0) * (op.kind == OpKind::Min ? 1 : -1);
    return bound >= kFar && bound % length_ == 0 ? without_far_clamps(op.left()) : value;
  }

  // Along an axis whose extent is a multiple of the length, or 1.
  Course of_tile(OpId tile, int axis) {
    const Op& op = kernel_[tile];
    Course course = of_operation(tile, axis);
    if (op.shape[axis] == 1) course.kind = Level;
    return course;
  }

  Course of_operation(OpId tile, int axis) {
    const Op& op = kernel_[tile];
    if (op.kind == OpKind::Map) return of_element(tile, yield_of(kernel_, op.body()), axis);
    if (op.kind == OpKind::Broadcast) return of_tile(op.operand(), axis);
    if (op.kind == OpKind::Permute) return of_tile(op.operand(), op.info<AxisOrder>().axes[axis]);
    if (op.kind == OpKind::Reshape) return of_reshaped(op, axis);
    if (op.kind != OpKind::Gather) return {};
    const auto is_level = [&](OpId offsets) { return of_tile(offsets, axis).is_level(); };
    return {std::ranges::all_of(tile_access_parts(kernel_, op).offsets, is_level) ? Level : Any};
  }

  // The runs are those of the operand's axis that has as many elements after it.
  Course of_reshaped(const Op& op, int axis) {
    const Shape& from = kernel_[op.operand()].shape;
    const auto after = [](const Shape& shape, int at) {
      return std::accumulate(shape.begin() + at + 1, shape.end(), int64_t{1}, std::multiplies{});
    };
    for (int source = 0; op.shape[axis] > 1 && std::cmp_less(source, from.size()); source++) {
      if (after(from, source) == after(op.shape, axis) && from[source] % length_ == 0)
        return of_tile(op.operand(), source);
    }
    return {Any, of_tile(op.operand(), 0).multiple};
  }

  Course of_element(OpId map, OpId value, int axis) {
    const auto [known, is_new] = known_.try_emplace({map, value, axis});
    return is_new ? known->second = compute(map, value, axis) : known->second;
  }

  bool is_inside(OpId map, OpId value) const {
    return contains(kernel_, kernel_[map].body(), [&](OpId id) { return id == value; });
  }

  // By the checker's facts.
  std::optional<Wide> known_most(OpId value) const {
    const Op& op = kernel_[value];
    if (!is_integer(op.type) || !is_non_negative(kernel_, value)) return std::nullopt;
    return constant_integer(kernel_, value).value_or(op.range ? op.range->high : max_of(op.type));
  }

  static std::optional<Wide> most_of(const Op& op, std::span<const Course> parts) {
    using enum OpKind;
    const Wide left = parts.front().most.value_or(-1);
    const Wide right = parts.back().most.value_or(-1);
    if (!is_integer(op.type) || std::min(left, right) < 0 || std::max(left, right) > max_of(Type::I64))
      return std::nullopt;
    const Wide most = op.kind == Add ? left + right : op.kind == Mul ? left * right : left;
    const bool is_known = op.kind == Add || op.kind == Mul || op.kind == Div || op.kind == Rem ||
                          op.kind == Shr || op.kind == Convert;
    return is_known && most <= max_of(op.type) ? std::optional(most) : std::nullopt;
  }

  Course compute(OpId map, OpId value, int axis) {
    const Op& op = kernel_[value];
    if (!is_inside(map, value) || op.kind == OpKind::Const)
      return {Level, known_multiple(kernel_, value), known_most(value)};
    if (op.kind == OpKind::Element) return of_tile(kernel_[map].operands[op.info<Index>().value], axis);
    if (op.kind == OpKind::Coordinate) {
      const int own = op.info<Index>().value;
      if (kernel_[map].shape[own] == 1) return {Level, kLargestMultiple, 0};
      return {own != axis                               ? Level
              : kernel_[map].shape[axis] % length_ == 0 ? Rising
                                                        : Any,
              1, kernel_[map].shape[own] - 1};
    }
    if (op.kind == OpKind::Check) return of_element(map, obligation_parts(op).condition, axis);
    // An array of the function's own is another for each element.
    const bool reads_common = op.kind == OpKind::Load && !is_inside(map, access_parts(kernel_, op).storage);
    if (!is_primitive(op.kind) && !reads_common) return {};
    const Operands operands = Operands(op.operands).subspan(op.kind == OpKind::Load ? 1 : 0);
    const std::vector<Course> parts = mapped(operands, [&](OpId id) { return of_element(map, id, axis); });
    const int64_t multiple = multiple_of(op, parts);
    const std::optional<Wide> most = known_most(value)         ? known_most(value)
                                     : op.kind == OpKind::Load ? std::nullopt
                                                               : most_of(op, parts);
    if (std::ranges::all_of(parts, &Course::is_level)) return {Level, multiple, most};
    const Course::Kind kind = op.kind == OpKind::Load ? Any : kind_of(op, parts);
    return {kind, kind == Rising ? 1 : multiple, most};
  }

  int64_t multiple_of(const Op& op, std::span<const Course> parts) const {
    using enum OpKind;
    if (!is_integer(op.type) || op.kind == Load || !is_integer(kernel_[op.operands.back()].type)) return 1;
    const int64_t left = parts.front().multiple;
    const int64_t right = parts.back().multiple;
    if (op.kind == Mul) return std::min(left * right, kLargestMultiple);
    if (op.kind == And) return std::max(left, right);
    if (op.kind == Select) return std::min(parts[1].multiple, right);
    if (op.kind == Shl) {
      const Wide count = constant_integer(kernel_, op.right()).value_or(0) & (8 * size_of(op.type) - 1);
      return std::min(left << std::min<Wide>(count, 20), kLargestMultiple);
    }
    const bool keeps_low_zeros = op.kind == Add || op.kind == Sub || op.kind == Min || op.kind == Max ||
                                 op.kind == Or || op.kind == Xor || op.kind == Rem || op.kind == Neg ||
                                 op.kind == Convert;
    return keeps_low_zeros ? std::min(left, right) : 1;
  }

  // Of a primitive with some operand that is not level.
  Course::Kind kind_of(const Op& op, std::span<const Course> parts) const {
    using enum OpKind;
    if (op.kind == Select) return parts[0].is_level() && parts[1].rises() && parts[2].rises() ? Rising : Any;
    if (op.kind == Convert) return parts[0].rises() && is_integer(op.type) ? Rising : Any;
    if (parts.size() != 2) return Any;
    const auto is_in_step = [&](const Course& course) {
      return course.is_level() && course.multiple % length_ == 0;
    };
    if (is_in_step(parts[0]) && parts[1].rises())
      return op.kind == Add || op.kind == Or || op.kind == Xor ? Rising : op.kind == Le ? Level : Any;
    if (!parts[0].rises() || !parts[1].is_level()) return Any;

    const std::optional<Wide> constant = constant_integer(kernel_, op.right());
    if (op.kind == And && constant && (*constant + 1) % length_ == 0) return Rising;
    if (op.kind == Le && constant && (*constant + 1) % length_ == 0) return Level;
    if (op.kind == Mul && constant == 1) return Rising;
    if (op.kind == Shr && constant >= 0 && constant < Wide{8} * size_of(op.type) &&
        Wide{1} << *constant >= length_)
      return Level;
    if (!is_in_step(parts[1])) return Any;
    if (op.kind == Add || op.kind == Sub || op.kind == Or || op.kind == Xor) return Rising;
    if (op.kind == Lt || op.kind == And) return Level;
    // A quotient rounds toward zero, so it changes inside the runs of negative numbers. A zero divisor gives
    // 0.
    if (!parts[0].most) return Any;
    const std::optional<Range> divisor = kernel_[op.right()].range;
    const bool divides = op.exact || constant.value_or(0) != 0 || (divisor && divisor->low > 0);
    return op.kind == Div ? Level : op.kind == Rem && divides ? Rising : Any;
  }

  const Function& kernel_;
  int length_;
  bool is_cut_ = false;
  std::map<std::tuple<OpId, OpId, int>, Course> known_;
};

}  // namespace

IndexedRun widest_indexed_run(const Function& kernel, Variant variant, const Op& box, Operands offsets) {
  // The offsets may lead to any row.
  Op anywhere = box;
  anywhere.shape.assign(box.shape.size(), 2);
  for (int run = std::gcd(widest_run(kernel, variant, anywhere), kernel[offsets.back()].shape.back());
       run > 1; run /= 2) {
    Courses courses(kernel, run);
    const auto is_level = [&](OpId tile) { return courses.of_offsets(tile).is_level(); };
    if (has_edges_in_step(kernel, variant, box, run) && courses.of_offsets(offsets.back()).rises() &&
        std::ranges::all_of(offsets.first(offsets.size() - 1), is_level))
      return {run, courses.is_cut()};
  }
  return {};
}

}  // namespace safecuda::codegen

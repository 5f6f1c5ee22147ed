#include "codegen/analysis/boxes.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "codegen/analysis/integers.h"

namespace safecuda::codegen {
namespace {

constexpr int kAnyZeros = 20;
constexpr int64_t kAnyMultiple = int64_t{1} << kAnyZeros;

// Wrapping keeps low bits, so this needs no operation to be exact.
class Multiples {
 public:
  explicit Multiples(const Function& kernel) : kernel_(kernel) {}

  // A variable is first taken to be a multiple of everything, and then of less until its assignments agree.
  int64_t settle(OpId value) {
    for (;;) {
      known_.clear();
      lowered_ = false;
      const int64_t multiple = of(value);
      if (!lowered_) return multiple;
    }
  }

 private:
  int64_t of(OpId value) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const Op& op = kernel_[value];
    if (op.kind == OpKind::Var) return of_variable(value);
    const int64_t multiple =
        is_integer(op.type) && !op.is_tile() ? std::max(compute(op), admitted(value)) : 1;
    return known_[value] = std::min(multiple, kAnyMultiple);
  }

  int64_t compute(const Op& op) {
    using enum OpKind;
    const OpKind kind = op.kind;
    if (kind == Const) return int64_t{1} << std::countr_zero(op.info<Bits>() | kAnyMultiple);
    if (kind == Get || kind == Neg || kind == Abs || kind == Convert) return of(op.operand());
    if (kind == Mul) return of(op.left()) * of(op.right());
    if (kind == And) return std::max(of(op.left()), of(op.right()));
    if (kind == Select) return std::min(of(select_parts(op).then), of(select_parts(op).otherwise));
    if (kind == For) return std::min(of(CountedLoop(op).start), of(CountedLoop(op).step));
    if (kind == Add || kind == Sub || kind == Min || kind == Max || kind == Or || kind == Xor || kind == Rem)
      return std::min(of(op.left()), of(op.right()));
    if (kind != Shl && kind != Shr && kind != Div) return 1;
    const std::optional<Wide> right = constant_integer(kernel_, op.right());
    const int count = static_cast<int>(right.value_or(0) & (8 * size_of(op.type) - 1));
    const int64_t left = of(op.left());
    if (kind == Shl) return left << std::min(count, kAnyZeros);
    const Wide divisor = kind == Div ? right.value_or(0) : right ? Wide{1} << count : 0;
    return divisor > 0 && left % divisor == 0 ? left / static_cast<int64_t>(divisor) : 1;
  }

  // During a rewrite the body is not whole, and a new variable's later assignments do not exist yet.
  int64_t of_variable(OpId variable) {
    if (kernel_.ops_before_rewrite && std::cmp_greater_equal(variable.index, *kernel_.ops_before_rewrite))
      return 1;
    const int64_t assumed = known_[variable] = assumed_.try_emplace(variable, kAnyMultiple).first->second;
    int64_t multiple = std::min(assumed, of(kernel_[variable].operand()));
    for (const Op& op : kernel_.ops) {
      if (op.kind == OpKind::Set && set_parts(op).variable == variable)
        multiple = std::min(multiple, of(set_parts(op).value));
      if (op.kind == OpKind::Asm && std::ranges::count(op.operands, variable) != 0) multiple = 1;
    }
    lowered_ |= multiple < assumed;
    return known_[variable] = assumed_[variable] = multiple;
  }

  // From `requires(n % 8 == 0)`.
  int64_t admitted(OpId value) const {
    int64_t multiple = 1;
    if (kernel_[value].kind != OpKind::Param) return multiple;
    for (const OpId id : kernel_.setup) {
      if (kernel_[id].kind == OpKind::Admit)
        multiple = std::max(multiple, stated(kernel_[obligation_parts(kernel_[id]).condition], value));
    }
    return multiple;
  }

  int64_t stated(const Op& condition, OpId value) const {
    if (condition.kind == OpKind::And)
      return std::max(stated(kernel_[condition.left()], value), stated(kernel_[condition.right()], value));
    if (condition.kind != OpKind::Eq || constant_integer(kernel_, condition.right()) != 0) return 1;
    const Op& rest = kernel_[condition.left()];
    if (rest.kind != OpKind::Rem) return 1;
    // A contract computes in 64 bits.
    const Op& dividend = kernel_[rest.left()];
    const bool is_widened = dividend.kind == OpKind::Convert && dividend.type == Type::I64;
    if ((is_widened ? dividend.operand() : rest.left()) != value) return 1;
    return std::gcd(static_cast<int64_t>(constant_integer(kernel_, rest.right()).value_or(1)), kAnyMultiple);
  }

  const Function& kernel_;
  std::unordered_map<OpId, int64_t> known_;
  std::unordered_map<OpId, int64_t> assumed_;
  bool lowered_ = false;
};

std::optional<Range> range_of(const Function& kernel, OpId value) {
  const Op& op = kernel[value];
  if (const auto constant = constant_integer(kernel, value); constant && op.type != Type::U64)
    return Range{static_cast<int64_t>(*constant), static_cast<int64_t>(*constant)};
  if (op.range) return op.range;
  if (op.kind == OpKind::Convert && op.type == Type::I64 && is_integer(kernel[op.operand()].type))
    return range_of(kernel, op.operand());
  return std::nullopt;
}

// The least that `larger - smaller` can be, where that is known.
std::optional<Wide> least_distance(const Function& kernel, OpId smaller, OpId larger) {
  const LinearForm form = difference_of(kernel, larger, smaller);
  std::optional<Wide> least = static_cast<int64_t>(form.constant);
  for (const auto& [term, bits] : form.terms) {
    const auto factor = static_cast<int64_t>(bits);
    if (const std::optional<Range> range = range_of(kernel, term); range && least) {
      *least += Wide{factor} * (factor > 0 ? range->low : range->high);
    } else if (factor < 0 || !is_non_negative(kernel, term)) {
      least = std::nullopt;
    }
  }
  const std::optional<Range> from = range_of(kernel, smaller);
  const std::optional<Range> to = range_of(kernel, larger);
  return from && to ? std::max(least, std::optional(Wide{to->low} - from->high)) : least;
}

// Whether the last extent is a pitch that the aligned variant assumes to be wide.
bool is_assumed_pitch(const Function& kernel, Variant variant, const BoxParts& parts, OpId value) {
  const ArrayParts array = array_parts(kernel[parts.array]);
  const size_t rank = array.strides.size();
  if (variant != Variant::Aligned || kernel[parts.storage].kind != OpKind::Buffer || rank < 2 ||
      constant_of(kernel, array.strides[rank - 2]))
    return false;
  const Parameter& parameter = kernel.plan.parameters[kernel[parts.storage].info<ParamRef>().parameter];
  return parameter.strides.empty() && parameter.extents.size() == rank &&
         are_equal(kernel, value, array.extents.back());
}

bool ends_in_step(const Function& kernel, Variant variant, const Op& box, int count) {
  const BoxParts parts = box_parts(kernel, box);
  const int bytes = count * size_of(array_info(kernel, box).element);
  return known_multiple(kernel, parts.high.back()) % count == 0 ||
         (kWideAccessBytes % bytes == 0 && is_assumed_pitch(kernel, variant, parts, parts.high.back()));
}

}  // namespace

OpId shared_storage_of(const Function& kernel, OpId view) {
  OpId storage = storage_under(kernel, view);
  while (kernel[storage].kind == OpKind::Slot || kernel[storage].kind == OpKind::Pipeline)
    storage = kernel[storage].operand();
  return kernel[storage].kind == OpKind::Shared ? storage : OpId{};
}

int64_t known_multiple(const Function& kernel, OpId value) { return Multiples(kernel).settle(value); }

int widest_run(const Function& kernel, Variant variant, const Op& box) {
  const BoxParts parts = box_parts(kernel, box);
  const auto& info = array_info(kernel, box);
  const Operands strides = array_parts(kernel[parts.array]).strides;
  const OpKind storage = kernel[parts.storage].kind;
  const int size = size_of(info.element);
  const bool is_assumed = storage == OpKind::Buffer && variant == Variant::Aligned;
  if (storage == OpKind::Local || (storage == OpKind::Buffer && !is_assumed) ||
      constant_integer(kernel, strides.back()) != size)
    return 1;
  int64_t bytes = std::gcd<int64_t>(kWideAccessBytes, info.offset);
  if (storage == OpKind::Slot)
    bytes = std::gcd(bytes, kernel[kernel[parts.storage].operand()].info<PipelineInfo>().slot_bytes);
  if (storage == OpKind::Part)
    bytes = std::gcd(bytes, known_multiple(kernel, part_parts(kernel[parts.storage]).offset));
  const size_t spanned_from = strides.size() - box.shape.size();
  for (size_t d = 0; d < strides.size(); d++) {
    const std::optional<Wide> stride = constant_integer(kernel, strides[d]);
    if (!stride && is_assumed) continue;
    const int64_t step = known_multiple(kernel, strides[d]);
    const bool is_walked = d >= spanned_from && d + 1 < strides.size() && box.shape[d - spanned_from] > 1;
    bytes = std::gcd(bytes, is_walked ? step : step * known_multiple(kernel, parts.origin[d]));
  }
  return std::max(static_cast<int>(bytes) / size, 1);
}

bool clips_whole_runs(const Function& kernel, Variant variant, const Op& box, int count) {
  if (count == 1) return true;
  const BoxParts parts = box_parts(kernel, box);
  const size_t last = parts.origin.size() - 1;
  const bool is_in_step = known_multiple(kernel, parts.origin[last]) % count == 0;
  return (stays_above_low(kernel, box, last) ||
          (is_in_step && known_multiple(kernel, parts.low[last]) % count == 0)) &&
         (stays_below_high(kernel, box, last) || (is_in_step && ends_in_step(kernel, variant, box, count)));
}

bool has_edges_in_step(const Function& kernel, Variant variant, const Op& box, int count) {
  return known_multiple(kernel, box_parts(kernel, box).low.back()) % count == 0 &&
         ends_in_step(kernel, variant, box, count);
}

bool stays_above_low(const Function& kernel, const Op& box, size_t dimension) {
  const BoxParts parts = box_parts(kernel, box);
  return least_distance(kernel, parts.low[dimension], parts.origin[dimension]) >= 0;
}

bool stays_below_high(const Function& kernel, const Op& box, size_t dimension) {
  const BoxParts parts = box_parts(kernel, box);
  const size_t spanned_from = parts.origin.size() - box.shape.size();
  const int extent = dimension < spanned_from ? 1 : box.shape[dimension - spanned_from];
  return least_distance(kernel, parts.origin[dimension], parts.high[dimension]) >= extent;
}

bool is_whole_array(const Function& kernel, const Op& box) {
  const BoxParts parts = box_parts(kernel, box);
  const auto is_zero = [&](OpId low) { return constant_integer(kernel, low) == 0; };
  const auto are_same = [&](OpId high, OpId extent) { return are_equal(kernel, high, extent); };
  return std::ranges::all_of(parts.low, is_zero) &&
         std::ranges::equal(parts.high, array_parts(kernel[parts.array]).extents, are_same);
}

bool is_bounded_by_array(const Function& kernel, const Op& box) {
  const BoxParts parts = box_parts(kernel, box);
  const Operands extents = array_parts(kernel[parts.array]).extents;
  for (size_t d = 0; d < extents.size(); d++) {
    if (constant_integer(kernel, parts.low[d]) != 0 && !stays_above_low(kernel, box, d)) return false;
    if (!are_equal(kernel, parts.high[d], extents[d]) && !stays_below_high(kernel, box, d)) return false;
  }
  return true;
}

}  // namespace safecuda::codegen

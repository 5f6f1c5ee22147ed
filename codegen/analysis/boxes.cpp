#include "codegen/analysis/boxes.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_map>

#include "codegen/analysis/integers.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int64_t kAnyMultiple = int64_t{1} << 20;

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
    const auto operand = [&](size_t i) { return of(op.operands[i]); };
    const OpKind kind = op.kind;
    if (kind == OpKind::Const) return int64_t{1} << std::countr_zero(op.info<Bits>() | kAnyMultiple);
    if (kind == OpKind::Get || kind == OpKind::Neg || kind == OpKind::Abs || kind == OpKind::Convert)
      return operand(0);
    if (kind == OpKind::Mul) return operand(0) * operand(1);
    if (kind == OpKind::And) return std::max(operand(0), operand(1));
    if (kind == OpKind::Select) return std::min(operand(1), operand(2));
    if (kind == OpKind::For) return std::min(operand(0), operand(2));
    if (kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Min || kind == OpKind::Max ||
        kind == OpKind::Or || kind == OpKind::Xor || kind == OpKind::Rem) {
      return std::min(operand(0), operand(1));
    }
    if (kind != OpKind::Shl) return 1;
    const Wide count = integer_of(kernel_, op.operands[1]).value_or(0) & (8 * size_of(op.type) - 1);
    return operand(0) << static_cast<int>(
               std::min<Wide>(count, std::countr_zero(static_cast<Bits>(kAnyMultiple))));
  }

  int64_t of_variable(OpId variable) {
    const int64_t assumed = known_[variable] = assumed_.try_emplace(variable, kAnyMultiple).first->second;
    int64_t multiple = std::min(assumed, of(kernel_[variable].operands[0]));
    walk(kernel_, kernel_.body, [&](OpId id) {
      const Op& op = kernel_[id];
      if (op.kind == OpKind::Set && op.operands[0] == variable)
        multiple = std::min(multiple, of(op.operands[1]));
      if (op.kind == OpKind::Asm && std::ranges::count(op.operands, variable) != 0) multiple = 1;
    });
    lowered_ |= multiple < assumed;
    return known_[variable] = assumed_[variable] = multiple;
  }

  // From `requires(n % 8 == 0)`.
  int64_t admitted(OpId value) const {
    int64_t multiple = 1;
    if (kernel_[value].kind != OpKind::Param) return multiple;
    for (const OpId id : kernel_.setup) {
      if (kernel_[id].kind == OpKind::Admit)
        multiple = std::max(multiple, stated(kernel_[kernel_[id].operands[0]], value));
    }
    return multiple;
  }

  int64_t stated(const Op& condition, OpId value) const {
    const auto operand = [&](size_t i) -> const Op& { return kernel_[condition.operands[i]]; };
    if (condition.kind == OpKind::And) return std::max(stated(operand(0), value), stated(operand(1), value));
    if (condition.kind != OpKind::Eq || operand(0).kind != OpKind::Rem ||
        integer_of(kernel_, condition.operands[1]) != 0) {
      return 1;
    }
    // A contract computes in 64 bits.
    const OpId dividend = operand(0).operands[0];
    const bool is_widened = kernel_[dividend].kind == OpKind::Convert && kernel_[dividend].type == Type::I64;
    if ((is_widened ? kernel_[dividend].operands[0] : dividend) != value) return 1;
    return std::gcd(static_cast<int64_t>(integer_of(kernel_, operand(0).operands[1]).value_or(1)),
                    kAnyMultiple);
  }

  const Function& kernel_;
  std::unordered_map<OpId, int64_t> known_;
  std::unordered_map<OpId, int64_t> assumed_;
  bool lowered_ = false;
};

std::optional<Range> range_of(const Function& kernel, OpId value) {
  const Op& op = kernel[value];
  if (const std::optional<Wide> constant = integer_of(kernel, value); constant && op.type != Type::U64) {
    return Range{static_cast<int64_t>(*constant), static_cast<int64_t>(*constant)};
  }
  if (op.range) return op.range;
  if (op.kind == OpKind::Convert && op.type == Type::I64 && is_integer(kernel[op.operands[0]].type)) {
    return range_of(kernel, op.operands[0]);
  }
  return std::nullopt;
}

// The least that `larger - smaller` can be, where that is known.
std::optional<Wide> least_distance(const Function& kernel, OpId smaller, OpId larger) {
  LinearForm form = linear_form(kernel, larger, Expansion::Whole);
  form.add(linear_form(kernel, smaller, Expansion::Whole), ~Bits{0});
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
bool is_assumed_pitch(const Lowering& lowering, const BoxParts& parts, OpId value) {
  const Function& kernel = lowering.kernel;
  const ArrayParts array = array_parts(kernel[parts.array]);
  const size_t rank = array.strides.size();
  if (lowering.variant != Variant::Aligned || kernel[parts.storage].kind != OpKind::Buffer || rank < 2 ||
      constant_of(kernel, array.strides[rank - 2])) {
    return false;
  }
  const Parameter& parameter = kernel.plan.parameters[kernel[parts.storage].info<ParamRef>().parameter];
  return parameter.strides.empty() && parameter.extents.size() == rank &&
         are_equal(kernel, value, array.extents.back());
}

}  // namespace

int64_t known_multiple(const Function& kernel, OpId value) { return Multiples(kernel).settle(value); }

int widest_run(const Lowering& lowering, const Op& box) {
  const Function& kernel = lowering.kernel;
  const BoxParts parts = box_parts(kernel, box);
  const auto& info = kernel[parts.array].info<ArrayInfo>();
  const std::span<const OpId> strides = array_parts(kernel[parts.array]).strides;
  const OpKind storage = kernel[parts.storage].kind;
  const int size = size_of(info.element);
  const bool is_assumed = storage == OpKind::Buffer && lowering.variant == Variant::Aligned;
  if (storage == OpKind::Local || (storage == OpKind::Buffer && !is_assumed) ||
      integer_of(kernel, strides.back()) != size) {
    return 1;
  }
  int64_t bytes = std::gcd<int64_t>(kWideAccessBytes, info.offset);
  if (storage == OpKind::Slot) {
    bytes = std::gcd(bytes, kernel[kernel[parts.storage].operands[0]].info<PipelineInfo>().slot_bytes);
  }
  if (storage == OpKind::Part)
    bytes = std::gcd(bytes, known_multiple(kernel, kernel[parts.storage].operands[1]));
  const size_t spanned_from = strides.size() - box.shape.size();
  for (size_t d = 0; d < strides.size(); d++) {
    const std::optional<Wide> stride = integer_of(kernel, strides[d]);
    if (!stride && is_assumed) continue;
    const int64_t step = known_multiple(kernel, strides[d]);
    const bool is_walked = d >= spanned_from && d + 1 < strides.size() && box.shape[d - spanned_from] > 1;
    bytes = std::gcd(bytes, is_walked ? step : step * known_multiple(kernel, parts.origin[d]));
  }
  return std::max(static_cast<int>(bytes) / size, 1);
}

bool clips_whole_runs(const Lowering& lowering, const Op& box, int count) {
  if (count == 1) return true;
  const Function& kernel = lowering.kernel;
  const BoxParts parts = box_parts(kernel, box);
  const size_t last = parts.origin.size() - 1;
  const bool is_in_step = known_multiple(kernel, parts.origin[last]) % count == 0;
  const int bytes = count * size_of(kernel[parts.array].info<ArrayInfo>().element);
  const bool ends_in_step =
      known_multiple(kernel, parts.high[last]) % count == 0 ||
      (kWideAccessBytes % bytes == 0 && is_assumed_pitch(lowering, parts, parts.high[last]));
  return (stays_above_low(kernel, box, last) ||
          (is_in_step && known_multiple(kernel, parts.low[last]) % count == 0)) &&
         (stays_below_high(kernel, box, last) || (is_in_step && ends_in_step));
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

bool is_bounded_by_array(const Function& kernel, const Op& box) {
  const BoxParts parts = box_parts(kernel, box);
  const std::span<const OpId> extents = array_parts(kernel[parts.array]).extents;
  for (size_t d = 0; d < extents.size(); d++) {
    if (integer_of(kernel, parts.low[d]) != 0 && !stays_above_low(kernel, box, d)) return false;
    if (!are_equal(kernel, parts.high[d], extents[d]) && !stays_below_high(kernel, box, d)) return false;
  }
  return true;
}

}  // namespace safecuda::codegen

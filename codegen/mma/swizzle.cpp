#include "codegen/mma/swizzle.h"

#include <bit>

#include "codegen/analysis/integers.h"
#include "codegen/mma/numbers.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int kMaxDepth = 6;
// No coordinate in shared memory is larger, so sums of such constants cannot wrap.
constexpr Wide kMaxConstant = 1 << 18;

// An I32 and a constant, equal to a value modulo 2^32.
struct Sum {
  OpId variable;
  int64_t constant = 0;
};

Sum set_constant_apart(Writer& builder, OpId value, int depth = 0) {
  const Function& kernel = builder.function();
  const Op& op = kernel[value];
  if (const auto constant = integer_of(kernel, value);
      constant && *constant >= 0 && *constant <= kMaxConstant)
    return {builder.i32(0), static_cast<int64_t>(*constant)};
  const auto keeps_low_word = [](Type type) { return is_integer(type) && size_of(type) >= 4; };
  if (depth < kMaxDepth && keeps_low_word(op.type)) {
    if (op.kind == OpKind::Convert && keeps_low_word(kernel[op.operands[0]].type))
      return set_constant_apart(builder, op.operands[0], depth + 1);
    if (op.kind == OpKind::Add) {
      const Sum left = set_constant_apart(builder, op.operands[0], depth + 1);
      const Sum right = set_constant_apart(builder, op.operands[1], depth + 1);
      return {builder.plus(left.variable, right.variable), left.constant + right.constant};
    }
  }
  return {builder.convert(value, Type::I32)};
}

void add_multiple(Writer& builder, Sum& total, const Sum& term, int64_t factor) {
  total.variable = builder.plus(total.variable, builder.times(term.variable, factor));
  total.constant += term.constant * factor;
}

// Whole panels and whole periods of rows go to the constant, since the XOR does not see them.
void add_place_in_panels(Writer& builder, Sum& total, const Op& array, const Sum& row, const Sum& column,
                         bool swizzles) {
  const auto& info = array.info<ArrayInfo>();
  const int width = info.swizzle;
  const int panel = panel_bytes(builder.function(), array);
  const int64_t bytes = column.constant * size_of(info.element);
  const OpId across = builder.plus(builder.times(column.variable, size_of(info.element)), bytes % width);
  const OpId down = builder.times(builder.plus(row.variable, row.constant % kSwizzleRows), width);
  OpId in_row = builder.binary(OpKind::And, across, width - 1);
  if (swizzles) {
    const OpId phase = builder.binary(OpKind::Shr, down, 3);
    in_row = builder.binary(OpKind::Xor, in_row, builder.binary(OpKind::And, phase, width - kChunkBytes));
  }
  const OpId panels = builder.binary(OpKind::Shr, across, std::countr_zero(static_cast<unsigned>(width)));
  add_multiple(builder, total, {panels, bytes / width}, panel);
  add_multiple(builder, total,
               {builder.plus(down, in_row), row.constant / kSwizzleRows * kSwizzleRows * width}, 1);
}

OpId add_offset(Writer builder, OpId id, std::span<const OpId> coordinates, bool swizzles) {
  const Function& kernel = builder.function();
  const Op& array = kernel[id];
  const auto& info = array.info<ArrayInfo>();
  const size_t strided = coordinates.size() - (info.swizzle != 0 ? 2 : 0);
  Sum total{builder.i32(0), info.offset};
  if (info.swizzle != 0) {
    const Sum row = set_constant_apart(builder, coordinates[strided]);
    const Sum column = set_constant_apart(builder, coordinates[strided + 1]);
    add_place_in_panels(builder, total, array, row, column, swizzles);
  }
  for (size_t d = 0; d < strided; d++) {
    add_multiple(builder, total, set_constant_apart(builder, coordinates[d]),
                 known_integer(kernel, array_parts(array).strides[d]));
  }
  return builder.plus(total.variable, total.constant);
}

}  // namespace

OpId add_shared_offset(Builder& builder, OpId array, std::span<const OpId> coordinates) {
  return add_offset(Writer(builder), array, coordinates, true);
}

OpId add_panel_offset(Builder& builder, OpId array, std::span<const OpId> coordinates) {
  return add_offset(Writer(builder), array, coordinates, false);
}

int panel_bytes(const Function& kernel, const Op& array) {
  const auto& info = array.info<ArrayInfo>();
  return known_integer(kernel, array_parts(array).extents[info.rank - 2]) * info.swizzle;
}

OpId shared_storage_of(const Function& kernel, const Op& array) {
  OpId storage = array.operands[0];
  while (kernel[storage].kind == OpKind::Slot || kernel[storage].kind == OpKind::Pipeline)
    storage = kernel[storage].operands[0];
  return kernel[storage].kind == OpKind::Shared ? storage : OpId{};
}

}  // namespace safecuda::codegen

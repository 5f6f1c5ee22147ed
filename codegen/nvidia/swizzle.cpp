#include "codegen/nvidia/swizzle.h"

#include <bit>
#include <ranges>

#include "codegen/analysis/integers.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {
namespace {

constexpr int kMaxDepth = 6;
// No coordinate in shared memory is larger, so sums of such constants cannot wrap.
constexpr Wide kMaxConstant = 1 << 18;

// An I32 and a constant, equal to a value modulo 2^32.
struct Sum {
  OpId variable;
  int64_t constant = 0;
};

Sum set_constant_apart(Builder& b, OpId value, int depth = 0) {
  const Op& op = b[value];
  if (const auto constant = b.integer_of(value); constant && *constant >= 0 && *constant <= kMaxConstant)
    return {b.i32(0), static_cast<int64_t>(*constant)};
  const auto keeps_low_word = [](Type type) { return is_integer(type) && size_of(type) >= 4; };
  if (depth < kMaxDepth && keeps_low_word(op.type)) {
    if (op.kind == OpKind::Convert && keeps_low_word(b[op.operand()].type))
      return set_constant_apart(b, op.operand(), depth + 1);
    if (op.kind == OpKind::Add) {
      const Sum left = set_constant_apart(b, op.left(), depth + 1);
      const Sum right = set_constant_apart(b, op.right(), depth + 1);
      return {b.plus(left.variable, right.variable), left.constant + right.constant};
    }
  }
  return {b.convert(value, Type::I32)};
}

void add_multiple(Builder& b, Sum& total, const Sum& term, int64_t factor) {
  total.variable = b.plus(total.variable, b.times(term.variable, factor));
  total.constant += term.constant * factor;
}

// Whole panels and whole periods of rows go to the constant, since the XOR does not see them.
void add_place_in_panels(Builder& b, Sum& total, const Op& array, const Sum& row, const Sum& column,
                         Xor swizzle) {
  const auto& info = array.info<ArrayInfo>();
  const int width = info.swizzle;
  const int panel = panel_bytes(b.function(), array);
  const int64_t bytes = column.constant * size_of(info.element);
  const OpId across = b.plus(b.times(column.variable, size_of(info.element)), bytes % width);
  const OpId down = b.times(b.plus(row.variable, row.constant % kSwizzleRows), width);
  OpId in_row = b.binary(OpKind::And, across, width - 1);
  if (swizzle == Xor::Applied) {
    const OpId phase = b.binary(OpKind::Shr, down, 3);
    in_row = b.binary(OpKind::Xor, in_row, b.binary(OpKind::And, phase, width - kWideAccessBytes));
  }
  const OpId panels = b.binary(OpKind::Shr, across, std::countr_zero(static_cast<unsigned>(width)));
  add_multiple(b, total, {panels, bytes / width}, panel);
  add_multiple(b, total, {b.plus(down, in_row), row.constant / kSwizzleRows * kSwizzleRows * width}, 1);
}

// The same bytes in one dimension. `arrange_shared` has made the Array dense.
OpId add_flat_array(Builder& b, const Op& array) {
  ArrayInfo info = array.info<ArrayInfo>();
  int64_t elements = 1;
  for (const OpId extent : array_parts(array).extents) elements *= known_integer(b.function(), extent);
  info.rank = 1;
  info.swizzle = 0;
  return b.add(OpKind::Array, Type::Void,
               {array_parts(array).storage, b.i64(elements), b.i64(size_of(info.element))}, info);
}

// The I64 index in the flat array, with its constant still added last.
OpId add_flat_index(Builder& b, const MemoryAccess& access) {
  const Function& kernel = b.function();
  const auto& info = kernel[access.array].info<ArrayInfo>();
  OpId offset = add_shared_offset(b, access.array, access.coordinates);
  int64_t constant = -info.offset;
  if (const auto sum = sum_with_constant(kernel, offset)) {
    offset = sum->first;
    constant += known_integer(kernel, sum->second);
  }
  const int size = size_of(info.element);
  const OpId index = b.binary(OpKind::Shr, offset, std::countr_zero(static_cast<unsigned>(size)));
  return b.plus(b.convert(index, Type::I64), constant / size);
}

}  // namespace

OpId add_shared_offset(Builder& b, OpId id, Operands coordinates, Xor swizzle) {
  const Function& kernel = b.function();
  const Op& array = kernel[id];
  const auto& info = array.info<ArrayInfo>();
  const size_t strided = coordinates.size() - (info.swizzle != 0 ? 2 : 0);
  Sum total{b.i32(0), info.offset};
  if (info.swizzle != 0) {
    const Sum row = set_constant_apart(b, coordinates[strided]);
    const Sum column = set_constant_apart(b, coordinates[strided + 1]);
    add_place_in_panels(b, total, array, row, column, swizzle);
  }
  for (size_t d = 0; d < strided; d++) {
    add_multiple(b, total, set_constant_apart(b, coordinates[d]),
                 known_integer(kernel, array_parts(array).strides[d]));
  }
  return b.plus(total.variable, total.constant);
}

int panel_bytes(const Function& kernel, const Op& array) {
  const auto& info = array.info<ArrayInfo>();
  return known_integer(kernel, array_parts(array).extents[info.rank - 2]) * info.swizzle;
}

void flatten_swizzles(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  Replacements flat;
  rewrite_ops(kernel, [&](Builder& b, OpId id, const ThreadGroup&) {
    Op& op = kernel[id];
    if (op.kind == OpKind::Array && op.info<ArrayInfo>().swizzle != 0) flat[id] = add_flat_array(b, op);
    const std::vector<MemoryAccess> accesses = accesses_of(kernel, op);
    // The last first, so that the operands of the others stay in place.
    for (const MemoryAccess& access : std::views::reverse(accesses)) {
      if (!flat.contains(access.array)) continue;
      const auto first = op.operands.begin() + (access.coordinates.data() - op.operands.data());
      *first = add_flat_index(b, access);
      op.operands.erase(first + 1, first + std::ssize(access.coordinates));
    }
    replace_operands(op, flat);
    return id;
  });
  erase_ops(kernel, kernel.body, [&](OpId id) { return flat.contains(id); });
}

}  // namespace safecuda::codegen

#include <bit>

#include "codegen/mma/numbers.h"
#include "codegen/mma/swizzle.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// The same bytes in one dimension. `arrange_shared` has made the Array dense.
OpId add_flat_array(Builder& builder, const Op& array) {
  ArrayInfo info = array.info<ArrayInfo>();
  int64_t elements = 1;
  for (const OpId extent : array_parts(array).extents) elements *= known_integer(builder.function(), extent);
  info.rank = 1;
  info.swizzle = 0;
  return builder.add(OpKind::Array, Type::Void,
                     {array.operands[0], builder.integer(Type::I64, elements),
                      builder.integer(Type::I64, size_of(info.element))},
                     info);
}

// The I64 index in the flat array, with its constant still added last.
OpId add_flat_index(Writer builder, const AccessParts& access) {
  const Function& kernel = builder.function();
  const auto& info = kernel[access.array].info<ArrayInfo>();
  OpId offset = add_shared_offset(builder, access.array, access.coordinates);
  int64_t constant = -info.offset;
  if (const Op& sum = kernel[offset]; sum.kind == OpKind::Add && constant_of(kernel, sum.operands[1])) {
    constant += known_integer(kernel, sum.operands[1]);
    offset = sum.operands[0];
  }
  const int size = size_of(info.element);
  const OpId index = builder.binary(OpKind::Shr, offset, std::countr_zero(static_cast<unsigned>(size)));
  return builder.plus(builder.convert(index, Type::I64), constant / size);
}

}  // namespace

void flatten_swizzles(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  Replacements flat;
  rewrite_ops(kernel, [&](Builder& builder, OpId id, const Group&) {
    Op& op = kernel[id];
    if (op.kind == OpKind::Array && op.info<ArrayInfo>().swizzle != 0) flat[id] = add_flat_array(builder, op);
    const auto access = is_access(op.kind) ? access_parts(kernel, op) : machine_access(kernel, op);
    if (!access || !flat.contains(access->array)) return id;
    const OpId index = add_flat_index(Writer(builder), *access);
    const auto first = op.operands.begin() + (access->coordinates.data() - op.operands.data());
    first[-2] = flat.at(access->array);
    first[0] = index;
    op.operands.erase(first + 1, first + std::ssize(access->coordinates));
    return id;
  });
  erase_ops(kernel, kernel.body, [&](OpId id) { return flat.contains(id); });
}

}  // namespace safecuda::codegen

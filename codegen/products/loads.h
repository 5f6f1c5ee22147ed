// The loads and gathers from which a Copy can fill a matrix in shared memory.
#pragma once

#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {

// Whether it is a Reshape that leaves each row as it is.
inline bool keeps_rows(const Function& kernel, const Op& op) {
  return op.kind == OpKind::Reshape && kernel[op.operand()].shape.back() == op.shape.back();
}

// A LoadTile or a Gather from a parameter, which gives 0 for what is clipped.
inline bool can_be_copied(const Function& kernel, const Op& op) {
  if (op.kind != OpKind::LoadTile && op.kind != OpKind::Gather) return false;
  const auto [box, fill, offsets] = tile_access_parts(kernel, op);
  return kernel[storage_under(kernel, box)].kind == OpKind::Buffer &&
         (!fill || constant_of(kernel, fill) == Scalar{op.type, 0});
}

// The Copy that stands for such a load, from that Box and those offsets.
inline void add_copy_for(Builder& b, const Op& load, OpId to, OpId from, Operands offsets) {
  Registers operands = {to, from};
  for (const OpId tile : offsets)
    operands.push_back(load.shape == b[to].shape ? tile
                                                 : b.shaped(OpKind::Reshape, Type::I64, b[to].shape, {tile}));
  const auto& access = load.info<AccessInfo>();
  const OpId copy =
      b.add(OpKind::Copy, Type::Void, std::move(operands),
            CopyInfo{.view = access.view, .unsafe = access.unsafe, .streaming = access.streaming});
  b[copy].span = load.span;
}

}  // namespace safecuda::codegen

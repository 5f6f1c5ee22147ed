#include "ir/op.h"

#include <array>

namespace safecuda::ir {

const OpTraits& traits_of(OpKind kind) {
  static const std::array table = {
#define OP(kind, name, effect, operands, regions, attribute) \
  OpTraits{name, Effect::effect, operands, regions, Attribute(std::in_place_type<attribute>).index()},
#include "ir/ops.def"
#undef OP
  };
  return table[static_cast<size_t>(kind)];
}

}  // namespace safecuda::ir

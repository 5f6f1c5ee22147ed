#include "frontend/emitter.h"

#include <algorithm>

namespace safecuda::frontend {

ir::Function Emitter::finish() {
  drafted.setup.insert(drafted.setup.begin(), pool.constants.begin(), pool.constants.end());
  return std::move(drafted);
}

void Emitter::gap() {
  if (!region().empty() && drafted[region().back()].kind == OpKind::Gap) {
    drafted[region().back()].span = span();
  } else {
    add(OpKind::Gap, ir::Type::Void, {}, ir::GapInfo{});
  }
}

OpId Emitter::unless_it_wraps(OpKind kind, ir::Type type, std::vector<OpId> operands,
                              ir::Attribute attribute) {
  const std::optional<ir::Scalar> left = constant_of(operands.front());
  const std::optional<ir::Scalar> right = constant_of(operands.back());
  const bool may_wrap = kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Mul ||
                        (kind == OpKind::Convert && left && ir::size_of(left->type) > ir::size_of(type));
  const bool wraps = may_wrap && ir::is_signed_integer(type) && left && right &&
                     !ir::is_exact({kind, type, right->type}, left->bits, right->bits);
  return wraps ? add(kind, type, std::move(operands))
               : primitive(kind, type, std::move(operands), std::move(attribute));
}

bool Emitter::is_speculable(const Region& code) const {
  return std::ranges::all_of(code, [&](OpId id) {
    const OpKind kind = drafted[id].kind;
    return kind == OpKind::Get || ir::effect_of(kind) == ir::Effect::Pure;
  });
}

}  // namespace safecuda::frontend

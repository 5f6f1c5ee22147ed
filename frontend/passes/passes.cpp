#include "frontend/passes/passes.h"

#include <algorithm>
#include <array>

#include "base/lists.h"
#include "frontend/passes/pass.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(PassRun&);
};

constexpr std::array kPasses = {
    // First, so that no variable, Block or dead use stands between a product and its sum.
    Pass{"simplify_source", simplify},
    // Before the NaNs are settled, since an Fma is another operation than its two parts.
    Pass{"fuse_products", fuse_products},
    Pass{"settle_nans", settle_nans},
    // Fusing leaves its products unused, and what the first round folded away may have been the last use or
    // assignment of something else.
    Pass{"simplify_floats", simplify},
    // Dead code is gone, so these two refuse only what could run.
    Pass{"check_host_code", check_host_code},
    Pass{"check_local_bytes", check_local_bytes},
    // For these two, a value that is assigned once is no longer behind a variable.
    Pass{"warn_of_lost_updates", warn_of_lost_updates},
    Pass{"check_narrowed_takes", check_narrowed_takes},
    // Last: calls and braces no longer keep invokes apart, and nothing may come between a team's members.
    Pass{"form_teams", form_teams},
};

}  // namespace

std::vector<std::string_view> pass_names() { return mapped(kPasses, &Pass::name); }

std::vector<Diagnostic> run_passes(ir::Function& function, const Target& target, int64_t largest_copy,
                                   std::string_view only) {
  PassRun run{function, target, largest_copy};
  for (const Pass& pass : kPasses) {
    if (only.empty() || only == pass.name) pass.run(run);
  }
  return std::move(run.errors);
}

bool are_spelled_alike(const ir::Function& function, OpId first, OpId second) {
  constexpr int kMostPairs = 200;
  std::vector<std::pair<OpId, OpId>> waiting = {{first, second}};
  for (int pairs = 0; !waiting.empty(); pairs++) {
    const auto [one, other] = std::pair<OpId, OpId>(std::minmax(waiting.back().first, waiting.back().second));
    waiting.pop_back();
    if (one == other) continue;
    const ir::Op& a = function[one];
    const ir::Op& b = function[other];
    const ir::Effect effect = ir::effect_of(a.kind);
    const bool is_plain = a.kind == OpKind::Check || effect == ir::Effect::Reads ||
                          (ir::is_primitive(a.kind) && a.kind != OpKind::Math) ||
                          is_of(a.kind, ir::OpClass::Position);
    if (pairs > kMostPairs || a.kind != b.kind || a.type != b.type || !is_plain) return false;
    if (const auto* axis = std::get_if<ir::Axis>(&a.attribute); axis && *axis != b.info<ir::Axis>())
      return false;
    for (OpId between = one; effect == ir::Effect::Reads && between != other; between.index++) {
      const ir::Op& op = function[between];
      const bool may_write = ir::effect_of(op.kind) == ir::Effect::Writes && op.kind != OpKind::Check;
      if (may_write && (op.kind == OpKind::Launch || op.kind == OpKind::Asm ||
                        std::ranges::count(op.operands, a.operand()) > 0))
        return false;
    }
    if (a.operands.size() != b.operands.size()) return false;
    for (size_t i = 0; i < a.operands.size(); i++) waiting.emplace_back(a.operands[i], b.operands[i]);
  }
  return true;
}

void add_gap(ir::Builder& ir) {
  if (!ir.region().empty() && ir[ir.region().back()].kind == OpKind::Gap) {
    ir[ir.region().back()].span = ir.span();
  } else {
    ir.add(OpKind::Gap, ir::Type::Void, {}, ir::GapInfo{});
  }
}

OpId fold_unless_it_wraps(ir::Builder& ir, OpKind kind, ir::Type type, std::vector<OpId> operands,
                          ir::Attribute attribute) {
  const std::optional<ir::Scalar> left = ir.constant_of(operands.front());
  const std::optional<ir::Scalar> right = ir.constant_of(operands.back());
  const bool may_wrap = kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Mul ||
                        (kind == OpKind::Convert && left && ir::size_of(left->type) > ir::size_of(type));
  const bool wraps = may_wrap && ir::is_signed_integer(type) && left && right &&
                     !ir::is_exact({kind, type, right->type}, left->bits, right->bits);
  return wraps ? ir.add(kind, type, std::move(operands))
               : ir.primitive(kind, type, std::move(operands), std::move(attribute));
}

}  // namespace safecuda::frontend

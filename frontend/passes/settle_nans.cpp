// Finds the results whose NaN could differ and be seen, and makes it the canonical one.
#include <unordered_map>
#include <unordered_set>

#include "frontend/passes/pass.h"
#include "ir/build/edit.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

// The operand whose bits the operation shows, if it has one.
OpId operand_seen_by(const ir::Op& op) {
  const auto* math = std::get_if<ir::MathFunction>(&op.attribute);
  if (math != nullptr && *math == ir::MathFunction::Copysign) return op.right();
  if (op.kind == OpKind::Vote) return ir::vote_parts(op).value;
  return op.kind == OpKind::BitCast ? op.operand() : OpId{};
}

// Whether a primitive's result is a new number, and not an operand's bits with perhaps another sign.
bool computes(const ir::Op& op) {
  using enum ir::OpKind;
  return ir::is_primitive(op.kind) && op.kind != Select && op.kind != Neg && op.kind != Abs &&
         op.kind != BitCast && (op.kind != Math || op.info<ir::MathFunction>() != ir::MathFunction::Copysign);
}

// The hardware gives these the canonical NaN, and the code generator keeps LLVM from giving them another.
bool has_one_nan(const ir::Function& function, const ir::Op& op) {
  using enum ir::OpKind;
  const ir::Type from = function[op.operand()].type;
  if (op.kind == Convert) return !ir::is_float(from) || (from == ir::Type::F32 && ir::size_of(op.type) < 4);
  if (op.kind == Math) {
    const auto math = op.info<ir::MathFunction>();
    return op.type == ir::Type::F32 && (math == ir::MathFunction::Fma || math == ir::MathFunction::Sqrt);
  }
  return op.type == ir::Type::F32 && op.kind != Min && op.kind != Max;
}

// The values that may have another NaN than the canonical one, and whose bits can be seen.
std::unordered_set<OpId> find_unsettled(const ir::Function& function) {
  std::vector<OpId> seen;
  std::unordered_map<OpId, std::vector<OpId>> sources;  // What a value may be, beside its operands.
  const auto survey = [&](OpId id) {
    const ir::Op& op = function[id];
    if (const OpId operand = operand_seen_by(op)) seen.push_back(operand);
    if (op.kind == OpKind::Set) sources[ir::set_parts(op).variable].push_back(ir::set_parts(op).value);
    if (op.kind == OpKind::Store) {
      const ir::AccessParts store = ir::access_parts(function, op);
      if (function[store.storage].kind == OpKind::Local) sources[store.array].push_back(store.values.back());
    }
    if (op.kind != OpKind::Map && op.kind != OpKind::Reduce && op.kind != OpKind::Scan) return;
    std::ranges::copy(ir::yields_of(function, op), std::back_inserter(sources[id]));
    ir::walk(function, op.body(), [&](OpId inner) {
      if (function[inner].kind != OpKind::Element) return;
      sources[inner].push_back(op.kind == OpKind::Map ? op.operands[function[inner].info<ir::Index>().value]
                                                      : id);
    });
  };
  ir::walk(function, function.setup, survey);
  ir::walk(function, function.body, survey);

  std::unordered_set<OpId> unsettled;
  reachable(std::move(seen), [&](OpId id) -> std::vector<OpId> {
    const ir::Op& op = function[id];
    const bool carries_floats = ir::is_float(op.type) || op.kind == OpKind::Array ||
                                op.kind == OpKind::Split ||
                                std::holds_alternative<ir::FoldInfo>(op.attribute);
    if (!carries_floats || op.kind == OpKind::Mma) return {};
    if (computes(op) && !has_one_nan(function, op)) unsettled.insert(id);
    if (computes(op)) return {};
    if (op.kind != OpKind::Map) std::ranges::copy(op.operands, std::back_inserter(sources[id]));
    return sources[id];
  });
  return unsettled;
}

}  // namespace

void settle_nans(PassRun& run) {
  ir::Function& function = run.function;
  const std::unordered_set<OpId> unsettled = find_unsettled(function);
  if (unsettled.empty()) return;
  // Each keeps its id for the settled value, so that its users stay as they are.
  const auto settle = [&](ir::Builder& builder, OpId id) {
    if (!unsettled.contains(id)) return;
    const ir::Op old = function[id];
    const OpId raw = builder.add(old.kind, old.type, old.operands, old.attribute);
    const OpId is_nan = builder.binary(OpKind::Ne, raw, raw);
    const OpId nan = builder.constant(ir::canonical_nan(old.type));
    function[id] = {OpKind::Select, old.type, old.span, {is_nan, nan, raw}};
  };
  ir::surround_ops(function, function.setup, settle);
  ir::surround_ops(function, function.body, settle);
}

}  // namespace safecuda::frontend

// Forwards variables, folds constants, and gives equal expressions one value.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {
namespace {

bool is_straight(const Op& op) {
  const Effect effect = effect_of(op.kind);
  return op.kind == OpKind::Var || op.kind == OpKind::Gap || effect == Effect::Pure ||
         effect == Effect::Reads || effect == Effect::Writes;
}

// Replaces each call that has no control and no storage with its body, whose values then outlive it.
void open_straight_calls(Function& kernel, Region& region) {
  Region opened;
  for (const OpId id : region) {
    Op& op = kernel[id];
    for (Region& inner : op.regions) open_straight_calls(kernel, inner);
    if ((op.kind == OpKind::Call || is_invoke_of_all(kernel, op)) &&
        std::ranges::all_of(op.body(), [&](OpId inner) { return is_straight(kernel[inner]); })) {
      std::ranges::copy_if(op.body(), std::back_inserter(opened),
                           [&](OpId inner) { return kernel[inner].kind != OpKind::Gap; });
    } else {
      opened.push_back(id);
    }
  }
  region = std::move(opened);
}

// The variables that are assigned anywhere but in the region that declares them.
void find_unsettled(const Function& kernel, const Region& region, std::unordered_set<OpId>& unsettled) {
  std::unordered_set<OpId> declared;
  for (const OpId id : region) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Var) declared.insert(id);
    if (op.kind == OpKind::Set && !declared.contains(set_parts(op).variable))
      unsettled.insert(set_parts(op).variable);
    if (op.kind == OpKind::Asm) unsettled.insert(op.operands.begin(), op.operands.end());
    for (const Region& inner : op.regions) find_unsettled(kernel, inner, unsettled);
  }
}

// Replaces each read of a variable with its value, where no control stands between them. That includes the
// results of simple calls, so an index is as clear to later passes as if its helper were written out.
void forward_variables(Function& kernel) {
  open_straight_calls(kernel, kernel.body);
  std::unordered_set<OpId> unsettled;
  find_unsettled(kernel, kernel.body, unsettled);
  // Each of the others holds what the nearest operation above gave it.
  std::unordered_map<OpId, OpId> values;
  rewrite_ops(kernel, [&](Builder&, OpId id, const ThreadGroup&) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Var && !unsettled.contains(id)) values[id] = op.operand();
    const auto known = values.find(variable_of(op));
    if (known == values.end()) return id;
    if (op.kind == OpKind::Set) known->second = set_parts(op).value;
    return known->second;
  });
}

// Gives an operand that is the whole result, or else `id`, which may have become a Const.
OpId fold(Function& kernel, OpId id) {
  Op& op = kernel[id];
  const auto is_constant = [&](OpId operand) { return kernel[operand].kind == OpKind::Const; };
  if (!is_primitive(op.kind) || std::ranges::none_of(op.operands, is_constant)) return id;
  Region made;
  const OpId folded = Builder(kernel, made, op.span).primitive(op.kind, op.type, op.operands, op.attribute);
  if (made.empty()) return folded;
  if (is_constant(folded)) op = kernel[folded];
  return id;
}

using Available = std::map<ValueKey, OpId>;

// A Check of what an earlier one has checked is never a thread's first failure, so it would report nothing.
std::optional<ValueKey> key_of(const Op& op) {
  if (op.kind == OpKind::Check)
    return value_key({.kind = op.kind, .operands = {obligation_parts(op).condition}});
  const bool is_value =
      op.kind == OpKind::Const || is_of(op.kind, OpClass::Position) || is_primitive(op.kind);
  return is_value ? std::optional(value_key(op)) : std::nullopt;
}

// Each parameter computes its own extents in the setup, which stays as it is.
Replacements repeated_in_setup(const Function& kernel) {
  Available available;
  Replacements replacements;
  for (const OpId id : kernel.setup) {
    Op op = kernel[id];
    replace_operands(op, replacements);
    const std::optional<ValueKey> key = key_of(op);
    if (key && !available.emplace(*key, id).second) replacements.emplace(id, available.at(*key));
  }
  return replacements;
}

void number_values(Function& kernel, Region& region, Available& available, Replacements& replacements) {
  std::vector<Available::iterator> added;
  for (const OpId id : std::exchange(region, {})) {
    Op& op = kernel[id];
    replace_operands(op, replacements);
    OpId value = fold(kernel, id);
    if (const std::optional<ValueKey> key = value == id ? key_of(op) : std::nullopt) {
      const auto [place, is_new] = available.emplace(*key, id);
      if (is_new) added.push_back(place);
      value = place->second;
    }
    if (value != id) {
      replacements.emplace(id, value);
      continue;
    }
    region.push_back(id);
    for (Region& inner : op.regions) number_values(kernel, inner, available, replacements);
  }
  for (const auto place : added) available.erase(place);
}

}  // namespace

void simplify(const Lowering& lowering) {
  forward_variables(lowering.kernel);
  Available available;
  Replacements replacements = repeated_in_setup(lowering.kernel);
  number_values(lowering.kernel, lowering.kernel.body, available, replacements);
}

}  // namespace safecuda::codegen

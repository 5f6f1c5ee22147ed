#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

bool is_straight(const Op& op) {
  const Effect effect = effect_of(op.kind);
  return op.kind == OpKind::Var || op.kind == OpKind::Gap || effect == Effect::Pure ||
         effect == Effect::Reads || effect == Effect::Writes;
}

// A call to a function of one thread is an Invoke that every thread enters.
bool is_always_entered(const Function& kernel, const Op& op) {
  if (op.kind != OpKind::Invoke) return op.kind == OpKind::Call;
  const std::optional<Scalar> member = constant_of(kernel, op.operands[0]);
  return member && member->bits != 0;
}

// Replaces each call that has no control and no storage with its body, whose values then outlive it.
void open_straight_calls(Function& kernel, Region& region) {
  Region opened;
  for (const OpId id : region) {
    Op& op = kernel[id];
    for (Region& inner : op.regions) open_straight_calls(kernel, inner);
    if (is_always_entered(kernel, op) &&
        std::ranges::all_of(op.regions[0], [&](OpId inner) { return is_straight(kernel[inner]); })) {
      std::ranges::copy_if(op.regions[0], std::back_inserter(opened),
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
    if (op.kind == OpKind::Set && !declared.contains(op.operands[0])) unsettled.insert(op.operands[0]);
    if (op.kind == OpKind::Asm) unsettled.insert(op.operands.begin(), op.operands.end());
    for (const Region& inner : op.regions) find_unsettled(kernel, inner, unsettled);
  }
}

}  // namespace

void forward_variables(Function& kernel) {
  open_straight_calls(kernel, kernel.body);
  std::unordered_set<OpId> unsettled;
  find_unsettled(kernel, kernel.body, unsettled);
  // Each of the others holds what the nearest operation above gave it.
  std::unordered_map<OpId, OpId> values;
  replace_values(kernel, [&](OpId id) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Var && !unsettled.contains(id)) values[id] = op.operands[0];
    const auto known =
        op.kind == OpKind::Get || op.kind == OpKind::Set ? values.find(op.operands[0]) : values.end();
    if (known == values.end()) return OpId{};
    if (op.kind == OpKind::Set) known->second = op.operands[1];
    return known->second;
  });
}

}  // namespace safecuda::codegen

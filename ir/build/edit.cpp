#include "ir/build/edit.h"

#include <utility>

namespace safecuda::ir {
namespace {

void replace(OpId& id, const Replacements& replacements) {
  if (const auto found = replacements.find(id); found != replacements.end()) id = found->second;
}

}  // namespace

void replace_operands(Op& op, const Replacements& replacements) {
  for (OpId& operand : op.operands) replace(operand, replacements);
}

void erase_ops(Function& function, Region& region, const std::function<bool(OpId)>& unwanted) {
  std::erase_if(region, unwanted);
  for (const OpId id : region) {
    for (Region& inner : function[id].regions) erase_ops(function, inner, unwanted);
  }
}

void surround_ops(Function& function, Region& region, const Surrounding& before, const Surrounding& after) {
  for (const OpId id : std::exchange(region, {})) {
    Builder builder(function, region, function[id].span);
    before(builder, id);
    region.push_back(id);
    for (Region& inner : function[id].regions) surround_ops(function, inner, before, after);
    if (after) after(builder, id);
  }
}

OpId clone(Function& function, OpId original, Replacements& copies) {
  const OpId id = function.ops.add(function[original]);
  copies[original] = id;
  Op& copy = function[id];
  replace_operands(copy, copies);
  if (copy.kind == OpKind::Exit) replace(copy.info<ExitInfo>().target, copies);
  for (Region& region : copy.regions) {
    for (OpId& inner : region) inner = clone(function, inner, copies);
  }
  return id;
}

}  // namespace safecuda::ir

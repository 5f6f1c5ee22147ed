#include "codegen/passes/rewrite.h"

#include <utility>

namespace safecuda::codegen {

using namespace ir;

namespace {

void replace(OpId& id, const Replacements& replacements) {
  if (const auto found = replacements.find(id); found != replacements.end()) id = found->second;
}

void rewrite_region(Function& kernel, Region& region, const Group& group, const Rewrite& rewrite,
                    Replacements& replacements) {
  Builder builder(kernel, region);
  for (const OpId id : std::exchange(region, {})) {
    replace_operands(kernel[id], replacements);
    builder.set_span(kernel[id].span);
    if (const OpId value = rewrite(builder, id, group); value != id) {
      if (value) replacements.emplace(id, value);
      continue;
    }
    region.push_back(id);
    for (Region& inner : kernel[id].regions) {
      rewrite_region(kernel, inner, group_inside(kernel, id, group), rewrite, replacements);
    }
  }
}

}  // namespace

void replace_operands(Op& op, const Replacements& replacements) {
  for (OpId& operand : op.operands) replace(operand, replacements);
}

void replace_values(Function& kernel, const std::function<OpId(OpId)>& replacement_of) {
  Replacements replacements;
  walk(kernel, kernel.body, [&](OpId id) {
    replace_operands(kernel[id], replacements);
    if (const OpId value = replacement_of(id)) replacements.emplace(id, value);
  });
  erase_ops(kernel, kernel.body, [&](OpId id) { return replacements.contains(id); });
}

void rewrite_ops(Function& kernel, const Rewrite& rewrite) {
  Replacements replacements;
  rewrite_region(kernel, kernel.body, block_of(kernel), rewrite, replacements);
}

void erase_ops(Function& kernel, Region& region, const std::function<bool(OpId)>& unwanted) {
  std::erase_if(region, unwanted);
  for (const OpId id : region) {
    for (Region& inner : kernel[id].regions) erase_ops(kernel, inner, unwanted);
  }
}

OpId clone(Function& kernel, OpId original, Replacements& copies) {
  const OpId id = kernel.ops.add(kernel[original]);
  copies[original] = id;
  Op& copy = kernel[id];
  replace_operands(copy, copies);
  if (copy.kind == OpKind::Exit) replace(copy.info<ExitInfo>().target, copies);
  for (Region& region : copy.regions) {
    for (OpId& inner : region) inner = clone(kernel, inner, copies);
  }
  return id;
}

}  // namespace safecuda::codegen

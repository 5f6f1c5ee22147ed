#include "codegen/passes/rewrite.h"

#include <utility>

namespace safecuda::codegen {

using namespace ir;

namespace {

void rewrite_region(Function& kernel, Region& region, const Group& group, const Rewrite& rewrite,
                    Replacements& replacements) {
  Builder builder(kernel, region);
  for (const OpId id : std::exchange(region, {})) {
    replace_operands(kernel[id], replacements);
    builder.at(kernel[id].span);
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

}  // namespace safecuda::codegen

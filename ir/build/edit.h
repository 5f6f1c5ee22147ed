// Changes to operations that already stand in a function.
#pragma once

#include <unordered_map>

#include "ir/build/builder.h"

namespace safecuda::ir {

using Replacements = std::unordered_map<OpId, OpId>;

void replace_operands(Op& op, const Replacements& replacements);

// Removes operations at any depth.
void erase_ops(Function& function, Region& region, const std::function<bool(OpId)>& unwanted);

// Calls `before` and `after` around each operation at any depth, with a builder that stands there.
using Surrounding = std::function<void(Builder&, OpId)>;
void surround_ops(Function& function, Region& region, const Surrounding& before,
                  const Surrounding& after = {});

// Copies an operation and all inside it, adding each copy to `copies`, through which operands are read.
OpId clone(Function& function, OpId original, Replacements& copies);

}  // namespace safecuda::ir

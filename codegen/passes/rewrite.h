// Edits that several passes make.
#pragma once

#include <functional>
#include <unordered_map>

#include "ir/function.h"

namespace safecuda::codegen {

using Replacements = std::unordered_map<ir::OpId, ir::OpId>;

void replace_operands(ir::Op& op, const Replacements& replacements);

// Visits the body in program order. Where `replacement_of` gives a value, the operation is removed and its
// uses take that value.
void replace_values(ir::Function& kernel, const std::function<ir::OpId(ir::OpId)>& replacement_of);

// Removes operations at any depth.
void erase_ops(ir::Function& kernel, ir::Region& region, const std::function<bool(ir::OpId)>& unwanted);

// Copies an operation and all inside it, adding each copy to `copies`, through which operands are read.
ir::OpId clone(ir::Function& kernel, ir::OpId original, Replacements& copies);

}  // namespace safecuda::codegen

// Edits that several passes make.
#pragma once

#include <functional>
#include <unordered_map>

#include "codegen/analysis/groups.h"

namespace safecuda::codegen {

using Replacements = std::unordered_map<ir::OpId, ir::OpId>;

void replace_operands(ir::Op& op, const Replacements& replacements);

// Visits the body in program order. Where `replacement_of` gives a value, the operation is removed and its
// uses take that value.
void replace_values(ir::Function& kernel, const std::function<ir::OpId(ir::OpId)>& replacement_of);

// Rebuilds the body in program order. `rewrite` appends what is to stand for an operation, and gives the
// value that its uses take, if any. It gives the operation itself to keep it, after what it appended, and its
// regions are then rewritten too. Operands are already replaced, and the builder has the operation's span.
using Rewrite = std::function<ir::OpId(ir::Builder&, ir::OpId, const Group&)>;
void rewrite_ops(ir::Function& kernel, const Rewrite& rewrite);

// Removes operations at any depth.
void erase_ops(ir::Function& kernel, ir::Region& region, const std::function<bool(ir::OpId)>& unwanted);

// Copies an operation and all inside it, adding each copy to `copies`, through which operands are read.
ir::OpId clone(ir::Function& kernel, ir::OpId original, Replacements& copies);

}  // namespace safecuda::codegen

// Edits that several passes make.
#pragma once

#include <functional>

#include "codegen/analysis/groups.h"
#include "ir/build/edit.h"

namespace safecuda::codegen {

// Visits the body in program order. Where `replacement_of` gives a value, the operation is removed and its
// uses take that value.
void replace_values(ir::Function& kernel, const std::function<ir::OpId(ir::OpId)>& replacement_of);

// Rebuilds the body in program order. `rewrite` appends what is to stand for an operation, and gives the
// value that its uses take, if any. It gives the operation itself to keep it, after what it appended, and its
// regions are then rewritten too. Operands are already replaced, and the builder has the operation's span.
using Rewrite = std::function<ir::OpId(ir::Builder&, ir::OpId, const Group&)>;
void rewrite_ops(ir::Function& kernel, const Rewrite& rewrite);

}  // namespace safecuda::codegen

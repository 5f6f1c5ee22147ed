#include "codegen/passes/passes.h"

namespace safecuda::codegen {

void assign_layouts(const Lowering&) {}

}  // namespace safecuda::codegen

#include "codegen/passes/passes.h"

namespace safecuda::codegen {

void stage_operands(const Lowering&) {}

}  // namespace safecuda::codegen

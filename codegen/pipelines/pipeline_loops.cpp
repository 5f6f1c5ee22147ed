#include "codegen/passes/passes.h"

namespace safecuda::codegen {

void pipeline_loops(const Lowering&) {}

}  // namespace safecuda::codegen

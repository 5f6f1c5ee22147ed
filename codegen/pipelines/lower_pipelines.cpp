#include "codegen/passes/passes.h"

namespace safecuda::codegen {

void lower_pipelines(const Lowering&) {}

}  // namespace safecuda::codegen

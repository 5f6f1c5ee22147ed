#include "codegen/passes/passes.h"

namespace safecuda::codegen {

void lower_mma(const Lowering&) {}

}  // namespace safecuda::codegen

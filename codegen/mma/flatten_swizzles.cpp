#include "codegen/passes/passes.h"

namespace safecuda::codegen {

void flatten_swizzles(const Lowering&) {}

}  // namespace safecuda::codegen

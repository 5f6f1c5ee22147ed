#include "codegen/passes/passes.h"

namespace safecuda::codegen {

void arrange_shared(const Lowering&) {}

}  // namespace safecuda::codegen

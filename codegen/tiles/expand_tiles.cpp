#include "codegen/passes/passes.h"

namespace safecuda::codegen {

void expand_tiles(const Lowering&) {}

}  // namespace safecuda::codegen

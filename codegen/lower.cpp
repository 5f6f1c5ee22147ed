#include "codegen/codegen.h"
#include "codegen/passes/passes.h"

namespace safecuda::codegen {

ir::Function lower(const ir::Function& checked, const Target&) {
  ir::Function kernel = checked;
  drop_markers(kernel);
  forward_variables(kernel);
  simplify(kernel);
  split_full_trips(kernel);
  choose_unrolling(kernel);
  remove_dead_code(kernel);
  return kernel;
}

}  // namespace safecuda::codegen

// The layouts in which an Mma takes its tiles.
#pragma once

#include <optional>

#include "codegen/analysis/groups.h"
#include "codegen/lowering.h"

namespace safecuda::codegen {

struct MmaLayouts {
  std::optional<ir::Layout> a;  // None for a Box.
  std::optional<ir::Layout> b;
  ir::Layout accumulator;  // And the result.
};

// It depends on what feeds the Mma and what it feeds, so that a chain of them needs no conversion.
MmaLayouts mma_layouts(const Lowering& lowering, ir::OpId mma, const Group& group);

}  // namespace safecuda::codegen

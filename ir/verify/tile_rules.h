// The part of the verifier that knows shapes: what tile, pipeline and machine operations ask of their
// operands.
#pragma once

#include <string_view>

#include "ir/function.h"

namespace safecuda::ir {

// The first rule that the operation breaks, or nothing.
std::string_view broken_tile_rule(const Function& function, const Op& op);

}  // namespace safecuda::ir

// Writes the code that tests whether an integer primitive gave its mathematical result.
#pragma once

#include "ir/build/builder.h"

namespace safecuda::ir {

// A Bool that is `is_exact` of the primitive's operands. The primitive is a conversion or a division,
// or is signed.
OpId test_exactness(Builder& builder, OpId primitive);

}  // namespace safecuda::ir

// Writes the code that tests whether an integer primitive gave its mathematical result.
#pragma once

#include "ir/build/builder.h"

namespace safecuda::ir {

// A Bool that is `is_exact` of the primitive's operands. The primitive is a conversion, or is signed.
OpId test_exactness(Builder& builder, OpId primitive);

// The product in `a * b / a == b`, which is how two variables are tested. Nothing for any other operation.
OpId tested_product(const Function& function, const Op& test);

}  // namespace safecuda::ir

// Turns two small fields of bits into a pair of 16-bit floats, with no instruction that converts.
//
// The field 5 at the bottom of the bfloat16 128 gives 133. So one logical operation and one subtraction
// convert two fields, such as those of `cast<bfloat16>((packed & 15) - 8)`.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace safecuda::codegen::emit {

// The vector of both, or null unless they are converted alike from such fields.
llvm::Value* convert_fields(llvm::IRBuilder<>& builder, llvm::Value* low, llvm::Value* high);

}  // namespace safecuda::codegen::emit

// Lets a kernel prepare its rings while the stream's previous kernel is still ending.
#pragma once

#include "ir/function.h"

namespace safecuda::codegen {

// The operation before which every thread must wait for the previous kernel: all reach it, and none has
// touched global memory. Nothing for a kernel that has too little to prepare.
ir::OpId find_launch_wait(const ir::Function& kernel);

}  // namespace safecuda::codegen

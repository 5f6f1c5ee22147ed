// What `build` can make of an accepted program. Each form holds all of the image's entry points.
#pragma once

#include "driver/ptxas.h"
#include "runtime/image.h"

namespace safecuda::driver {

std::string emit_ir(const runtime::Image& image, bool lowered);
std::string emit_llvm(const runtime::Image& image, ir::Variant variant);
std::string emit_ptx(const runtime::Image& image, ir::Variant variant);
Assembled emit_cubin(const runtime::Image& image, ir::Variant variant);

}  // namespace safecuda::driver

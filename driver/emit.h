// What `build` can make of an accepted program. Each form holds all of the image's entry points.
#pragma once

#include "driver/ptxas.h"
#include "runtime/image.h"

namespace safecuda::driver {

// The passes of lowering, in order, and then "all".
std::vector<std::string> pass_choices();

// The ir after one of those, or else as it was checked.
std::string emit_ir(const runtime::Image& image, ir::Variant variant, std::string_view pass);
std::string emit_llvm(const runtime::Image& image, ir::Variant variant);
std::string emit_ptx(const runtime::Image& image, ir::Variant variant);
Assembled emit_cubin(const runtime::Image& image, ir::Variant variant);

}  // namespace safecuda::driver

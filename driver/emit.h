// What `build` can make of an accepted program. Each form holds all of the image's entry points.
#pragma once

#include "runtime/image/image.h"

namespace safecuda::driver {

std::vector<std::string> pass_choices();  // Those of lowering, in order, and then `all`.

std::string emit_checked_ir(const runtime::Image& image);
std::string emit_lowered_ir(const runtime::Image& image, ir::Variant variant);
// After one of those choices: that pass, or each.
std::string emit_ir_after(const runtime::Image& image, ir::Variant variant, std::string_view pass);
std::string emit_code(ir::Language language, const runtime::Image& image, ir::Variant variant);
// For C and C++, with every variant's PTX. Each entry point becomes the function `name`_ENTRY, which launches
// it through libsafecuda_runtime.
std::string emit_header(runtime::Image image, std::string_view name);

}  // namespace safecuda::driver

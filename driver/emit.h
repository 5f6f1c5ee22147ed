// What `build` can make of an accepted program. Each form holds all of the image's entry points.
#pragma once

#include "runtime/image/image.h"

namespace safecuda::driver {

std::vector<std::string_view> pass_names();  // Of lowering, in order.

std::string emit_checked_ir(const runtime::Image& image);
std::string emit_lowered_ir(const runtime::Image& image, ir::Variant variant);
// After that pass, or for none after each.
std::string emit_ir_after(const runtime::Image& image, ir::Variant variant,
                          std::optional<std::string_view> pass);
std::string emit_llvm(const runtime::Image& image, ir::Variant variant);
std::string emit_ptx(const runtime::Image& image, ir::Variant variant);
// For C and C++, with every variant's PTX. Each entry point becomes the function `name`_ENTRY, which launches
// it through libsafecuda_runtime.
std::string emit_header(runtime::Image image, std::string_view name);

}  // namespace safecuda::driver

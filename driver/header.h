// A program as a header for C and C++, which launches it through libsafecuda_runtime.
#pragma once

#include "runtime/image.h"

namespace safecuda::driver {

// Holds every variant's PTX and the launch plan. Each entry point becomes the function `name`_ENTRY.
std::string emit_header(runtime::Image image, std::string_view name);

}  // namespace safecuda::driver

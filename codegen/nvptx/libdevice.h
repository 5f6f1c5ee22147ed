// NVIDIA's math library, as bitcode inside this program.
#pragma once

#include <string_view>

namespace safecuda::codegen::nvptx {

std::string_view libdevice_bitcode();

}  // namespace safecuda::codegen::nvptx

// The text of a `printf`.
#pragma once

#include <span>
#include <string>

#include "ir/type.h"

namespace safecuda::emulator {

std::string format_printf(const std::string& format, std::span<const ir::Scalar> values);

}  // namespace safecuda::emulator

// The text of a `printf`.
#pragma once

#include <span>
#include <string>

#include "ir/type.h"

namespace safecuda::runtime::emulator {

std::string format_printf(const std::string& format, std::span<const ir::Scalar> values);

}  // namespace safecuda::runtime::emulator

// Numbers on their way between a caller and a device's memory.
#pragma once

#include <optional>

#include "ir/type.h"

namespace safecuda::runtime {

// Nothing if an integer would change, or a finite number would stop being one. Floats round.
std::optional<ir::Scalar> convert_checked(ir::Scalar number, ir::Type type);

ir::Scalar load_scalar(ir::Type type, const void* from);
void store_scalar(ir::Scalar scalar, void* to);

}  // namespace safecuda::runtime

#include "emulator/core/printf.h"

#include <fmt/args.h>
#include <fmt/printf.h>

#include "base/error.h"
#include "ir/primitive.h"

namespace safecuda::emulator {

std::string format_printf(const std::string& format, std::span<const ir::Scalar> values) {
  fmt::dynamic_format_arg_store<fmt::printf_context> arguments;
  for (const ir::Scalar value : values) {
    if (value.type == ir::Type::I32) arguments.push_back(static_cast<int32_t>(value.bits));
    if (value.type == ir::Type::U32) arguments.push_back(static_cast<uint32_t>(value.bits));
    if (value.type == ir::Type::I64) arguments.push_back(static_cast<int64_t>(value.bits));
    if (value.type == ir::Type::U64) arguments.push_back(value.bits);
    if (value.type == ir::Type::F64) arguments.push_back(ir::float_value(value));
  }
  try {
    return fmt::vsprintf(fmt::string_view(format), fmt::printf_args(arguments));
  } catch (const fmt::format_error& error) {
    throw LaunchError(fmt::format("`printf` cannot format {:?}: {}", format, error.what()));
  }
}

}  // namespace safecuda::emulator

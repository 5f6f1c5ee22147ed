// The values of number, character and string tokens.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/type.h"

namespace safecuda::frontend {

struct Number {
  ir::Scalar value;
  std::optional<double> unsuffixed{};  // A float literal that takes its type from where it is used.
};

// Both give nothing for a malformed token, or one that fits no type.
std::optional<Number> read_number(std::string_view token);
std::optional<std::string> read_quoted(std::string_view token);

}  // namespace safecuda::frontend

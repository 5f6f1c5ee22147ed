// Numbers, structs and arrays as text.
#pragma once

#include <charconv>

#include "ir/plan.h"
#include "tools/cli/host_array.h"

namespace safecuda::cli {

// Nothing unless all of the text is such a number.
template <typename Number, typename... Base>
std::optional<Number> parse_whole(std::string_view text, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// As C or Python writes one: "-3", "0x1f", "1e-3", "inf", "true", "False".
std::optional<ir::Scalar> parse_number(std::string_view text);

// {"corner", "v", "2"} for "corner.v[2]".
std::vector<std::string> path_of_field(std::string_view name);

enum class Style : uint8_t {
  Json,   // Every element, exactly. NaN and the infinities are the strings "NaN", "Infinity" and "-Infinity".
  Short,  // For people: one row a line, and only the edges of a large array. Later lines start at `indent`.
};

std::string format_array(const HostArray& array, const ir::Parameter& parameter, Style style,
                         size_t indent = 0);

}  // namespace safecuda::cli

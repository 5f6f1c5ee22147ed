// The files of the standard library, which the build embeds from stdlib/.
#pragma once

#include <optional>
#include <string_view>

namespace safecuda::frontend {

std::optional<std::string_view> library_file(std::string_view name);

}  // namespace safecuda::frontend

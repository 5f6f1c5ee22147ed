// The files of the standard library, which the build embeds from stdlib/.
#pragma once

#include <optional>
#include <string_view>

namespace safecuda::frontend {

std::optional<std::string_view> library_file(std::string_view name);
// Whether the library has a function or a struct of this name, judged from its text.
bool library_mentions(std::string_view name);

}  // namespace safecuda::frontend

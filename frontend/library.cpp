#include "frontend/library.h"

#include <utility>

namespace safecuda::frontend {

std::optional<std::string_view> library_file(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
#include "library_files.inc"
  };
  for (const auto& [file, text] : kFiles) {
    if (file == name) return text;
  }
  return std::nullopt;
}

}  // namespace safecuda::frontend

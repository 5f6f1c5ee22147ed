#include "frontend/library.h"

#include <algorithm>
#include <string>
#include <utility>

namespace safecuda::frontend {
namespace {

constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
#include "library_files.inc"
};

}  // namespace

bool library_mentions(std::string_view name) {
  const std::string word = " " + std::string(name);
  return std::ranges::any_of(kFiles, [&](const auto& file) {
    return file.second.find(word + "(") != std::string_view::npos ||
           file.second.find("struct" + word + " ") != std::string_view::npos;
  });
}

std::optional<std::string_view> library_file(std::string_view name) {
  for (const auto& [file, text] : kFiles) {
    if (file == name) return text;
  }
  return std::nullopt;
}

}  // namespace safecuda::frontend

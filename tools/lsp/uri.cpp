#include "tools/lsp/uri.h"

#include <fmt/format.h>
#include <strings.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <climits>
#include <optional>

#include "base/io/files.h"

namespace safecuda::lsp {
namespace {

bool is_in_any_case(std::string_view text, std::string_view word) {
  return text.size() == word.size() && strncasecmp(text.data(), word.data(), word.size()) == 0;
}

bool is_this_machine(std::string_view host) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return host.empty() || is_in_any_case(host, "localhost") || is_in_any_case(host, name.data());
}

std::string decoded(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); i++) {
    unsigned char escaped = 0;
    const char* const digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, escaped, 16).ptr == digits + 2;
    bytes += is_escape ? static_cast<char>(escaped) : text[i];
    if (is_escape) i += 2;
  }
  return bytes;
}

std::string encoded(std::string_view bytes, std::string_view plain) {
  std::string text;
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = std::isalnum(byte) != 0 || plain.find(c) != std::string_view::npos;
    text += is_plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return text;
}

std::optional<std::string> local_path(std::string_view uri) {
  constexpr std::string_view kScheme = "file:";
  if (!is_in_any_case(uri.substr(0, kScheme.size()), kScheme)) return std::nullopt;
  uri = uri.substr(0, uri.find_first_of("?#")).substr(kScheme.size());
  if (uri.starts_with("//")) {
    const std::string_view host = uri.substr(2, uri.find('/', 2) - 2);
    if (!is_this_machine(host)) return std::nullopt;
    uri.remove_prefix(2 + host.size());
  }
  const std::string path = decoded(uri);
  return path.starts_with('/') && path.find('\0') == std::string::npos ? std::optional(path) : std::nullopt;
}

}  // namespace

std::string path_of(std::string_view uri) { return local_path(uri).value_or(encoded(uri, ":-._~")); }

std::string uri_of(const std::filesystem::path& path) {
  return "file://" + encoded(tidy(std::filesystem::absolute(path)).string(), "/-._~");
}

}  // namespace safecuda::lsp

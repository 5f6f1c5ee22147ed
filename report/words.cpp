#include "report/words.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/io/utf8.h"

namespace safecuda::report {

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string rounded(double number) {
  return number < 999.5 ? fmt::format("{:.3g}", number) : fmt::format("{:.0f}", number);
}

std::string with_prefix(double number, std::string_view unit) {
  constexpr std::array kPrefixes = {"", "k", "M", "G", "T", "P"};
  size_t prefix = 0;
  for (; number >= 999.5 && prefix + 1 < kPrefixes.size(); prefix++) number /= 1000;
  return fmt::format("{} {}{}", rounded(number), kPrefixes[prefix], unit);
}

std::string duration(double seconds) {
  if (seconds < 1e-7) return "under 0.1 us";
  if (seconds < 1e-3) return rounded(seconds * 1e6) + " us";
  return seconds < 1 ? rounded(seconds * 1e3) + " ms" : rounded(seconds) + " s";
}

size_t characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation_byte);
}

std::string excerpt(Span span, const Sources& sources) {
  constexpr size_t kMaxExcerpt = 44;
  if (!span.file) return "";
  const std::string_view text = sources.text(span);
  std::string shown;
  for (const char c : text.substr(0, text.find('\n'))) {
    if (!is_continuation_byte(c) && characters(shown) == kMaxExcerpt) break;
    shown += std::iscntrl(static_cast<unsigned char>(c)) != 0 ? ' ' : c;
  }
  return shown.size() < text.size() ? shown + "..." : shown;
}

std::string quoted_name(std::string_view name) {
  return name.find(' ') == std::string_view::npos ? fmt::format("`{}`", name) : std::string(name);
}

std::string_view name_of(Space space) { return space == Space::Global ? "global" : "shared"; }

std::string_view name_of(Action action) {
  return action == Action::Load ? "read" : action == Action::Store ? "write" : "update";
}

}  // namespace safecuda::report

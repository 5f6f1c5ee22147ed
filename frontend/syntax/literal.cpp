#include "frontend/syntax/literal.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

using ir::Type;

template <typename Float>
std::optional<double> read_digits(std::string_view digits, bool hex) {
  Float value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] =
      std::from_chars(digits.data(), end, value, hex ? std::chars_format::hex : std::chars_format::general);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::optional<Number> read_float(std::string_view text, bool hex) {
  if (hex && text.find('p') == std::string_view::npos) return std::nullopt;
  const bool is_single = text.ends_with('f');
  const bool has_suffix = is_single || text.ends_with('l');
  if (has_suffix) text.remove_suffix(1);
  const std::optional<double> value =
      is_single ? read_digits<float>(text, hex) : read_digits<double>(text, hex);
  if (!value) return std::nullopt;
  return Number{ir::float_scalar(is_single ? Type::F32 : Type::F64, *value), !has_suffix};
}

// The last two are for sizes in bytes.
constexpr std::string_view kSuffixes[] = {"", "u", "l", "ll", "ul", "lu", "ull", "llu", "b", "kb"};

std::optional<Number> read_integer(std::string_view text, int base) {
  uint64_t digits = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), digits, base);
  const std::string_view suffix = text.substr(stop - text.data());
  if (error != std::errc() || std::ranges::count(kSuffixes, suffix) == 0) return std::nullopt;
  const bool is_unsigned = std::ranges::count(suffix, 'u') > 0;
  const bool is_long = std::ranges::count(suffix, 'l') > 0;
  const ir::Wide value = ir::Wide{digits} * (suffix == "kb" ? 1024 : 1);
  for (const Type type : {Type::I32, Type::U32, Type::I64, Type::U64}) {
    const bool sign_suits = ir::is_signed_integer(type) ? !is_unsigned : is_unsigned || base != 10;
    if (sign_suits && (!is_long || ir::size_of(type) == 8) && value <= ir::max_of(type)) {
      return Number{ir::integer_scalar(type, value)};
    }
  }
  return std::nullopt;
}

// Takes one escape, less its backslash, from the front of `rest`.
std::optional<char> read_escape(std::string_view& rest) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"?";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"?";
  if (const size_t letter = kLetters.find(rest[0]); letter != std::string_view::npos) {
    rest.remove_prefix(1);
    return kMeanings[letter];
  }
  const bool hex = rest[0] == 'x';
  const std::string_view digits = hex ? rest.substr(1) : rest.substr(0, 3);
  uint8_t value = 0;
  const auto [stop, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, hex ? 16 : 8);
  if (error != std::errc()) return std::nullopt;
  rest.remove_prefix(stop - rest.data());
  return static_cast<char>(value);
}

}  // namespace

std::optional<Number> read_number(std::string_view token) {
  std::string text;
  for (const char c : token) {
    if (c != '\'') text += static_cast<char>(std::tolower(c));
  }
  if (text.starts_with("0x")) {
    const std::string_view digits = std::string_view(text).substr(2);
    return text.find_first_of(".p") == std::string::npos ? read_integer(digits, 16)
                                                         : read_float(digits, true);
  }
  if (text.find_first_of(".e") != std::string::npos) return read_float(text, false);
  if (text.starts_with("0b") && text.size() > 2) return read_integer(std::string_view(text).substr(2), 2);
  return read_integer(text, text[0] == '0' ? 8 : 10);
}

std::optional<std::string> read_quoted(std::string_view token) {
  std::string text;
  std::string_view rest = token.substr(1, token.size() - 2);
  while (!rest.empty()) {
    std::optional<char> next = rest[0];
    rest.remove_prefix(1);
    if (next == '\\') next = read_escape(rest);
    if (!next) return std::nullopt;
    text += *next;
  }
  return text;
}

}  // namespace safecuda::frontend

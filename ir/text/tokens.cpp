#include "ir/text/tokens.h"

#include <fmt/format.h>

#include "ir/text/spelling.h"

namespace safecuda::ir::text {

void fail(Code code, Span span, std::string message) { throw Diagnostic{code, span, std::move(message)}; }

void Tokens::advance() {
  const auto at = [&](size_t i) { return i < text_.size() ? text_[i] : '\n'; };
  begin_ = taken_end_ = end_;
  while (at(begin_) == ' ' || at(begin_) == '\t') begin_++;
  if (at(begin_) == '/' && at(begin_ + 1) == '/') {
    while (at(begin_) != '\n') begin_++;
  }
  end_ = begin_ + (begin_ < text_.size() ? 1 : 0);
  if (at(begin_) == '"') {
    while (at(end_) != '"' && at(end_) != '\n') end_ += at(end_) == '\\' && at(end_ + 1) != '\n' ? 2 : 1;
    if (at(end_) != '"') fail(Code::Syntax, span(), "this string has no end");
    end_++;
  } else if (at(begin_) == '%' || is_word_byte(at(begin_))) {
    while (is_word_byte(at(end_))) end_++;
  } else {
    while ((at(end_) & 0xc0) == 0x80) end_++;  // The rest of one character.
  }
}

std::string_view Tokens::take() {
  const std::string_view token = peek();
  advance();
  return token;
}

bool Tokens::accept(std::string_view token) {
  if (peek() != token) return false;
  advance();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!accept(token)) fail_to_find(fmt::format("`{}`", token));
}

void Tokens::skip_blank_lines() {
  while (peek() == "\n") advance();
}

void Tokens::end_line() {
  if (peek() != "\n" && !peek().empty()) fail_to_find("the end of the line");
  skip_blank_lines();
}

std::string Tokens::take_name() {
  const std::string_view token = peek();
  if (!token.empty() && is_word_byte(token[0])) return std::string(take());
  if (!token.starts_with('"')) fail_to_find("a name");
  std::string name;
  for (size_t i = 1; i + 1 < token.size(); i++) {
    const bool is_escaped = token[i] == '\\';
    if (is_escaped) i++;
    if (!is_escaped || token[i] == '"' || token[i] == '\\') {
      name += token[i];
    } else {
      const std::string_view digits = token.substr(i + 1, 2);
      uint8_t byte = 0;
      if (token[i] != 'x' ||
          std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.begin() + 2)
        fail(Code::Syntax, span(), R"(a string's escapes are \", \\, and \x with two digits)");
      name += static_cast<char>(byte);
      i += 2;
    }
  }
  advance();
  return name;
}

void Tokens::fail_to_find(std::string_view what) const {
  const std::string found = peek().empty()   ? "the end of the file"
                            : peek() == "\n" ? "the end of the line"
                                             : fmt::format("`{}`", peek());
  fail(Code::Syntax, span(), fmt::format("expected {}, but found {}", what, found));
}

}  // namespace safecuda::ir::text

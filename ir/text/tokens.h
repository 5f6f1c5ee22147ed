// The ir's text as a stream of tokens. Every failure throws a Diagnostic.
#pragma once

#include <charconv>

#include "base/diagnostic.h"

namespace safecuda::ir::text {

// A token is a word, a quoted string, a `%` with a word, a line's end, or one other character.
class Tokens {
 public:
  Tokens(std::string_view text, FileId file) : text_(text), file_(file) { advance(); }

  std::string_view peek() const { return text_.substr(begin_, end_ - begin_); }  // Empty at the end.
  Span span() const { return {file_, begin_, end_}; }
  Span span_from(Span first) const { return {file_, first.begin, taken_end_}; }

  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void skip_blank_lines();
  void end_line();

  std::string take_name();  // A word or a string.

  template <typename Number>
  Number take_number(std::string_view prefix = "", int base = 10) {
    const std::string_view word = peek().substr(prefix.size());
    Number number{};
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number, base);
    if (error != std::errc() || end != word.end()) fail_to_find("a number that fits");
    take();
    return number;
  }

  [[noreturn]] void fail_to_find(std::string_view what) const;

 private:
  void advance();

  std::string_view text_;
  FileId file_;
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  uint32_t taken_end_ = 0;
};

[[noreturn]] void fail(Code code, Span span, std::string message);

}  // namespace safecuda::ir::text
